//! Pivots: checked, counted from another base, or made a permutation.

use std::ops::Range;

use crate::{
    Batch, Dims, Dtype, Error, Index, Matrices, Named, Op, Outcome, Result, Slots, Spec, Tensor,
    View, call, element_count, filled, slots,
};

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

/// A [`PivotJob`] on tensors, whose fields these are.
///
/// The argument is the pivots, or after an empty slot any tensor that names the device. The outputs are
/// the result and, if it `reports`, one number that is nonzero if a pivot is out of range.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Pivots {
    pub name: &'static str,
    pub task: PivotTask,
    pub batch: Dims,
    pub steps: usize,
    pub size: usize,
    pub base: i64,
    pub trusted: bool,
    /// Whether a bad pivot shows in the second output, and is no error.
    pub reports: bool,
    /// Whether the pivots have a last dim of 1.
    pub columns: bool,
    pub result: Dtype,
}

impl Pivots {
    /// A task on our own pivots, which waits for nothing.
    pub fn new<T: Tensor>(
        name: &'static str,
        task: PivotTask,
        batch: &[usize],
        steps: usize,
        size: usize,
    ) -> Self {
        let (batch, columns, result) = (Dims::from_slice(batch), T::KEEPS_DIMS, T::INDEX);
        Self {
            name,
            task,
            batch,
            steps,
            size,
            base: 0,
            trusted: true,
            reports: false,
            columns,
            result,
        }
    }

    /// The job on pivots that lie there.
    pub fn job(&self, pivots: Option<View>) -> PivotJob {
        let rows = pivots.map_or(Matrices::dense(1, 1, 0), |View { dims, strides, .. }| {
            let at = dims.len() - 1 - usize::from(self.columns);
            let batch = Batch::broadcast(&dims[..at], &strides[..at], &self.batch);
            Matrices { batch, rows: 1, cols: self.steps, row_stride: 0, col_stride: strides[at] }
        });
        PivotJob {
            base: self.base,
            trusted: self.trusted,
            ..PivotJob::new(self.name, self.task, rows, self.size)
        }
    }

    /// The result, and the report if there is one.
    pub fn apply<T: Tensor>(&self, pivots: &T) -> Outcome<T, (T, Option<T>)> {
        let [result, report, ..] = call(self, slots([Some(&*pivots.walkable(&self.batch, 1)?)]))?;
        Ok((filled(result), report))
    }
}

impl Named for Pivots {
    fn name(&self) -> &'static str {
        self.name
    }
}

impl Op for Pivots {
    fn signature<T: Tensor>(&self, _: &Slots<Spec>) -> Slots<Spec> {
        let width = if self.task == PivotTask::Permutation { self.size } else { self.steps };
        let result =
            Spec::new(&[&self.batch, &[width, 1][..1 + usize::from(self.columns)]], self.result);
        slots([Some(result), self.reports.then(|| Spec::new(&[&[1]], T::INDEX))])
    }

    fn differentiates(&self, _: usize) -> bool {
        false
    }
}

/// The numbers `0..n`, on the device of `like`.
pub fn identity<T: Tensor>(like: &T, n: usize, result: Dtype) -> Outcome<T> {
    let op = Pivots::new::<T>("identity_permutation", PivotTask::Permutation, &[], 0, n);
    let [numbers, ..] = call(&Pivots { result, columns: false, ..op }, slots([None, Some(like)]))?;
    Ok(filled(numbers))
}
