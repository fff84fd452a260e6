//! A task as an operation: its outputs, and the way to its derivatives.

use std::array::from_fn;

use super::problem::{Problem, Task};
use super::rule::Matrices;
use super::shapes::Shapes;
use crate::solver::solve_gradients;
use crate::{
    Args, Dims, Error, Named, Op, Outcome, Saved, Slots, Spec, Tensor, View, call, filled, fused,
};

/// A [`Problem`] on tensors.
#[derive(Clone, Debug)]
pub struct BandedCall {
    pub(super) name: &'static str,
    pub(super) task: Task,
    pub(super) shapes: Shapes,
    pub(super) transposed: bool,
    /// The parts whose gradients are outputs.
    pub(super) wanted: [bool; 3],
}

impl BandedCall {
    /// The problem for arguments that lie there.
    pub fn problem(&self, views: Slots<View>) -> Problem {
        let (shapes, first) = (&self.shapes, filled(views[0]));
        let dims = &shapes.result();
        let strides: &Dims = &(1..=dims.len()).map(|dim| dims[dim..].iter().product()).collect();
        Problem {
            op: self.name,
            task: self.task,
            element: first.dtype.float(),
            profile: shapes.profile(self.transposed),
            transposed: self.transposed,
            parts: from_fn(|at| views[at].map(|view| shapes.part(at, view, self.wanted[at]))),
            cols: shapes.cols,
            left: shapes.storage.widths()[0] * shapes.size,
            inputs: from_fn(|at| views[3 + at].map(|view| shapes.sides(view))),
            output: shapes.sides(View { dims, strides, ..first }),
            run: shapes.runs()[0],
        }
    }

    /// One number a matrix, with the other dims as 1 if they are kept.
    fn each(&self, keeps_dims: bool) -> Dims {
        let ones = if keeps_dims { self.shapes.storage.rank() } else { 0 };
        [&self.shapes.own[..], &[1; 3][..ones]].concat().into()
    }
}

impl Named for BandedCall {
    fn name(&self) -> &'static str {
        self.name
    }
}

impl Op for BandedCall {
    fn signature<T: Tensor>(&self, [first, ..]: &Slots<Spec>) -> Slots<Spec> {
        let (shapes, dtype) = (&self.shapes, filled(first.as_ref()).dtype);
        let float = |dims: &[&[usize]]| Spec::new(dims, dtype).with_gradient(true);
        let ([_, runs], each) = (shapes.runs(), &self.each(T::KEEPS_DIMS));
        let runs = &[runs][..usize::from(runs != 1)];
        let [a, b, c] =
            from_fn(|at| self.wanted[at].then(|| float(&[runs, &shapes.gradient(at, None)])));
        let solutions = || Some(float(&[&shapes.result()]));
        let [d, e] = match self.task {
            Task::Solve { info } => [solutions(), info.then(|| Spec::new(&[each], T::INDEX))],
            Task::Backward => [solutions(), None],
            Task::LogDet => [Some(float(&[each])), Some(Spec::new(&[each], dtype))],
            Task::LogDetGradient => [None, None],
        };
        [a, b, c, d, e]
    }

    fn with_pullback(&self) -> Option<Self> {
        (self.task != Task::Backward).then(|| self.clone())
    }

    fn pullback<T: Tensor>(&self, saved: &Saved<T>, grads: &Slots<T>) -> Outcome<T, Slots<T>> {
        let ([a, b, c, ..], [wanted @ .., _, _]) =
            (saved.args.each_ref().map(Option::as_ref), saved.wanted);
        let grad = || filled(grads[3].as_ref());
        match self.task {
            Task::Solve { .. } => {
                let op = &Self {
                    task: Task::Backward,
                    transposed: !self.transposed,
                    wanted,
                    ..self.clone()
                };
                let args: Args<T> = [a, b, c, Some(grad()), saved.outputs[3].as_ref()];
                // The kernels take only the backward pass of a plain solve.
                if !self.transposed
                    && let Some(gradients) = fused(op, args)?
                {
                    return Ok(gradients);
                }
                let (of_sides, [a, b, c]) = solve_gradients(
                    &Matrices { op, args },
                    self.transposed,
                    filled(args[4]),
                    grad(),
                )?;
                Ok([a, b, c, Some(of_sides), None])
            }
            Task::LogDet => {
                let op = Self { task: Task::LogDetGradient, wanted, ..self.clone() };
                call(&op, [a, b, c, Some(&grad().reshaped(&self.each(true))?), None])
            }
            Task::LogDetGradient => {
                Err(Error::argument(self.name, "derivative", "the first", "the second").into())
            }
            Task::Backward => unreachable!("{self:?} has no pullback"),
        }
    }

    fn saves(&self, slot: usize) -> bool {
        slot < 3
    }
}
