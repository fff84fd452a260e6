//! The matrices as a solver, from differentiable operations, for second derivatives.

use std::ops::Range;

use super::call::BandedCall;
use super::problem::Task;
use super::shapes::Storage;
use crate::ops::product::Product;
use crate::solver::Solver;
use crate::{Args, Outcome, Tensor, call, filled};

/// The parts among the arguments of a backward pass.
pub(super) struct Matrices<'a, T> {
    pub op: &'a BandedCall,
    pub args: Args<'a, T>,
}

impl<T: Tensor> Matrices<'_, T> {
    /// These diagonals of `p qᵀ` side by side, counted from the lowest that is stored.
    fn diagonals(&self, p: &T, q: &T, wanted: Range<usize>) -> Outcome<T> {
        let (shapes, last) = (&self.op.shapes, p.rank() - 1);
        if wanted.len() > 1 {
            let middle = wanted.start + wanted.len() / 2;
            let first = self.diagonals(p, q, wanted.start..middle)?;
            return first.join(&self.diagonals(p, q, middle..wanted.end)?, last);
        }
        let (at, axis, is_blocks) =
            (wanted.start, shapes.batch.len(), shapes.storage == Storage::Blocks);
        let dims = |blocks| {
            let mut dims = shapes.gradient(0, Some(blocks));
            dims[last] = shapes.size;
            dims
        };
        let zeros = |blocks| p.full(0.0, &dims(blocks), p.dtype());
        let main = shapes.storage.widths()[0];
        let (is_lower, outside) = (at < main, at.abs_diff(main));
        if outside >= shapes.blocks {
            return zeros(shapes.blocks);
        }
        let len = shapes.blocks - outside;
        let [above, before] = if is_lower { [outside, 0] } else { [0, outside] };
        let (p, q) = (p.slice(axis, above, len)?, q.slice(axis, before, len)?);
        let inside = match is_blocks {
            true => Product::outer(&p, &q).summed_to(&dims(len), p.dtype())?,
            false => p.times(&q)?.sum_to(&dims(len))?,
        };
        match (outside == 0 || is_blocks && shapes.short[at], is_lower) {
            (true, _) => Ok(inside),
            (false, true) => zeros(outside)?.join(&inside, axis),
            (false, false) => inside.join(&zeros(outside)?, axis),
        }
    }
}

impl<T: Tensor> Solver<T> for Matrices<'_, T> {
    type Stored = [Option<T>; 3];

    fn solve(&self, b: &T, transposed: bool) -> Outcome<T> {
        let (task, [first, second, third, ..]) = (Task::Solve { info: false }, self.args);
        let op = BandedCall { task, transposed, wanted: [false; 3], ..self.op.clone() };
        let [.., x, _] = call(&op, [first, second, third, Some(b), None])?;
        Ok(filled(x))
    }

    fn project(&self, p: &T, q: &T) -> Outcome<T, Self::Stored> {
        let each = self.op.shapes.cols / self.op.shapes.size;
        let part = |at: usize| {
            self.op.wanted[at].then(|| self.diagonals(p, q, at * each..(at + 1) * each)).transpose()
        };
        Ok([part(0)?, part(1)?, part(2)?])
    }

    fn silent(&self, grad: &T) -> Outcome<T> {
        (self.op.shapes.batch.len()..grad.rank()).try_fold(grad.is_zero()?, |all, dim| all.all(dim))
    }
}
