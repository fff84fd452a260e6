//! The factorization as a custom op.

use std::sync::{Arc, OnceLock};

use batchlin_core::{Inputs, Job, Matrices, Operand, Pivoting, Source, Task};
use candle_core::{CustomOp1, Result, Shape, Storage, Tensor};

use super::Once;
use crate::Lu;
use crate::backend::{self, View, forward_on_every_device, present, tensor};
use crate::check::{element, refuse};
use crate::dense::{backward, call, repeats, shapes};

/// LU factorization. Its output is the packed factors; [`apply`](Self::apply) also collects the
/// pivots and info.
///
/// ```
/// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
/// use batchlin::{Pivoting, candle::ops::LuOp};
/// use candle_core::{Device, Tensor};
///
/// let a = Tensor::new(&[[1f32, 2.], [4., 2.]], &Device::Cpu)?;
/// let lu = LuOp::new(Pivoting::Partial).apply(&a)?;
/// assert_eq!(lu.pivots().to_vec1::<u32>()?, [1, 1]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Debug)]
pub struct LuOp {
    pivoting: Pivoting,
    once: Once,
    /// The pivots and info, since an op has only one output.
    others: Arc<OnceLock<(Tensor, Tensor)>>,
}

impl LuOp {
    /// An op for one call.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use candle_core::{Device, Tensor};
    /// let op = batchlin::candle::ops::LuOp::new(batchlin::Pivoting::None);
    /// let packed = Tensor::new(&[[1f32, 2.], [4., 2.]], &Device::Cpu)?.apply_op1(op)?;
    /// assert_eq!(packed.to_vec2::<f32>()?, [[1., 2.], [4., -6.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn new(pivoting: Pivoting) -> Self {
        Self { pivoting, once: Once::default(), others: Arc::default() }
    }

    /// Factors `a`, of shape `(.., m, n)`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use candle_core::{Device, Tensor};
    /// # use batchlin::{Pivoting, candle::ops::LuOp};
    /// let lu = LuOp::new(Pivoting::Partial).apply(&Tensor::randn(0f32, 1., (7, 5, 3), &Device::Cpu)?)?;
    /// assert_eq!((lu.pivots().dims(), lu.info().dims()), (&[7, 3][..], &[7][..]));
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `a` is not floating or has fewer than two dims, or the op has already run.
    pub fn apply(self, a: &Tensor) -> Result<Lu> {
        if let Some(dims) = repeats::distinct_dims(a, &[]).filter(|_| repeats::is_worth_copies(a)) {
            return self.apply(&repeats::once(a, &dims)?)?.repeated(a);
        }
        let (others, pivoting) = (self.others.clone(), self.pivoting);
        let packed =
            call::walkable(a, shapes::matrices("lu", "a", a.dims())?.0, 2)?.apply_op1(self)?;
        let Some((pivots, info)) = others.get().cloned() else {
            return refuse("lu", "result", "pivots", "none");
        };
        Ok(Lu::of_matrix(a, packed, pivots, info, pivoting))
    }

    fn forward(&self, a: View) -> Result<(Storage, Shape)> {
        let (op, dims) = (self.name(), a.layout.dims());
        self.once.claim(op)?;
        let (batch, rows, cols) = shapes::matrices(op, "a", dims)?;
        let operand = Operand {
            layout: Matrices::of(dims, a.layout.stride(), batch),
            element: element(op, "a", a.dtype())?,
        };
        let job = Job::new(op, Source::Matrix(self.pivoting), Task::Factor, operand);
        let outputs =
            backend::run(&job, Inputs { a, pivots: None, b: None, x: None })?.unwrap_or_default();
        let pivots = tensor(present(op, outputs.pivots)?, shapes::with(batch, &[rows.min(cols)]));
        let info = tensor(present(op, outputs.info)?, batch);
        self.others.get_or_init(|| (pivots, info));
        Ok((present(op, outputs.packed)?, a.layout.shape().clone()))
    }
}

impl CustomOp1 for LuOp {
    fn name(&self) -> &'static str {
        "lu"
    }

    forward_on_every_device!(storage layout);

    fn bwd(&self, a: &Tensor, packed: &Tensor, grad: &Tensor) -> Result<Option<Tensor>> {
        match self.others.get() {
            Some((pivots, _)) => backward::factor(a, packed, pivots, grad).map(Some),
            None => refuse("lu", "op", "one that has run forward", "a new one"),
        }
    }
}
