//! Checks on tensors. As in Burn's own ops, a wrong shape, dtype or device panics.

use std::fmt::Display;

use batchlin_core::{Element, Error, Result};
#[cfg(feature = "cube")]
use burn_core::backend::{Backend, Dispatch};
use burn_core::backend::{DType, DispatchDevice, DispatchTensor, TensorMetadata};

/// Turns our errors into panics with the same words.
pub(crate) trait OrPanic<T> {
    fn or_panic(self) -> T;
}

impl<T> OrPanic<T> for Result<T> {
    #[track_caller]
    fn or_panic(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
        }
    }
}

/// The panic for a wrong argument.
#[track_caller]
pub(crate) fn refuse(
    op: &'static str,
    argument: &'static str,
    expected: impl Display,
    got: impl Display,
) -> ! {
    panic!("{}", Error::argument(op, argument, expected, got))
}

#[track_caller]
pub(crate) fn element(op: &'static str, argument: &'static str, dtype: DType) -> Element {
    match dtype {
        DType::F16 => Element::F16,
        DType::BF16 => Element::BF16,
        DType::F32 | DType::Flex32 => Element::F32,
        DType::F64 => Element::F64,
        _ => refuse(op, argument, "dtype F16, BF16, F32 or F64", format!("{dtype:?}")),
    }
}

/// The dtype that arithmetic on `dtype` is done in.
pub(crate) fn compute_dtype(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

#[track_caller]
pub(crate) fn same_device(
    op: &'static str,
    argument: &'static str,
    tensor: &DispatchTensor,
    first: &DispatchTensor,
) {
    let (got, expected) = (tensor.device(), first.device());
    if got != expected {
        refuse(op, argument, format!("device {expected:?}"), format!("{got:?}"));
    }
}

/// Checks that this build has kernels for the tensor's device, and that the device has its dtype.
#[track_caller]
pub(crate) fn supported(op: &'static str, tensor: &DispatchTensor) {
    let (device, dtype) = (tensor.device(), tensor.dtype());
    let expected = "Flex, or a GPU with batchlin's feature for it (burn-wgpu, burn-cuda, burn-rocm \
                    or burn-metal)";
    match device.clone().inner() {
        DispatchDevice::Flex(_) => {}
        // Its runtime lacks the barriers that our kernels need.
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(burn_cubecl::CubeDevice::Cpu(_)) => {
            refuse(op, "device", expected, "`Device::cpu()`; on the CPU, use `Device::flex()`")
        }
        // A runtime drops a kernel whose types it lacks, and leaves the result as it found it.
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(_)
            if dtype.is_float() && !Dispatch::supports_dtype(&device, dtype) =>
        {
            refuse(op, "dtype", format!("one that {device:?} supports"), format!("{dtype:?}"))
        }
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(_) => {}
        other => refuse(op, "device", expected, format!("{other:?}, with dtype {dtype:?}")),
    }
}

/// Refuses results of these lengths, in the dtype and on the device of `like`, if they cannot be
/// made. Burn's own ops would abort the process, or on a GPU leave them unwritten.
#[track_caller]
pub(crate) fn require_room<const N: usize>(
    op: &'static str,
    like: &DispatchTensor,
    lens: [usize; N],
) {
    let sizes = lens.map(|len| len.saturating_mul(like.dtype().size()));
    match like.device().inner() {
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(device) => {
            let bytes = sizes.into_iter().fold(0, usize::max);
            batchlin_cubecl::require_buffer(&device.client(), op, bytes).or_panic()
        }
        _ => {
            // Each comes with a mask and a copy or two.
            let bytes = sizes.into_iter().fold(0, usize::saturating_add).saturating_mul(3);
            std::hint::black_box(batchlin_cpu::allocate::<u8>(op, bytes).or_panic());
        }
    }
}
