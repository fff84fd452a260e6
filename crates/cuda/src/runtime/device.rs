//! What a device can do, and its driver's errors.

use std::sync::OnceLock;

use batchlin_core::{Error, Result};
use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUresult};
use cudarc::driver::{CudaContext, DriverError};

/// The properties that kernels are chosen by.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The compute capability: 90 for sm_90.
    pub arch: u32,
    /// The most shared memory that a block can opt into, in bytes.
    pub shared_per_block: usize,
}

impl Limits {
    /// The oldest and the newest architecture that tests compile for: a T4 and an H100.
    #[cfg(test)]
    pub const TESTED: [Self; 2] = [
        Self { arch: 75, shared_per_block: 64 << 10 },
        Self { arch: 90, shared_per_block: 227 << 10 },
    ];

    /// Asks the driver once for each device.
    pub fn of(context: &CudaContext) -> Result<Self> {
        static KNOWN: [OnceLock<Limits>; 64] = [const { OnceLock::new() }; 64];
        let Some(known) = KNOWN.get(context.ordinal()) else { return Self::query(context) };
        known
            .get()
            .copied()
            .map_or_else(|| Self::query(context).map(|limits| *known.get_or_init(|| limits)), Ok)
    }

    fn query(context: &CudaContext) -> Result<Self> {
        let get = |attribute| context.attribute(attribute).checked("cuDeviceGetAttribute");
        let major = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Self {
            arch: (10 * major + minor) as u32,
            shared_per_block: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                as usize,
        })
    }
}

/// Turns a driver status into our error, with the call's name and place.
pub(crate) trait Checked<T> {
    fn checked(self, call: &'static str) -> Result<T>;
}

impl<T> Checked<T> for std::result::Result<T, DriverError> {
    #[track_caller]
    fn checked(self, call: &'static str) -> Result<T> {
        match self {
            Ok(value) => Ok(value),
            Err(error) => Err(Error::device(call, format!("{:?}", error.0), explain(error))),
        }
    }
}

fn explain(error: DriverError) -> String {
    match error.0 {
        CUresult::CUDA_ERROR_STUB_LIBRARY
        | CUresult::CUDA_ERROR_NO_DEVICE
        | CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            "no working NVIDIA driver: install the one for this GPU, which provides libcuda".into()
        }
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION | CUresult::CUDA_ERROR_INVALID_IMAGE => {
            "the driver is older than NVRTC: install a newer NVIDIA driver, or an older CUDA toolkit".into()
        }
        _ => error.error_string().map_or("no description".into(), |text| text.to_string_lossy().into_owned()),
    }
}
