//! Backward passes: a fused routine where the backend has one, and core's rule otherwise.

use batchlin_core::rules::Algebra;
use batchlin_core::rules::dense::{self as rule, MatrixAlgebra};
use batchlin_core::{Source, Task};
use burn_autodiff::Autodiff;
use burn_autodiff::checkpoint::strategy::CheckpointStrategy;
use burn_core::backend::tensor::FloatTensor;
use burn_core::backend::{AutodiffBackend, Backend, TensorMetadata};

use super::pivots::permutation;
use super::system::System;
use crate::algebra::{Result, Term, cast, sure};
use crate::backend::{Kernels, Pullback, Tensors, attach};
use crate::call::{DenseCall, Spec};
use crate::check::compute_dtype;
use crate::slots::{Slots, filled};

/// Runs a call of which some operand wants a gradient.
pub(crate) fn tracked<B: Kernels, C: CheckpointStrategy>(
    call: DenseCall,
    Tensors(operands): Tensors<Autodiff<B, C>>,
) -> Tensors<Autodiff<B, C>> {
    let Slots { floats: [a, b, _, matrix, _], ints: [pivots, _] } = operands;
    let (a, DenseCall { op, source, task, breakdown, .. }) = (filled(a), call.clone());
    let (trains_factors, factoring) =
        (source == Source::Factors && matrix.is_none(), matches!(source, Source::Matrix(_)));
    let given = System::<B> { source, a: a.primitive().clone(), pivots, breakdown, matrix: None };
    let sides = b.as_ref().map(|b| b.primitive().clone());
    // An empty result needs no factors, and neither does its gradient.
    let call = DenseCall { keep_factors: factoring && !call.is_empty(), ..call };
    let Slots { floats: [packed, result, second, ..], ints } = given.run(call, sides, None);

    let target = matrix.unwrap_or(a);
    let system = match (&packed, &ints[0]) {
        (Some(packed), Some(pivots)) => System::factors(packed.clone(), pivots.clone(), breakdown),
        _ => given,
    };
    let saved = Saved { op, system, target: spec(&target), trains_factors };
    let constant = Autodiff::<B, C>::from_inner;
    if task == Task::Factor {
        let packed = attach::<B, C, _, 1>(filled(packed), [&target], |_| OfFactors(saved));
        return Tensors(Slots::new([Some(packed)], ints));
    }
    let result = result.map(|result| match (task, &b) {
        (Task::Solve { transposed }, Some(b)) => attach::<B, C, _, 2>(result, [&target, b], |x| {
            OfSolution { saved, transposed, sides: spec(b), x: x.clone() }
        }),
        (Task::Det { log }, _) => attach::<B, C, _, 1>(result, [&target], |_| OfDet { saved, log }),
        (Task::Inverse, _) => attach::<B, C, _, 1>(result, [&target], |inverse| OfInverse {
            saved,
            inverse: (!B::FUSES_GRADIENTS).then(|| inverse.clone()),
        }),
        _ => constant(result),
    });
    let info = ints.into_iter().map(|int| int.filter(|_| task == Task::Info));
    Tensors(Slots::new([None, result, second.map(constant)], info))
}

fn spec(tensor: &impl TensorMetadata) -> Spec {
    (tensor.shape(), tensor.dtype())
}

/// The factors or the triangle, and what their gradient is for.
#[derive(Clone, Debug)]
struct Saved<B: Backend> {
    op: &'static str,
    system: System<B>,
    target: Spec,
    /// Whether the target is the packed factors, and not the matrix that they multiply to.
    trains_factors: bool,
}

impl<B: Kernels> Saved<B> {
    fn packed(&self) -> Term<B> {
        Term::new(self.system.a.clone())
    }

    fn order(&self) -> Term<B> {
        let rows = self.target.0[self.target.0.len() - 2];
        Term::of_order(permutation::<B>(filled(self.system.pivots.clone()), rows))
    }

    fn zeros(&self, (shape, dtype): &Spec) -> FloatTensor<B> {
        B::float_zeros(shape.clone(), &self.system.a.device(), (*dtype).into())
    }

    /// The target's gradient, unless it is empty.
    fn gradient(&self, of: impl FnOnce() -> Result<FloatTensor<B>>) -> [Option<FloatTensor<B>>; 1] {
        let empty = self.target.0.num_elements() == 0;
        [Some(if empty { self.zeros(&self.target) } else { cast::<B>(sure(of()), self.target.1) })]
    }

    fn fused(&self, task: Task, grad: FloatTensor<B>) -> FloatTensor<B> {
        let call = DenseCall { result: self.target.1, ..self.system.call(self.op, task) };
        self.system.result(call, Some(grad))
    }

    /// The target's gradient, from the matrix's.
    fn finish(&self, grad: FloatTensor<B>) -> Result<FloatTensor<B>> {
        if !self.trains_factors {
            return Ok(grad);
        }
        Ok(rule::product(&self.packed(), &self.order(), &Term::new(grad))?.float())
    }
}

#[derive(Clone, Debug)]
struct OfFactors<B: Backend>(Saved<B>);

