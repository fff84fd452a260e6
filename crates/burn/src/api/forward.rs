//! Between the users' tensors and core's. As in Burn's own ops, a wrong shape, dtype or device panics.

use batchlin_core::Result;
use burn_core::backend::DType;
use burn_core::tensor::{Int, Tensor};

use crate::algebra::Term;

pub(super) fn term<const D: usize>(tensor: Tensor<D>) -> Term {
    tensor.into_dispatch().into()
}

/// Turns our errors into panics with the same words.
#[track_caller]
pub(super) fn sure<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

pub(super) fn floats<const D: usize>(term: Term) -> Tensor<D> {
    Tensor::from_dispatch(term.tensor)
}

/// In the device's default integer dtype, or I32 if that is narrower.
pub(super) fn integers<const D: usize>(term: Term) -> Tensor<D, Int> {
    let ints = Tensor::<D, Int>::from_dispatch(term.tensor);
    let dtype = ints.device().settings().int_dtype;
    match DType::from(dtype) {
        DType::I64 | DType::U32 | DType::U64 => ints.cast(dtype),
        _ => ints,
    }
}
