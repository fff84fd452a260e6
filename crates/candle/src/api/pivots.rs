//! Pivots and permutations as tensors.

use batchlin_core::ops::pivots::identity;
use candle_core::{DType, Device, Result, Tensor};

use crate::algebra::Term;
use crate::device::our_dtype;
use crate::fault::Fault;

/// The permutation `0..n`, of dtype U32, I32 or I64, made on the device.
///
/// ```
/// use candle_core::{DType, Device};
///
/// let order = batchlin::candle::identity_permutation(3, DType::I64, &Device::Cpu)?;
/// assert_eq!(order.to_vec1::<i64>()?, [0, 1, 2]);
/// # Ok::<(), candle_core::Error>(())
/// ```
///
/// # Errors
/// If the dtype is another one, or cannot hold `n - 1`.
pub fn identity_permutation(n: usize, dtype: DType, device: &Device) -> Result<Tensor> {
    let checked =
        our_dtype(dtype).require_index("identity_permutation", "dtype", || format!("{dtype:?}"));
    let like = Term(Tensor::zeros((), DType::U32, device)?);
    Ok(identity(&like, n, checked.map_err(Fault::from)?)?.0)
}
