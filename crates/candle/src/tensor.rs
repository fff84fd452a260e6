//! Candle's tensors as core's operations take them.

use std::borrow::Cow;

use batchlin_core::{
    Algebra, Args, Backward, Batch, Dtype, MAX_BATCH_DIMS, Named, Slots, Spec, Tensor,
};

use crate::algebra::Term;
use crate::device::{self, Fresh, with_views};
use crate::fault::{Result, refuse};
use crate::{guard, port, repeats};

impl Tensor for Term {
    type Fresh = Fresh;

    const INDEX: Dtype = Dtype::U32;
    const KEEPS_DIMS: bool = false;
    const PARENTS: usize = 3;
    const HOLDS_PARENTS: bool = true;
    const TIES_REPEATS: bool = true;

    fn dtype_name(&self) -> String {
        format!("{:?}", self.0.dtype())
    }

    fn require_device(&self, op: &'static str, argument: &'static str, first: &Self) -> Result<()> {
        let (got, expected) = (self.0.device(), first.0.device());
        if got.same_device(expected) {
            return Ok(());
        }
        refuse(op, argument, format!("device {expected:?}"), format!("{got:?}"))
    }

    fn require_room(&self, op: &'static str, counts: &[usize]) -> Result<()> {
        let count = counts.iter().fold(0usize, |sum, &count| sum.saturating_add(count));
        // A result may come with a mask. On a GPU, Candle gives an error itself.
        let bytes = count.saturating_mul(self.0.dtype().size_in_bytes() + 1);
        if self.0.device().is_cpu() {
            batchlin_cpu::require_room(op, bytes)?;
        }
        Ok(())
    }

    fn run(
        op: &(impl Named + Clone),
        args: Args<Self>,
        outputs: &Slots<Spec>,
    ) -> Result<Option<Slots<Fresh>>> {
        with_views(args.map(|arg| arg.map(|arg| &arg.0)), |views| device::run(op, views, outputs))
    }

    fn walkable(&self, batch: &[usize], own: usize) -> Result<Cow<'_, Self>> {
        let (dims, at) = (self.dims(), self.rank() - own);
        let depth = || Batch::broadcast(&dims[..at], &self.0.stride()[..at], batch).dims().len();
        if batch.len() <= MAX_BATCH_DIMS || !self.0.device().is_cuda() || depth() <= MAX_BATCH_DIMS
        {
            return Ok(Cow::Borrowed(self));
        }
        Ok(Cow::Owned(Self(self.expanded(&[batch, &dims[at..]].concat())?.0.contiguous()?)))
    }

    fn materialized(&self, op: &'static str) -> Result<Self> {
        if !self.0.is_contiguous() {
            self.require_room(op, &[self.0.elem_count()])?;
        }
        Ok(Self(self.0.contiguous()?))
    }

    fn repeats(&self, dim: usize) -> bool {
        self.0.stride()[dim] == 0
    }

    fn once(&self, dims: &[usize]) -> Result<Self> {
        Ok(Self(repeats::once(&self.0, dims)?))
    }

    fn is(&self, other: &Self) -> bool {
        self.0.id() == other.0.id()
    }

    fn is_tracked(&self) -> bool {
        self.0.track_op()
    }

    fn detached(&self) -> Self {
        Self(self.0.detach())
    }

    fn keeps_graph() -> bool {
        guard::keeps_graph()
    }

    fn constant(fresh: Fresh) -> Self {
        Self(device::tensor(fresh))
    }

    fn into_fresh(self) -> Result<Fresh> {
        guard::taken(self.0.force_contiguous()?)
    }

    fn placeholder(&self) -> Result<Fresh> {
        device::zero(self.0.device())
    }

    fn attach(
        op: &'static str,
        fresh: Fresh,
        parents: &[&Self],
        backward: Backward<Self>,
    ) -> Result<Self> {
        port::attach(op, fresh, parents, backward)
    }

    fn handed<'a>(&self, gradient: Self, others: impl Iterator<Item = &'a Self>) -> Result<Self> {
        guard::guarded(self, gradient, others)
    }
}
