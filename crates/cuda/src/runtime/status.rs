//! The driver's statuses as our errors.

use batchlin_core::{Error, Result};
use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_driver_says_what_to_install() {
        let failed = Err::<(), _>(DriverError(CUresult::CUDA_ERROR_STUB_LIBRARY));
        let message = failed.checked("cuInit").unwrap_err().to_string();
        for part in ["cuInit", "CUDA_ERROR_STUB_LIBRARY", "status.rs:", "NVIDIA driver: install"] {
            assert!(message.contains(part), "{message}");
        }
    }
}
