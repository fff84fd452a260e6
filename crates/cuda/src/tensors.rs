//! Arguments and outputs whose memory is the adapter's.

use batchlin_core::{Element, Result, Slots, View};
use cudarc::driver::CudaStream;

use crate::runtime::{Buffer, BufferMut};

/// An operation that this backend runs.
pub trait Kernel {
    /// Queues it, or declines these shapes by asking for no outputs.
    ///
    /// # Errors
    /// If a buffer is short or on another device, or a kernel fails to compile or launch.
    fn run(&self, stream: &CudaStream, views: Slots<View>, memory: &mut dyn Memory) -> Result<()>;
}

/// The buffers of one call.
pub trait Memory<'a> {
    /// The argument in `slot`, from its first entry on.
    fn input(&self, slot: usize) -> Option<Buffer<'a>>;

    /// Allocates the outputs, and a workspace of `len` elements unless that is 0.
    ///
    /// # Errors
    /// If the device has no room.
    fn outputs(
        &mut self,
        element: Element,
        len: usize,
    ) -> Result<(Slots<BufferMut<'_>>, Option<BufferMut<'_>>)>;
}
