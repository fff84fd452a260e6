//! Gradients that can be differentiated again.

use candle_core::{Result, Tensor};

use crate::fault::refuse;
use crate::guard::{KEEP_GRAPHS, keeps_graph};

/// The gradients of `loss`, or of the sum of its entries, in a form that can be differentiated again:
/// for a gradient penalty, a force or a Hessian.
///
/// A variable that the loss does not depend on gets zeros.
///
/// ```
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
