//! Calls under autodiff: the inner backend computes, and the result joins the graph afterwards.

use std::fmt::Debug;
use std::marker::PhantomData;

use burn_autodiff::Autodiff;
use burn_autodiff::checkpoint::base::Checkpointer;
use burn_autodiff::checkpoint::strategy::CheckpointStrategy;
use burn_autodiff::grads::Gradients;
use burn_autodiff::ops::{Backward, Ops, OpsKind};
use burn_core::backend::tensor::FloatTensor;
use burn_core::backend::{AutodiffBackend, Backend};

use super::{Kernels, Tensors};
use crate::call::Call;
use crate::{dense, tridiagonal};

/// What a backward pass keeps of an op with `N` floating operands.
pub(crate) trait Pullback<B: Backend, const N: usize>:
    Clone + Debug + Send + 'static
{
    /// The gradient of each operand that is `wanted`, from that of the result.
    fn gradients(self, grad: FloatTensor<B>, wanted: [bool; N]) -> [Option<FloatTensor<B>>; N];
}

#[derive(Debug)]
struct Step<P>(PhantomData<P>);

impl<B: Backend, P: Pullback<B, N>, const N: usize> Backward<B, N> for Step<P> {
    type State = P;

    fn backward(self, ops: Ops<P, N>, grads: &mut Gradients, _: &mut Checkpointer) {
        let wanted = ops.parents.each_ref().map(Option::is_some);
        let gradients = ops.state.gradients(grads.consume::<B>(&ops.node), wanted);
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            if let (Some(parent), Some(gradient)) = (parent, gradient) {
                grads.register::<B>(parent.id, gradient);
            }
        }
    }
}

/// Makes `result` a function of `parents`. Checkpointing never computes it again: the pullback
/// needs it, or the factors, anyway.
pub(crate) fn attach<B: Backend, C: CheckpointStrategy, P: Pullback<B, N>, const N: usize>(
    result: FloatTensor<B>,
    parents: [&FloatTensor<Autodiff<B, C>>; N],
    pullback: impl FnOnce(&FloatTensor<B>) -> P,
) -> FloatTensor<Autodiff<B, C>> {
    let step = Step::<P>(PhantomData).prepare::<C>(parents.map(|parent| parent.node()));
    match step.compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish(pullback(&result), result),
        OpsKind::UnTracked(step) => step.finish(result),
    }
}

impl<B: Kernels, C: CheckpointStrategy> Kernels for Autodiff<B, C> {
    fn run(call: Call, operands: Tensors<Self>) -> Tensors<Self> {
        let tracked = operands.0.floats.iter().flatten().any(|operand| operand.is_tracked());
        match call {
            Call::Dense(call) if tracked => dense::tracked(call, operands),
            Call::Bands(call) if tracked => tridiagonal::tracked(call, operands),
            // Products are only made by backward passes, on the inner backend.
            call => {
                let results = B::run(call, Tensors(operands.0.map(Self::inner, |int| int)));
                Tensors(results.0.map(Self::from_inner, |int| int))
            }
        }
    }
}
