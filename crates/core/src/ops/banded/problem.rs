//! One call as every backend takes it, and the method that their kernels share.
//!
//! 1. The matrix, or its transpose, is copied into a workspace laid out by its [`Profile`].
//! 2. Elimination with partial pivoting moves a window down the diagonal. Step `k` swaps two of its rows,
//!    within its columns, and leaves `u`, a row of `U`, above the multipliers `l`. This is LAPACK's `gbtf2`.
//! 3. A solve repeats the steps on each right side, and substitutes from the farthest column inwards.
//! 4. The gradient of `log |det A| = Σ log |u₀|` undoes the steps, last to first and in place. With `G` the
//!    gradient of the rest of the window, that of its first column is `t = -G u / u₀`, that of its first
//!    row `-lᵀ G`, and that of its corner `1 / u₀ - lᵀ t`. What is left in the end is a part of `A⁻ᵀ`.

use crate::{Batch, Element};

/// What to compute. Slots 0 to 2 hold the matrices' parts, or their gradients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    /// From `b` in slot 3 to `x` there, and perhaps each matrix's info in slot 4.
    #[allow(missing_docs)]
    Solve { info: bool },
    /// From `g` in slot 3 and `x` in 4 to `h = A⁻ᵀ g` in 3, and the stored entries of `-h xᵀ`. A side of zeros
    /// gives zeros, and so does a zero of `h`, whatever they meet.
    Backward,
    /// The logarithms in slot 3, and the signs in 4.
    LogDet,
    /// The stored entries of `A⁻ᵀ`, times one number a matrix from slot 3. A zero there gives zeros.
    LogDetGradient,
}

/// Where the matrix that is factored has its entries. No width reaches past the matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// The blocks on the diagonal.
    pub blocks: usize,
    /// The rows of a block.
    pub size: usize,
    /// The diagonals of blocks below the main one.
    pub lower: usize,
    /// Those above it.
    pub upper: usize,
}

impl Profile {
    /// The rows of the matrix.
    #[inline]
    pub fn rows(self) -> usize {
        self.blocks * self.size
    }

    /// The most rows and columns of a window.
    #[inline]
    pub fn window(self) -> [usize; 2] {
        self.ends(0)
    }

    /// The row and the column before which the windows of a block's steps end.
    #[inline]
    pub fn ends(self, block: usize) -> [usize; 2] {
        let end = |width: usize| self.blocks.min(block + width + 1) * self.size;
        [end(self.lower), end(self.lower + self.upper)]
    }

    /// Entry `(i, j)` lies at `i * stride + j`, which gives a place to all that a window ever holds.
    #[inline]
    pub fn stride(self) -> usize {
        (2 * self.lower + self.upper + 1) * self.size - usize::from(self.size == 1)
    }

    /// The threads of a GPU that share a matrix: one a column, up to `most`, unless the window is small.
    pub fn team(self, most: usize) -> usize {
        let [rows, cols] = self.window();
        if rows * cols <= 32 { 1 } else { cols.next_power_of_two().min(most) }
    }

    /// The places of all the entries. It saturates.
    pub fn places(self) -> usize {
        self.rows().saturating_mul(self.stride() + 1)
    }
}

/// One operand of the matrices: `len` blocks of `size × cols`, for the block rows from `first`.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Part {
    /// Where each matrix's part starts.
    pub starts: Batch,
    /// From block to block, from row to row, and from column to column.
    pub strides: [usize; 3],
    pub first: usize,
    pub len: usize,
    /// Whether its gradient is an output.
    pub wanted: bool,
}

/// The right sides of each matrix: its columns, for each item that shares it.
#[derive(Clone, Debug, Default)]
pub struct Sides {
    /// Where each matrix's first side starts.
    pub firsts: Batch,
    /// From there to each of its sides.
    pub members: Batch,
    /// From block to block, and from row to row.
    pub strides: [usize; 2],
}

/// A task with the layout of its operands, which are all in the type of the arithmetic.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Problem {
    pub op: &'static str,
    pub task: Task,
    pub element: Element,
    pub profile: Profile,
    /// Whether the matrix that is factored is the transpose of the one that the parts hold.
    pub transposed: bool,
    /// Column `c` of part `k`, in the block that starts at row `i`, is column `i + k * cols + c - left`.
    pub parts: [Option<Part>; 3],
    pub cols: usize,
    pub left: usize,
    /// The arguments in slots 3 and 4.
    pub inputs: [Option<Sides>; 2],
    /// The output in slot 3, which is row-major.
    pub output: Sides,
    /// The sides that one sum of a gradient takes. Each such run has a gradient of its own.
    pub run: usize,
}

impl Problem {
    /// The number of matrices.
    pub fn count(&self) -> usize {
        self.output.firsts.count()
    }

    /// The right sides of each.
    pub fn sides(&self) -> usize {
        self.output.members.count()
    }

    /// The threads of a GPU that share a side, if `team` share a matrix. Neighbours with sides of one matrix
    /// read its factors together, and need no team.
    pub fn side_team(&self, team: usize) -> usize {
        if self.sides() >= 16 { 1 } else { team }
    }

    /// The entries of one matrix's part.
    pub fn entries(&self, part: &Part) -> usize {
        part.len * self.profile.size * self.cols
    }

    /// The elements that each argument's buffer needs.
    pub fn spans(&self) -> [usize; 5] {
        let Profile { blocks, size, .. } = self.profile;
        let [blocks, rows] =
            if self.task == Task::LogDetGradient { [1, 1] } else { [blocks, size] };
        let of_part = |Part { starts, strides: [block, row, col], len, .. }: &Part| {
            starts.span(&[(*len, *block), (size, *row), (self.cols, *col)])
        };
        let of_sides = |Sides { firsts, members, strides: [block, row] }: &Sides| {
            firsts.span(&[members.dims(), &[(blocks, *block), (rows, *row)]].concat())
        };
        let [a, b, c] = self.parts.each_ref().map(|part| part.as_ref().map_or(0, of_part));
        let [d, e] = self.inputs.each_ref().map(|sides| sides.as_ref().map_or(0, of_sides));
        [a, b, c, d, e]
    }

    /// The entries of each output that it has.
    pub fn output_lens(&self) -> [Option<usize>; 5] {
        let (count, runs) = (self.count(), self.sides().div_ceil(self.run));
        let of_part = |part: &Part| (count * runs).saturating_mul(self.entries(part));
        let [a, b, c] =
            self.parts.each_ref().map(|part| part.as_ref().filter(|own| own.wanted).map(of_part));
        let solutions = Some(count * self.sides() * self.profile.rows());
        let [d, e] = match self.task {
            Task::Solve { info } => [solutions, info.then_some(count)],
            Task::Backward => [solutions, None],
            Task::LogDet => [Some(count); 2],
            Task::LogDetGradient => [None; 2],
        };
        [a, b, c, d, e]
    }

    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.output_lens().into_iter().flatten().all(|len| len == 0)
    }
}
