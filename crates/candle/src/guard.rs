//! Gradients that are differentiated again: complete, or an error.
//!
//! Unless told otherwise, Candle detaches each gradient as it passes it on. A loss made from such a
//! gradient can still go backward, and silently lacks the second derivative.

use std::cell::Cell;

use batchlin_core::{Algebra, filled};
use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::{
    CpuStorage, CudaStorage, Device, InplaceOp1, Layout, MetalStorage, Result, Storage, Tensor, Var,
};

use crate::algebra::Term;
use crate::device::{Fresh, address, fresh};
use crate::fault::{self, refuse};
use crate::node::with_step;

const OP: &str = "backward";
pub(crate) const KEEP_GRAPHS: &str =
    "CANDLE_GRAD_DO_NOT_DETACH=1 in the environment before the first backward pass";

/// Whether this thread's backward passes can be differentiated.
pub(crate) fn keeps_graph() -> bool {
    // Candle reads its variable once a thread, so only a backward pass tells what it has seen.
    fn tried() -> Result<bool> {
        let x = Var::new(1f32, &Device::Cpu)?;
        let gradients = x.affine(2.0, 0.0)?.sqr()?.backward()?;
        Ok(gradients.get(&x).is_some_and(Tensor::track_op))
    }
    thread_local!(static KEEPS: bool = tried().unwrap_or(false));
    KEEPS.with(|&keeps| keeps)
}

/// The gradient to hand Candle for `operand`. If it has been detached, going backward through it is
/// an error. Only a variable's gradient reaches the user as we hand it over.
///
/// That takes the storage from `gradient`, or from a copy if one of `others` still needs it.
pub(crate) fn guarded<'a>(
    operand: &Term,
    gradient: Term,
    mut others: impl Iterator<Item = &'a Term>,
) -> fault::Result<Term> {
    if !operand.0.is_variable() || gradient.is_empty() || keeps_graph() {
        return Ok(gradient);
    }
    let (gradient, own) = (&gradient.0, address(&gradient.0));
    let is_whole = gradient.is_contiguous() && gradient.layout().start_offset() == 0;
    let is_alone = others.all(|other| address(&other.0) != own);
    let own = if is_whole && is_alone { gradient.clone() } else { gradient.force_contiguous()? };
    let refusal = |_, _: &Term, _: &Term| {
        let expected = format!("{KEEP_GRAPHS}, or a gradient made a constant with `detach`");
        refuse(OP, "second derivative", expected, "a gradient whose graph Candle has dropped")
    };
    with_step(OP, taken(own)?, &[operand], Box::new(refusal))
}

/// The storage of a contiguous tensor that nothing else uses.
pub(crate) fn taken(tensor: Tensor) -> fault::Result<Fresh> {
    let taken = Taken::default();
    // Candle takes the strides of an empty tensor for repeats, and would refuse it.
    if tensor.elem_count() == 0 { tensor.flatten_all()? } else { tensor.clone() }
        .inplace_op1(&taken)?;
    Ok(fresh(filled(taken.0.take()), tensor.dims()))
}

/// An op that takes a tensor's storage.
#[derive(Default)]
struct Taken(Cell<Option<Storage>>);

impl Taken {
    fn take<S>(&self, storage: &mut S, wrap: fn(S) -> Storage) -> Result<()>
    where
        S: BackendStorage<Device: BackendDevice<Storage = S>>,
    {
        // SAFETY: nothing reads the placeholder, whose tensor is dropped at once.
        let placeholder = unsafe { storage.device().alloc_uninit(&().into(), storage.dtype()) }?;
        self.0.set(Some(wrap(std::mem::replace(storage, placeholder))));
        Ok(())
    }
}

impl InplaceOp1 for Taken {
    fn name(&self) -> &'static str {
        OP
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> Result<()> {
        self.take(storage, Storage::Cpu)
    }

    fn cuda_fwd(&self, storage: &mut CudaStorage, _: &Layout) -> Result<()> {
        self.take(storage, Storage::Cuda)
    }

    fn metal_fwd(&self, storage: &mut MetalStorage, _: &Layout) -> Result<()> {
        self.take(storage, Storage::Metal)
    }
}
