//! A problem with its buffers, and the way from a part's rows to the matrix's entries.

use std::ops::Range;

use batchlin_core::ops::banded::{Part, Problem, Profile, Sides};
use batchlin_core::{Batch, filled};

use crate::memory::Shared;

/// The entries of a part that pass through scratch memory at a time, unless a row has more.
const STRIP: usize = 384;

pub(super) struct Call<'a, T> {
    pub problem: &'a Problem,
    pub inputs: [&'a [T]; 5],
    pub outputs: [Option<Shared<'a, T>>; 5],
    pub info: Option<Shared<'a, u32>>,
    /// From the start of each argument's item to its entries, and the same for the solutions.
    pub walks: [Batch; 5],
    pub result: Batch,
}

/// Those walks.
pub(super) fn walks(problem: &Problem) -> ([Batch; 5], Batch) {
    let Profile { blocks, size, .. } = problem.profile;
    let walk = |dims: &[usize], strides: &[usize]| Batch::broadcast(dims, strides, dims);
    let of_part = |part: &Part| walk(&[part.len, size, problem.cols], &part.strides);
    let of_sides = |sides: &Sides| walk(&[blocks, size], &sides.strides);
    let [a, b, c] = problem.parts.each_ref().map(|own| own.as_ref().map(of_part));
    let [d, e] = problem.inputs.each_ref().map(|own| own.as_ref().map(of_sides));
    ([a, b, c, d, e].map(Option::unwrap_or_default), of_sides(&problem.output))
}

/// The most rows of a strip.
pub(super) fn strip_rows(problem: &Problem) -> usize {
    (STRIP / problem.cols.max(1)).min(problem.profile.rows()).max(1)
}

/// One row of a part.
pub(super) struct Row {
    /// Its number in the matrix.
    pub i: usize,
    /// Its entries that lie in the matrix.
    pub inside: Range<usize>,
    /// The column of the first of those.
    pub j: usize,
}

impl<T> Call<'_, T> {
    pub fn part(&self, at: usize) -> &Part {
        filled(self.problem.parts[at].as_ref())
    }

    /// The first row of each strip of a part, and its number of rows.
    pub fn strips(&self, at: usize) -> impl Iterator<Item = [usize; 2]> {
        let (rows, step) =
            (self.part(at).len * self.problem.profile.size, strip_rows(self.problem));
        (0..rows).step_by(step).map(move |top| [top, step.min(rows - top)])
    }

    /// A part's rows from `top` on, without end.
    #[inline(always)]
    pub fn rows(&self, at: usize, top: usize) -> impl Iterator<Item = Row> {
        let &Problem { profile, cols, left, .. } = self.problem;
        let first = self.part(at).first * profile.size + top;
        let mut corner = first - first % profile.size;
        (first..).map(move |i| {
            corner = if i == corner + profile.size { i } else { corner };
            let start = corner + at * cols;
            let skipped = left.saturating_sub(start).min(cols);
            let end = (profile.rows() + left).saturating_sub(start).clamp(skipped, cols);
            Row { i, inside: skipped..end, j: start.saturating_sub(left).min(profile.rows()) }
        })
    }
}
