//! A call that reads pivots, as every backend takes it.

use std::ops::Range;

use crate::{Error, Index, Matrices, Result, element_count};

/// What is made of the pivots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PivotTask {
    /// The permutation of `size` rows that their swaps give.
    Permutation,
    /// The same pivots, counted from this number.
    Rebase(i64),
}

/// A call on rows of pivots. The output is dense.
#[derive(Clone, Debug)]
pub struct PivotJob {
    /// The public operation, for errors.
    pub op: &'static str,
    /// What to compute.
    pub task: PivotTask,
    /// One row of pivots an item.
    pub pivots: Matrices,
    /// The number of rows that the pivots choose from.
    pub size: usize,
    /// The number of the first row: 0, or LAPACK's 1.
    pub base: i64,
    /// Whether the pivots are our own, so that a GPU need not be waited for to check them.
    pub trusted: bool,
}

impl PivotJob {
    /// A job for 0-based pivots from a user.
    pub fn new(op: &'static str, task: PivotTask, pivots: Matrices, size: usize) -> Self {
        Self { op, task, pivots, size, base: 0, trusted: false }
    }

    /// The job that gives `0..n`.
    pub fn identity(n: usize) -> Self {
        Self::new("identity_permutation", PivotTask::Permutation, Matrices::dense(1, 1, 0), n)
    }

    /// The number of items.
    pub fn count(&self) -> usize {
        self.pivots.batch.count()
    }

    /// The number of pivots an item.
    pub fn steps(&self) -> usize {
        self.pivots.cols
    }

    /// The number of output elements an item.
    pub fn width(&self) -> usize {
        if self.task == PivotTask::Permutation { self.size } else { self.steps() }
    }

    /// The number of output elements.
    ///
    /// # Errors
    /// If there are more pivots than rows, or the rows cannot be counted in `Out`.
    pub fn output_len<Out: Index>(&self) -> Result<usize> {
        if self.size < self.steps() {
            let expected = format!("at least the number of pivots, {}", self.steps());
            return Err(Error::argument(self.op, "size", expected, self.size));
        }
        let first = if let PivotTask::Rebase(base) = self.task { base as u64 } else { 0 };
        let most = Out::LARGEST + 1 - first;
        if self.size as u64 > most {
            let expected = format!("at most {most} for {}", std::any::type_name::<Out>());
            return Err(Error::argument(self.op, "size", expected, self.size));
        }
        element_count(self.op, "size", &[self.count(), self.width()])
    }

    /// The offset of the `index`-th pivot, counted through all items.
    pub fn offset(&self, index: usize) -> usize {
        self.pivots.batch.offset(index / self.steps())
            + index % self.steps() * self.pivots.col_stride
    }

    /// The valid pivots.
    pub fn valid(&self) -> Range<i64> {
        self.base..self.base.saturating_add_unsigned(self.size as u64)
    }

    /// The error for the `index`-th pivot, counted through all items.
    pub fn refuse(&self, index: usize, value: i64) -> Error {
        Error::pivot(self.op, index / self.steps(), index % self.steps(), value, self.valid())
    }
}
