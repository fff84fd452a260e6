//! The one error type.

use std::fmt::Display;
use std::ops::Range;
use std::panic::Location;

/// A result whose error is [`Error`].
///
/// ```
/// let too_many = batchlin::LuProblem::new(usize::MAX, 3, 3);
/// let len: batchlin::Result<usize> = batchlin::cpu::lu_workspace_len::<f32>(&too_many);
/// assert!(len.is_err());
/// ```
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call was refused or failed.
///
/// A singular or non-finite item is not an error: it shows in `info` and in that item's results.
///
/// ```
/// let problem = batchlin::PermutationProblem::new(1, 2, 3);
/// let result = batchlin::cpu::pivots_to_permutation(&problem, &[7, 1], &mut [0; 3]);
/// assert!(matches!(result, Err(batchlin::Error::Pivot { value: 7, step: 0, .. })));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument has the wrong rank, shape, dtype, device, stride or length.
    #[error("{op}: {argument}: expected {expected}, got {got}")]
    #[non_exhaustive]
    Argument {
        /// The operation that was called.
        op: &'static str,
        /// The argument at fault.
        argument: &'static str,
        /// What would have been valid.
        expected: String,
        /// What came.
        got: String,
    },

    /// A pivot names a row that does not exist.
    #[error(
        "{op}: pivots: expected values in {valid:?}, got {value} at step {step} of item {item}"
    )]
    #[non_exhaustive]
    Pivot {
        /// The operation that was called.
        op: &'static str,
        /// The item, counted through the batch in row-major order.
        item: usize,
        /// The pivot's place within the item.
        step: usize,
        /// The pivot.
        value: i64,
        /// The valid pivots.
        valid: Range<i64>,
    },

    /// A check found a singular matrix.
    #[error("{op}: the matrix at batch index {item:?} is singular: pivot {info} (1-based) is zero")]
    #[non_exhaustive]
    Singular {
        /// The operation that was called.
        op: &'static str,
        /// The matrix's index in the batch dims.
        item: Vec<usize>,
        /// The 1-based index of its first zero pivot.
        info: u32,
    },

    /// A check found that a factorization without pivoting broke down. The matrix may be regular.
    #[error(
        "{op}: the matrix at batch index {item:?} needs pivoting: pivot {info} (1-based) is zero \
         without it"
    )]
    #[non_exhaustive]
    NeedsPivoting {
        /// The operation that was called.
        op: &'static str,
        /// The matrix's index in the batch dims.
        item: Vec<usize>,
        /// The 1-based index of its first zero pivot.
        info: u32,
    },

    /// A check found a matrix that is not positive definite, or a given factor of none.
    #[error(
        "{op}: the matrix at batch index {item:?} is not positive definite: pivot {info} (1-based) \
         is not positive and finite"
    )]
    #[non_exhaustive]
    NotPositiveDefinite {
        /// The operation that was called.
        op: &'static str,
        /// The matrix's index in the batch dims.
        item: Vec<usize>,
        /// The 1-based index of its first such pivot.
        info: u32,
    },

    /// The host or the device could not provide memory for a result or a workspace.
    #[error("{op}: cannot allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The operation that was called.
        op: &'static str,
        /// The size of the request.
        bytes: usize,
    },

    /// A GPU driver or compiler call failed, or its library is missing.
    #[error("{call} failed with {status} at {location}: {detail}")]
    #[non_exhaustive]
    Device {
        /// The driver or compiler function.
        call: &'static str,
        /// The name of the status that it returned.
        status: String,
        /// Where batchlin called it.
        location: &'static Location<'static>,
        /// An explanation, a compiler log, or what to install.
        detail: String,
    },
}

#[doc(hidden)]
impl Error {
    #[cold]
    pub fn argument(
        op: &'static str,
        argument: &'static str,
        expected: impl Display,
        got: impl Display,
    ) -> Self {
        let (expected, got) = (expected.to_string(), got.to_string());
        Self::Argument { op, argument, expected, got }
    }

    #[cold]
    pub fn pivot(
        op: &'static str,
        item: usize,
        step: usize,
        value: i64,
        valid: Range<i64>,
    ) -> Self {
        Self::Pivot { op, item, step, value, valid }
    }

    #[cold]
    pub fn zero_pivot(op: &'static str, item: Vec<usize>, info: u32, pivoted: bool) -> Self {
        if pivoted {
            Self::Singular { op, item, info }
        } else {
            Self::NeedsPivoting { op, item, info }
        }
    }

    #[cold]
    pub fn out_of_memory(op: &'static str, bytes: usize) -> Self {
        Self::OutOfMemory { op, bytes }
    }

    #[cold]
    #[track_caller]
    pub fn device(call: &'static str, status: impl Display, detail: impl Display) -> Self {
        let (status, detail) = (status.to_string(), detail.to_string());
        Self::Device { call, status, location: Location::caller(), detail }
    }
}