impl<B: Kernels> Pullback<B, 1> for OfFactors<B> {
    fn gradients(self, grad: FloatTensor<B>, _: [bool; 1]) -> [Option<FloatTensor<B>>; 1] {
        let (saved, dims) = (&self.0, &self.0.target.0);
        saved.gradient(|| {
            match B::FUSES_GRADIENTS && dims[dims.len() - 2] == dims[dims.len() - 1] {
                true => Ok(saved.fused(Task::FactorGrad, grad)),
                false => Ok(rule::lu(&saved.packed(), &saved.order(), &Term::new(grad))?.float()),
            }
        })
    }
}

#[derive(Clone, Debug)]
struct OfInverse<B: Backend> {
    saved: Saved<B>,
    /// For the rule; a fused routine needs only the factors.
    inverse: Option<FloatTensor<B>>,
}

impl<B: Kernels> Pullback<B, 1> for OfInverse<B> {
    fn gradients(self, grad: FloatTensor<B>, _: [bool; 1]) -> [Option<FloatTensor<B>>; 1] {
        let Self { saved, inverse } = self;
        saved.gradient(|| {
            saved.finish(match inverse {
                Some(inverse) => rule::inverse(&Term::<B>::new(inverse), &Term::new(grad))?.float(),
                None => saved.fused(Task::InverseGrad, grad),
            })
        })
    }
}

#[derive(Clone, Debug)]
struct OfDet<B: Backend> {
    saved: Saved<B>,
    log: bool,
}

impl<B: Kernels> Pullback<B, 1> for OfDet<B> {
    fn gradients(self, grad: FloatTensor<B>, _: [bool; 1]) -> [Option<FloatTensor<B>>; 1] {
        let Self { saved, log } = self;
        saved.gradient(|| {
            let of = |saved: &Saved<B>, grad| match B::FUSES_GRADIENTS {
                true => Ok(Term::new(saved.fused(Task::DetGrad { log }, grad))),
                false => rule::det(&saved.system, log, &Term::new(grad)),
            };
            // Only the diagonal of the factors enters their determinant.
            Ok(match (saved.trains_factors, log) {
                (false, _) => of(&saved, grad)?,
                (true, true) => rule::log_diagonal(&saved.packed(), &Term::new(grad))?,
                (true, false) => {
                    let mut diagonal = saved.clone();
                    diagonal.system.a = rule::diagonal(&saved.packed())?.float();
                    rule::diagonal(&of(&diagonal, grad)?.take_rows(&saved.order())?)?
                }
            }
            .float())
        })
    }
}

#[derive(Clone, Debug)]
struct OfSolution<B: Backend> {
    saved: Saved<B>,
    transposed: bool,
    sides: Spec,
    x: FloatTensor<B>,
}

impl<B: Kernels> OfSolution<B> {
    /// The gradients of the matrix, if that is wanted, and of right sides in the shape of `x`.
    fn unsummed(
        &self,
        grad: FloatTensor<B>,
        of_matrix: bool,
    ) -> Result<(Option<FloatTensor<B>>, FloatTensor<B>)> {
        let (Saved { op, system, target, .. }, transposed) = (&self.saved, self.transposed);
        let call = system.call_with(op, Task::SolveGrad { transposed }, &grad);
        if B::FUSES_GRADIENTS {
            // A sum over the batch is taken before rounding to a half type.
            let (summed, dtype) = (self.sides.0 != self.x.shape(), self.sides.1);
            let result = if summed { compute_dtype(dtype) } else { dtype };
            let call = DenseCall { result, second: of_matrix.then_some(target.1), ..call };
            let [_, grad_b, grad_a, ..] =
                system.run(call, Some(grad), of_matrix.then(|| self.x.clone())).floats;
            return Ok((grad_a, filled(grad_b)));
        }
        let (dims, x) = (of_matrix.then_some(&target.0[..]), Term::new(self.x.clone()));
        let (grad_b, mut grad_a) = rule::solve(system, transposed, dims, &x, &Term::new(grad))?;
        if let (Source::Triangle(triangle), Some(full)) = (system.source, &grad_a) {
            grad_a = Some(rule::keep(full, triangle)?);
        }
        Ok((grad_a.map(|grad| grad.float()), grad_b.float()))
    }
}

impl<B: Kernels> Pullback<B, 2> for OfSolution<B> {
    fn gradients(self, grad: FloatTensor<B>, wanted: [bool; 2]) -> [Option<FloatTensor<B>>; 2] {
        let (saved, (dims, dtype)) = (&self.saved, &self.sides);
        if self.x.shape().num_elements() == 0 {
            return [&saved.target, &self.sides].map(|spec| Some(saved.zeros(spec)));
        }
        let (grad_a, grad_b) = sure(self.unsummed(grad, wanted[0]));
        let grad_a = grad_a.map(|grad| cast::<B>(sure(saved.finish(grad)), saved.target.1));
        let grad_b = wanted[1].then(|| match grad_b.shape() == *dims {
            true => cast::<B>(grad_b, *dtype),
            false => sure(Term::<B>::new(grad_b).sum_to(dims)).rounded(*dtype),
        });
        [grad_a, grad_b]
    }
}
