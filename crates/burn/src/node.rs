//! Calls under autodiff: the inner backend computes, and the result joins the graph afterwards.

use batchlin_core::{SLOTS, filled, slots};
use burn_autodiff::Autodiff;
use burn_autodiff::checkpoint::base::Checkpointer;
use burn_autodiff::checkpoint::strategy::CheckpointStrategy;
use burn_autodiff::grads::Gradients;
use burn_autodiff::ops::{Backward, Ops, OpsKind};
use burn_core::backend::tensor::FloatTensor;
use burn_core::backend::{
    AutodiffBackend, Backend, BackendTensor, DispatchKindConversion, DispatchTensor,
};

use crate::algebra::Term;
use crate::device::{Call, Kernels, Pullback, Tensors};

/// A node has this many. It names its first again in place of those that it lacks.
const PARENTS: usize = SLOTS - 1;

#[derive(Debug)]
struct Step;

impl<B: Backend> Backward<B, PARENTS> for Step
where
    DispatchTensor: DispatchKindConversion<B>,
{
    /// With the node's result.
    type State = (Pullback, FloatTensor<B>);

    fn backward(self, ops: Ops<Self::State, PARENTS>, grads: &mut Gradients, _: &mut Checkpointer) {
        let term =
            |tensor| Term::from(DispatchTensor::from_backend(BackendTensor::<B>::Float(tensor)));
        let (Pullback(backward), result) = ops.state;
        let gradients = backward(&term(result), &term(grads.consume::<B>(&ops.node)));
        for (parent, gradient) in
            ops.parents.into_iter().zip(gradients.unwrap_or_else(|error| panic!("{error}")))
        {
            let gradient = DispatchTensor::try_into_backend(gradient.tensor)
                .expect("a gradient is on its operand's device");
            grads.register::<B>(filled(parent).id, BackendTensor::<B>::float(gradient));
        }
    }
}

impl<B: Kernels, C: CheckpointStrategy> Kernels for Autodiff<B, C>
where
    DispatchTensor: DispatchKindConversion<B>,
{
    fn run(call: Call, args: Tensors<Self>) -> Tensors<Self> {
        let inner = |tensor: BackendTensor<Self>| match tensor {
            BackendTensor::Int(int) => BackendTensor::Int(int),
            other => BackendTensor::Float(Self::inner(other.float())),
        };
        let outer = |tensor: BackendTensor<B>| match tensor {
            BackendTensor::Int(int) => BackendTensor::Int(int),
            other => BackendTensor::Float(Self::from_inner(other.float())),
        };
        let outputs = B::run(call, Tensors(args.0.map(|slot| slot.map(inner))));
        Tensors(outputs.0.map(|slot| slot.map(outer)))
    }

    /// Checkpointing never computes the result again: the pullback needs it, or the factors, anyway.
    fn attach(backward: Pullback, tensors: Tensors<Self>) -> Tensors<Self> {
        let [result, parents @ ..] = tensors.0.map(|slot| slot.map(BackendTensor::float));
        let nodes =
            parents.each_ref().map(|parent| filled(parent.as_ref().or(parents[0].as_ref())).node());
        let result = Self::inner(filled(result));
        let attached =
            match Backward::<B, PARENTS>::prepare::<C>(Step, nodes).compute_bound().stateful() {
                OpsKind::Tracked(step) => step.finish((backward, result.clone()), result),
                OpsKind::UnTracked(step) => step.finish(result),
            };
        Tensors(slots([Some(BackendTensor::Float(attached))]))
    }
}

#[cfg(test)]
mod tests {
    use batchlin_core::trial::ProductAndSquare;
    use burn_core::tensor::{Device, Tensor};

    use super::*;

    #[test]
    fn five_parents_get_the_gradients_of_either_output_or_both() {
        let gradients = |loss: fn([Tensor<1>; 2]) -> Tensor<1>| {
            let device = Device::flex().autodiff();
            let variables =
                [1., 2., 3., 4., 5.].map(|x| Tensor::<1>::full([1], x, &device).require_grad());
            let terms = variables.clone().map(|x| Term::from(x.into_dispatch()));
            let outputs = ProductAndSquare::apply(terms.each_ref().map(Some), |x| x).unwrap();
            let all = loss(outputs.map(|x| Tensor::from_dispatch(x.tensor))).backward();
            variables.map(|x| x.grad(&all).unwrap().into_scalar::<f32>())
        };
        assert_eq!(gradients(|[product, _]| product), [120., 60., 40., 30., 24.]);
        assert_eq!(gradients(|[_, square]| square), [30.; 5]);
        assert_eq!(gradients(|[product, square]| product - square), [90., 30., 10., 0., -6.]);
    }
}
