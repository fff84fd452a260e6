//! Pivots to permutation as a custom op.

use batchlin_core::{PivotJob, PivotTask};
use candle_core::{CustomOp1, Result, Shape, Storage, Tensor};

use super::Once;
use crate::backend::{self, View, forward_on_every_device};
use crate::dense::{call, shapes};

/// Applies each item's sequential swaps to `0..size`.
///
/// ```
/// # mod batchlin { pub use batchlin_candle as candle; }
/// use batchlin::candle::ops::PivotsToPermutationOp;
/// use candle_core::{Device, Tensor};
///
/// let pivots = Tensor::new(&[2u32, 2], &Device::Cpu)?;
/// let order = PivotsToPermutationOp::new(5).apply(&pivots)?;
/// assert_eq!(order.to_vec1::<u32>()?, [2, 0, 1, 3, 4]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Debug)]
pub struct PivotsToPermutationOp {
    size: usize,
    once: Once,
}

impl PivotsToPermutationOp {
    /// An op for one call, that permutes `size` rows.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use candle_core::{Device, Tensor};
    /// let op = batchlin::candle::ops::PivotsToPermutationOp::new(3);
    /// assert_eq!(op.apply(&Tensor::new(&[1i64], &Device::Cpu)?)?.to_vec1::<i64>()?, [1, 0, 2]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn new(size: usize) -> Self {
        Self { size, once: Once::default() }
    }

    /// Turns `(.., k)` pivots into `(.., size)` permutations of the same dtype. On a GPU it waits
    /// for the check of the pivots.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use candle_core::{Device, Tensor};
    /// # use batchlin::candle::ops::PivotsToPermutationOp;
    /// let pivots = Tensor::new(&[[1u32], [0]], &Device::Cpu)?;
    /// assert_eq!(PivotsToPermutationOp::new(2).apply(&pivots)?.to_vec2::<u32>()?, [[1, 0], [0, 1]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the dtype is not U32, I32 or I64, `size < k`, a pivot lies outside `0..size`, or the op
    /// has already run.
    pub fn apply(self, pivots: &Tensor) -> Result<Tensor> {
        let batch = shapes::vectors(self.name(), "pivots", pivots.dims())?.0;
        call::walkable(pivots, batch, 1)?.apply_op1_no_bwd(&self)
    }

    fn forward(&self, pivots: View) -> Result<(Storage, Shape)> {
        let op = self.name();
        self.once.claim(op)?;
        let batch = shapes::vectors(op, "pivots", pivots.layout.dims())?.0;
        let job = PivotJob::new(
            op,
            PivotTask::Permutation,
            shapes::rows(pivots.layout, batch),
            self.size,
        );
        let storage = backend::run_pivots(&job, Some(pivots), pivots.dtype(), &pivots.device())?;
        Ok((storage, shapes::with(batch, &[self.size])))
    }
}

impl CustomOp1 for PivotsToPermutationOp {
    fn name(&self) -> &'static str {
        "pivots_to_permutation"
    }

    forward_on_every_device!(storage layout);
}
