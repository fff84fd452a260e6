//! One factorization as every backend takes it, and the method that their kernels share.
//!
//! 1. The matrix is scaled by a power of two, each column by its own for QR, into the [`Range`].
//! 2. Householder reflections take it to triangular, tridiagonal or bidiagonal form. The one that takes
//!    `x` to `β e₁` is `I - g v vᵀ`, with `v = x - β e₁` and `g = -1 / (β v₁)`. It is skipped if the rest
//!    of `x` lies below the floor. The reflections are multiplied out last to first.
//! 3. Shifted QR sweeps, by plane rotations, go down the last block that has no negligible entry
//!    beside the diagonal, until there is none. One is negligible below the floor, or below
//!    [`Task::tolerance`] times the geometric mean of its neighbours, which keeps the small values of a
//!    graded matrix. In an SVD the lower neighbour alone counts if it is the larger: sweeps would stall.
//! 4. The values are sorted, and the vectors get their signs.
//!
//! Factors that are made of reflections and rotations alone are orthonormal at any rank.

use crate::{Element, Operand};

/// Which factorization.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Task {
    Qr,
    Eigh,
    /// Kernels get only square matrices.
    Svd,
}

/// The magnitudes between which squares neither overflow nor vanish, as powers of two.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    /// Where the largest entry is brought.
    pub top: i32,
    /// What counts as nothing beside that.
    pub floor: i32,
}

impl Range {
    /// For arithmetic in F32 or F64.
    pub const fn of(compute: Element) -> Self {
        match compute {
            Element::F64 => Self { top: 300, floor: -320 },
            Element::F16 | Element::BF16 | Element::F32 => Self { top: 30, floor: -40 },
        }
    }
}

/// The sweeps after which the floor rises to `EPSILON` times the largest entry, and those after which
/// an item has failed. About two a value are usual.
pub const fn sweeps(n: usize) -> [usize; 2] {
    [4 * n + 8, 30 * n]
}

/// After this many sweeps that end at one row, an SVD's next has no shift. Several tiny entries on the
/// diagonal can stop a shift, and such a sweep takes them to the end.
pub const STALL: usize = 5;

/// A task with the layout of its matrices. The outputs are dense, in the type of the arithmetic.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Problem {
    pub op: &'static str,
    pub task: Task,
    /// Whether more than the values is wanted.
    pub vectors: bool,
    pub a: Operand,
}

impl Problem {
    /// The number of items.
    pub fn count(&self) -> usize {
        self.a.layout.batch.count()
    }

    /// The rows and the columns of a matrix.
    pub fn dims(&self) -> [usize; 2] {
        [self.a.layout.rows, self.a.layout.cols]
    }

    /// The type of the arithmetic.
    pub fn compute(&self) -> Element {
        self.a.element.compute()
    }

    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.count() * self.a.layout.entries() == 0
    }

    /// The entries of the left factor, the values and the right factor, as far as it has them.
    pub fn output_lens(&self) -> [Option<usize>; 3] {
        let [m, n] = self.dims();
        let (lens, wanted) = ([m, 1, n], self.task.outputs(self.vectors));
        [0, 1, 2].map(|at| wanted[at].then(|| self.count() * m.min(n) * lens[at]))
    }
}

impl Task {
    /// In `EPSILON`s. An SVD's shift is off by a few of those, and cannot part values that lie closer.
    pub const fn tolerance(self) -> u8 {
        if matches!(self, Self::Svd) { 4 } else { 1 }
    }

    /// Whether it has a left factor, values and a right factor.
    pub fn outputs(self, vectors: bool) -> [bool; 3] {
        [vectors, self != Self::Qr, vectors && self != Self::Eigh]
    }
}
