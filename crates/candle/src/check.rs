//! Checks on tensors, with errors that name the operation and the argument.

use batchlin_core::{Element, Error};
use candle_core::{DType, Result, Tensor};

/// Carries our errors in Candle's.
pub(crate) trait OrCandle<T> {
    fn or_candle(self) -> Result<T>;
}

impl<T> OrCandle<T> for batchlin_core::Result<T> {
    fn or_candle(self) -> Result<T> {
        self.map_err(candle_core::Error::wrap)
    }
}

/// The error for a wrong argument.
pub(crate) fn refuse<T>(
    op: &'static str,
    argument: &'static str,
    expected: impl std::fmt::Display,
    got: impl std::fmt::Display,
) -> Result<T> {
    Err(Error::argument(op, argument, expected, got)).or_candle()
}

pub(crate) fn element(op: &'static str, argument: &'static str, dtype: DType) -> Result<Element> {
    match dtype {
        DType::F16 => Ok(Element::F16),
        DType::BF16 => Ok(Element::BF16),
        DType::F32 => Ok(Element::F32),
        DType::F64 => Ok(Element::F64),
        _ => refuse(op, argument, "dtype F16, BF16, F32 or F64", format!("{dtype:?}")),
    }
}

/// The dtype that arithmetic on `dtype` is done in.
pub(crate) fn compute_dtype(dtype: DType) -> DType {
    if dtype == DType::F64 { dtype } else { DType::F32 }
}

pub(crate) fn same_device(
    op: &'static str,
    argument: &'static str,
    tensor: &Tensor,
    first: &Tensor,
) -> Result<()> {
    if tensor.device().same_device(first.device()) {
        return Ok(());
    }
    refuse(op, argument, format!("device {:?}", first.device()), format!("{:?}", tensor.device()))
}
