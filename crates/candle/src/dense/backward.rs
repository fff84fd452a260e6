//! Backward passes: a fused kernel where one serves, and core's rule otherwise.

use batchlin_core::rules::Algebra;
use batchlin_core::rules::dense::{self as rule, MatrixAlgebra};
use batchlin_core::{Source, Task};
use candle_core::{D, Result, Tensor};

use super::call::Call;
use super::pivots::permutation;
use super::system::System;
use crate::algebra::Term;
use crate::backend::{present, tensor};
use crate::check::compute_dtype;
use crate::grad::{guarded, keeps_graph};

/// One backward call. If it will not be differentiated, it works on detached tensors.
struct Pass {
    keeps_graph: bool,
}

impl Pass {
    fn new() -> Self {
        Self { keeps_graph: keeps_graph() }
    }

    fn own(&self, tensor: &Tensor) -> Tensor {
        if self.keeps_graph { tensor.clone() } else { tensor.detach() }
    }

    /// A tensor for a rule, in the type of the arithmetic.
    fn term(&self, tensor: &Tensor) -> Result<Term> {
        self.own(tensor).to_dtype(compute_dtype(tensor.dtype())).map(Term)
    }

    fn system(&self, system: &System) -> System {
        System { target: self.own(&system.target), ..system.clone() }
    }

    /// The result of a call that gives the gradient of `like`, if a kernel can give it.
    fn fused(&self, call: Call, like: &Tensor) -> Result<Option<Tensor>> {
        let outputs = if self.keeps_graph { None } else { call.run()? };
        outputs
            .map(|outputs| Ok(tensor(present(call.op, outputs.result)?, like.shape())))
            .transpose()
    }

    /// The target's gradient, from the matrix's.
    fn finish(&self, system: &System, grad: Tensor) -> Result<Tensor> {
        let grad = match &system.pivots {
            Some(pivots) if system.trains_factors => {
                let order = Term(permutation(pivots, system.a.dim(D::Minus2)?)?);
                rule::product(&self.term(&system.target)?, &order, &Term(grad))?.0
            }
            _ => grad,
        };
        guarded(&system.target, grad.to_dtype(system.target.dtype())?)
    }
}

/// The gradient of `a` in its factorization.
pub(crate) fn factor(
    a: &Tensor,
    packed: &Tensor,
    pivots: &Tensor,
    grad: &Tensor,
) -> Result<Tensor> {
    if a.elem_count() == 0 {
        return a.zeros_like();
    }
    let (pass, rows) = (Pass::new(), a.dim(D::Minus2)?);
    if rows == a.dim(D::Minus1)? {
        let system = System::factors(packed, pivots, None, false);
        let call = Call {
            result: a.dtype(),
            ..system.call("lu", Task::FactorGrad, system.batch(), Some(grad))
        };
        if let Some(grad) = pass.fused(call, a)? {
            return guarded(a, grad);
        }
    }
    let grad = rule::lu(&pass.term(packed)?, &Term(permutation(pivots, rows)?), &pass.term(grad)?)?;
    guarded(a, grad.0.to_dtype(a.dtype())?)
}

