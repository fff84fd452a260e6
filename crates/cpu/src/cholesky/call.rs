//! A problem with its buffers.

use batchlin_core::ops::cholesky::Problem;
use batchlin_core::{Result, require_len};

use crate::storage::{Indices, Input, Output};

/// The buffers are those that the problem names.
pub(crate) struct Call<'a> {
    pub problem: &'a Problem,
    pub a: Input<'a>,
    pub b: Option<Input<'a>>,
    pub grad: Option<Input<'a>>,
    pub results: [Option<Output<'a>>; 2],
    pub info: Option<Indices<'a, u32>>,
}

impl Call<'_> {
    /// Checks the lengths of the buffers that can come from a user.
    pub(super) fn check(&self) -> Result<()> {
        let (Problem { op, a, .. }, [result, _, info]) = (self.problem, self.problem.output_lens());
        require_len(op, "a", self.a.element_and_len().1, a.layout.span())?;
        let lens =
            [self.results[0].map(|own| own.element_and_len().1), self.info.map(|own| own.0.len())];
        require_len(op, "l", lens[0].unwrap_or(0), result.unwrap_or(0))?;
        require_len(op, "info", lens[1].unwrap_or(0), info.unwrap_or(0))
    }

    /// # Safety
    /// No other thread has this item.
    #[inline(always)]
    pub(super) unsafe fn set_info(&self, item: usize, value: usize) {
        if let Some(Indices(info)) = self.info {
            // SAFETY: `at` checks the bounds, and the caller vouches for the item.
            unsafe { info.at(item, 1).write(value as u32) };
        }
    }
}
