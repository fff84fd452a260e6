//! Checks on tensors. As in Burn's own ops, a wrong shape, dtype or device panics.

use std::fmt::Display;

use batchlin_core::{Element, Error, Result};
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

/// Checks that this build has kernels for the tensor's device.
#[track_caller]
pub(crate) fn supported(op: &'static str, tensor: &DispatchTensor) {
    match tensor.device().inner() {
        DispatchDevice::Flex(_) => {}
        #[cfg(feature = "cube")]
        DispatchDevice::Cube(_) => {}
        other => {
            let expected = "Flex, or a GPU with batchlin's feature for it (burn-wgpu, burn-cuda, \
                            burn-rocm or burn-metal)";
            refuse(op, "device", expected, format!("{other:?}"))
        }
    }
}
