//! Gradients that are differentiated again: complete, or an error.
//!
//! Unless told otherwise, Candle detaches each gradient as it passes it on. A loss made from such a
//! gradient can still go backward, and silently lacks the second derivative.

use std::sync::{Mutex, PoisonError};

use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::{
    CpuStorage, CudaStorage, CustomOp1, Device, InplaceOp1, Layout, MetalStorage, Result, Shape,
    Storage, Tensor, Var,
};

use crate::backend::{View, forward_on_every_device, present};
use crate::check::refuse;

const KEEP_GRAPHS: &str =
    "CANDLE_GRAD_DO_NOT_DETACH=1 in the environment before the first backward pass";

/// The gradients of `loss`, or of the sum of its entries, in a form that can be differentiated again:
/// for a gradient penalty, a force or a Hessian.
///
/// A variable that the loss does not depend on gets zeros.
///
/// ```
/// # mod batchlin { pub use batchlin_candle as candle; }
/// use batchlin::candle::{LinalgExt, grad};
/// use candle_core::{Device, Var};
///
/// # // SAFETY: no other thread runs yet.
/// # unsafe { std::env::set_var("CANDLE_GRAD_DO_NOT_DETACH", "1") };
/// // Run with CANDLE_GRAD_DO_NOT_DETACH=1.
/// let a = Var::new(&[[2f64]], &Device::Cpu)?;
/// let f = a.inv()?.sum_all()?;
/// let penalty = grad(&f, &[&a])?[0].sqr()?.sum_all()?;
/// assert_eq!(grad(&(f + penalty)?, &[&a])?[0].to_vec2::<f64>()?, [[-0.375]]);
/// # Ok::<(), candle_core::Error>(())
/// ```
///
/// # Errors
/// If one of the tensors is not a `Var`, or Candle detaches gradients on this thread. It does unless
/// `CANDLE_GRAD_DO_NOT_DETACH=1` was set before the thread's first backward pass.
pub fn grad(loss: &Tensor, variables: &[&Tensor]) -> Result<Vec<Tensor>> {
    if let Some(at) = variables.iter().position(|tensor| !tensor.is_variable()) {
        let got = format!("another tensor at index {at}; make it with `Var::from_tensor`");
        return refuse("grad", "variables", "each to be a Var", got);
    }
    if !keeps_graph() {
        return refuse("grad", "Candle's setting", KEEP_GRAPHS, "gradients that are detached");
    }
    let gradients = loss.backward()?;
    let of = |variable: &&Tensor| {
        gradients.get(variable).cloned().map_or_else(|| variable.zeros_like(), Ok)
    };
    variables.iter().map(of).collect()
}

/// Whether this thread's backward passes can be differentiated. If so, `bwd` must use a rule made of
/// differentiable ops; if not, it may use a fused kernel on detached tensors.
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
/// It takes the storage from `gradient`, so no other tensor may still need that.
pub(crate) fn guarded(operand: &Tensor, gradient: Tensor) -> Result<Tensor> {
    if !operand.is_variable() || gradient.elem_count() == 0 || keeps_graph() {
        return Ok(gradient);
    }
    let whole = gradient.is_contiguous() && gradient.layout().start_offset() == 0;
    let gradient = if whole { gradient } else { gradient.force_contiguous()? };
    let detached = Detached::default();
    gradient.inplace_op1(&detached)?;
    operand.apply_op1(detached)
}

/// In place it takes a gradient's storage, and as an op on the variable it gives that back.
#[derive(Default)]
struct Detached(Mutex<Option<Storage>>);

impl Detached {
    const NAME: &str = "backward";

    fn swap(&self, storage: Option<Storage>) -> Option<Storage> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), storage)
    }

    fn take<S>(&self, storage: &mut S, wrap: fn(S) -> Storage) -> Result<()>
    where
        S: BackendStorage<Device: BackendDevice<Storage = S>>,
    {
        // SAFETY: nothing reads the placeholder, whose tensor is dropped at once.
        let placeholder = unsafe { storage.device().alloc_uninit(&().into(), storage.dtype()) }?;
        self.swap(Some(wrap(std::mem::replace(storage, placeholder))));
        Ok(())
    }

    fn forward(&self, variable: View) -> Result<(Storage, Shape)> {
        Ok((present(Self::NAME, self.swap(None))?, variable.layout.shape().clone()))
    }
}

impl InplaceOp1 for Detached {
    fn name(&self) -> &'static str {
        Self::NAME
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

impl CustomOp1 for Detached {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    forward_on_every_device!(storage layout);

    fn bwd(&self, _: &Tensor, _: &Tensor, _: &Tensor) -> Result<Option<Tensor>> {
        let expected = format!("{KEEP_GRAPHS}, or a gradient made a constant with `detach`");
        refuse(
            Self::NAME,
            "second derivative",
            expected,
            "a gradient whose graph Candle has dropped",
        )
    }
}