/// The target's gradient in an inverse, a determinant or the cofactors.
pub(super) fn of_matrix(
    op: &'static str,
    system: &System,
    task: Task,
    result: &Tensor,
    grad: &Tensor,
) -> Result<Tensor> {
    let (pass, target) = (Pass::new(), &system.target);
    if target.elem_count() == 0 {
        return target.zeros_like();
    }
    let fused = |system: &System, task, grad| {
        pass.fused(
            Call { result: target.dtype(), ..system.call(op, task, system.batch(), Some(grad)) },
            target,
        )
    };
    let grad_a = match task {
        Task::Det { log } => {
            let grad = &grad.unsqueeze(grad.rank())?.unsqueeze(grad.rank() + 1)?;
            let of = |system: &System| match fused(system, Task::DetGrad { log }, grad)? {
                Some(grad_a) => Ok(Term(grad_a)),
                None => rule::det(&pass.system(system), log, &pass.term(grad)?),
            };
            match &system.pivots {
                // Only the diagonal of the factors enters their determinant.
                Some(_) if system.trains_factors && log => {
                    let grad = rule::log_diagonal(&pass.term(target)?, &pass.term(grad)?)?;
                    return guarded(target, grad.0);
                }
                Some(pivots) if system.trains_factors => {
                    let diagonal = rule::diagonal(&pass.term(target)?)?.0;
                    let order = Term(permutation(pivots, target.dim(D::Minus2)?)?);
                    let grad_a = of(&System::factors(&diagonal, pivots, None, false))?;
                    return guarded(target, rule::diagonal(&grad_a.take_rows(&order)?)?.0);
                }
                _ => of(system)?.0,
            }
        }
        Task::Inverse => match fused(system, Task::InverseGrad, grad)? {
            Some(grad_a) => grad_a,
            None => rule::inverse(&pass.term(result)?, &pass.term(grad)?)?.0,
        },
        _ => rule::cofactor(&pass.system(system), &pass.term(result)?, &pass.term(grad)?)?.0,
    };
    pass.finish(system, grad_a)
}

/// The gradients of the target and of `b` in a solve.
pub(super) fn solve(
    op: &'static str,
    system: &System,
    (transposed, vectors): (bool, bool),
    b: &Tensor,
    x: &Tensor,
    grad: &Tensor,
) -> Result<(Option<Tensor>, Option<Tensor>)> {
    let (pass, target) = (Pass::new(), &system.target);
    if x.elem_count() == 0 {
        let zeros = |like: &Tensor| like.track_op().then(|| like.zeros_like()).transpose();
        return Ok((zeros(target)?, zeros(b)?));
    }
    let shape = x.shape();
    let (x, grad) = match vectors {
        true => (pass.own(x).unsqueeze(D::Minus1)?, grad.unsqueeze(D::Minus1)?),
        false => (pass.own(x), grad.clone()),
    };
    let batch = &x.dims()[..x.rank() - 2];
    let mut call = system.call(op, Task::SolveGrad { transposed }, batch, Some(&grad));
    call.inputs.x = target.track_op().then_some(&x);
    call.second = target.dtype();
    // A sum over the batch is taken before rounding to a half type.
    call.result =
        if b.elem_count() == x.elem_count() { b.dtype() } else { compute_dtype(b.dtype()) };
    let outputs = if pass.keeps_graph { None } else { call.run()? };
    let (grad_b, grad_a) = match outputs {
        Some(outputs) => (
            tensor(present(op, outputs.result)?, shape),
            outputs.second.map(|grad| tensor(grad, target.shape())),
        ),
        None => {
            let (dims, x) = (target.track_op().then(|| target.dims()), pass.term(&x)?);
            // A kernel that cannot give the matrix's gradient still gives the right sides'.
            (call.inputs.x, call.result) = (None, x.0.dtype());
            let (grad_b, mut grad_a) = match pass.fused(call, &x.0)?.map(Term) {
                Some(grad_b) => {
                    let of_matrix = |dims| {
                        let x = x.fill(&rule::unreached(&Term::from(&grad))?, 0.0)?;
                        rule::solved_matrix(transposed, dims, &x, &grad_b)
                    };
                    (grad_b.clone(), dims.map(of_matrix).transpose()?)
                }
                None => {
                    rule::solve(&pass.system(system), transposed, dims, &x, &pass.term(&grad)?)?
                }
            };
            if let (Source::Triangle(triangle), Some(full)) = (system.source, &grad_a) {
                grad_a = Some(rule::keep(full, triangle)?);
            }
            (grad_b.0.reshape(shape)?, grad_a.map(|grad| grad.0))
        }
    };
    let fitted = || guarded(b, Term(grad_b).sum_to(b.dims())?.0.to_dtype(b.dtype())?);
    let grad_b = b.track_op().then(fitted).transpose()?;
    Ok((grad_a.map(|grad| pass.finish(system, grad)).transpose()?, grad_b))
}
