//! A job on tensors whose shapes have been checked.

use std::borrow::Cow;

use batchlin_core::{
    Batch, Inputs, Job, MAX_BATCH_DIMS, Matrices, Operand, Outputs, Sharing, Source, Task,
};
use candle_core::{DType, Result, Storage, Tensor};

use super::shapes;
use crate::backend::{self, with_some_views};
use crate::check::element;

/// `tensor`, or a copy of it if a GPU kernel could not walk its batch. `own` dims are not batch.
pub(crate) fn walkable<'a>(
    tensor: &'a Tensor,
    batch: &[usize],
    own: usize,
) -> Result<Cow<'a, Tensor>> {
    let (dims, at) = (tensor.dims(), tensor.rank() - own);
    if batch.len() <= MAX_BATCH_DIMS
        || !tensor.device().is_cuda()
        || Batch::broadcast(&dims[..at], &tensor.stride()[..at], batch).dims().len()
            <= MAX_BATCH_DIMS
    {
        return Ok(Cow::Borrowed(tensor));
    }
    tensor.broadcast_as(shapes::with(batch, &dims[at..]))?.contiguous().map(Cow::Owned)
}

/// The fields are those of [`Job`]. Operands are matrices, whose batch dims broadcast to `batch`.
pub(super) struct Call<'a> {
    pub op: &'static str,
    pub source: Source,
    pub task: Task,
    pub batch: &'a [usize],
    pub inputs: Inputs<&'a Tensor, &'a Tensor>,
    pub keep_factors: bool,
    pub breakdown: bool,
    pub result: DType,
    pub second: DType,
}

impl<'a> Call<'a> {
    pub fn new(
        op: &'static str,
        source: Source,
        task: Task,
        a: &'a Tensor,
        batch: &'a [usize],
    ) -> Self {
        let inputs = Inputs { a, pivots: None, b: None, x: None };
        Self {
            op,
            source,
            task,
            batch,
            inputs,
            keep_factors: false,
            breakdown: false,
            result: a.dtype(),
            second: a.dtype(),
        }
    }

    /// Runs it, unless the device has no single routine for the whole of it.
    pub fn run(&self) -> Result<Option<Outputs<Storage, Storage>>> {
        let Self { op, batch, inputs, .. } = *self;
        let prepare = |tensor: Option<&'a Tensor>, own| {
            tensor.map(|tensor| walkable(tensor, batch, own)).transpose()
        };
        let (a, pivots, b, x) = (
            walkable(inputs.a, batch, 2)?,
            prepare(inputs.pivots, 1)?,
            prepare(inputs.b, 2)?,
            prepare(inputs.x, 2)?,
        );
        let operand = |name, tensor: &Tensor| -> Result<Operand> {
            Ok(Operand {
                layout: Matrices::of(tensor.dims(), tensor.stride(), batch),
                element: element(op, name, tensor.dtype())?,
            })
        };
        // The groups are walked by the CPU alone, which takes every operand as it is.
        let own = &inputs.a.dims()[..inputs.a.rank() - 2];
        let pivot_strides = inputs.pivots.map_or(&[][..], |pivots| &pivots.stride()[..own.len()]);
        let job = Job {
            sharing: Sharing::of(own, &inputs.a.stride()[..own.len()], pivot_strides, batch),
            pivots: pivots
                .as_ref()
                .map(|pivots| shapes::rows(pivots.layout(), batch))
                .unwrap_or_default(),
            b: b.as_ref().map(|b| operand("b", b)).transpose()?,
            x: x.as_ref().map(|x| operand("x", x)).transpose()?,
            keep_factors: self.keep_factors,
            breakdown: self.breakdown,
            result: element(op, "result", self.result)?,
            second: element(op, "result", self.second)?,
            ..Job::new(op, self.source, self.task, operand("a", &a)?)
        };
        let tensors = [Some(&*a), pivots.as_deref(), b.as_deref(), x.as_deref()];
        with_some_views(tensors, |[a, pivots, b, x]| {
            backend::run(&job, Inputs { a: a.expect("it was given"), pivots, b, x })
        })
    }
}
