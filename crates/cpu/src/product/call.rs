//! A planned product with its inputs.

use batchlin_core::ops::product::Problem;

use super::plan::Plan;
use crate::storage::Input;

#[derive(Clone, Copy)]
pub(super) enum Stage<'a> {
    /// From the factors to the result.
    Whole,
    /// From the factors to one plain sum for each part.
    Parts,
    /// From those to the result.
    Total(Input<'a>),
}

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub problem: &'a Problem,
    pub plan: &'a Plan,
    pub factors: [Input<'a>; 2],
    pub addend: Option<Input<'a>>,
    pub stage: Stage<'a>,
}

impl Call<'_> {
    /// The tiles to compute, and about the cycles for one.
    pub fn units_and_cost(&self) -> (usize, usize) {
        let (Plan { tile, counts, parts, pitch, .. }, problem) = (*self.plan, self.problem);
        if let Some(lanes) = self.plan.lanes {
            let [rows, depth, cols] = problem.dims();
            return (
                problem.count().div_ceil(lanes),
                200 + 6 * (rows + cols) * depth + rows * cols * (6 + depth),
            );
        }
        let tiles = problem.count() * counts[0] * counts[2];
        let term = (tile[0] * pitch / 16 + tile[0] + tile[2]).div_ceil(2);
        let sums = term.saturating_mul(problem.terms()).saturating_add(80 * problem.members());
        match self.stage {
            Stage::Whole => (tiles, sums.saturating_add(tile[0] * tile[2] / 2)),
            Stage::Parts => (tiles * parts, sums / parts),
            Stage::Total(_) => (tiles, term * parts),
        }
    }
}
