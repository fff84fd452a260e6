//! Pivots and permutations as tensors.

use batchlin_core::{PivotJob, PivotTask};
use candle_core::{DType, Device, Result, Tensor};

use super::call::walkable;
use super::shapes;
use crate::backend::{self, View, tensor};

/// The permutation `0..n`, of dtype U32, I32 or I64, made on the device.
///
/// ```
/// # mod batchlin { pub use batchlin_candle as candle; }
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
    Ok(tensor(backend::run_pivots(&PivotJob::identity(n), None, dtype, device)?, n))
}

/// Runs the job that `describe` makes of the pivots' layout, broadcast to `batch`.
pub(super) fn run(
    pivots: &Tensor,
    batch: &[usize],
    dtype: DType,
    describe: impl FnOnce(batchlin_core::Matrices) -> PivotJob,
) -> Result<Tensor> {
    let pivots = walkable(pivots, batch, 1)?;
    let (storage, layout) = pivots.storage_and_layout();
    let job = describe(shapes::rows(layout, batch));
    let result =
        backend::run_pivots(&job, Some(View::new(&storage, layout)), dtype, pivots.device())?;
    Ok(tensor(result, shapes::with(batch, &[job.width()])))
}

/// Runs a task on our own pivots for `rows` rows, without a wait.
pub(super) fn trusted(
    op: &'static str,
    task: PivotTask,
    pivots: &Tensor,
    rows: usize,
    dtype: DType,
) -> Result<Tensor> {
    let batch = &pivots.dims()[..pivots.rank() - 1];
    run(pivots, batch, dtype, |layout| PivotJob {
        trusted: true,
        ..PivotJob::new(op, task, layout, rows)
    })
}

/// The U32 permutation that our own pivots make of `rows` rows.
pub(super) fn permutation(pivots: &Tensor, rows: usize) -> Result<Tensor> {
    trusted("permutation", PivotTask::Permutation, pivots, rows, DType::U32)
}
