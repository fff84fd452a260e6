//! What the choice of kernels knows of a device.

/// The properties that kernels are chosen by.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The compute capability: 90 for sm_90.
    pub arch: u32,
    /// The most shared memory that a block can opt into, in bytes.
    pub shared_per_block: usize,
    pub multiprocessors: usize,
    /// The most blocks that can work as a cluster: 1, 2, 4 or 8.
    pub cluster: usize,
    /// Whether the device is newer than `arch`, and so needs PTX.
    pub lowered: bool,
}
