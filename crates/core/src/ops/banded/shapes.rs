//! How the shapes of the matrices' parts and of the right sides fit together.

use std::fmt::Display;

use super::problem::{Part, Profile, Sides};
use crate::{Batch, Dims, Error, Result, View, broadcast, element_count};

/// How the matrices are given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// One part, `(.., m, lower + upper + 1)`.
    #[allow(missing_docs)]
    Bands { lower: usize, upper: usize },
    /// Three diagonals of blocks, `(.., m, p, p)`.
    Blocks,
}

impl Storage {
    /// The parts' names, and so their number.
    pub(super) fn names(self) -> &'static [&'static str] {
        if self == Self::Blocks { &["lower", "diag", "upper"] } else { &["bands"] }
    }

    /// The last dims of any operand, which are no batch.
    pub(super) fn rank(self) -> usize {
        2 + usize::from(self == Self::Blocks)
    }

    /// The diagonals of blocks below and above the main one.
    pub(super) fn widths(self) -> [usize; 2] {
        if let Self::Bands { lower, upper } = self { [lower, upper] } else { [1, 1] }
    }
}

/// Shapes that are known to fit together.
#[derive(Clone, Debug)]
pub(super) struct Shapes {
    pub storage: Storage,
    pub blocks: usize,
    pub size: usize,
    /// The columns of a part, and of `b`.
    pub cols: usize,
    pub sides: usize,
    /// Whether a part leaves out its block outside the matrix.
    pub short: [bool; 3],
    /// The batch dims of the result.
    pub batch: Dims,
    /// Those of the matrices, at the same rank.
    pub own: Dims,
}

impl Shapes {
    /// Checks the parts and `b`, which only a determinant lacks. An error shows every shape.
    pub fn check(
        op: &'static str,
        storage: Storage,
        parts: &[&[usize]],
        b: Option<&[usize]>,
    ) -> Result<Self> {
        let named = || storage.names().iter().copied().zip(parts.iter().copied());
        let all = || named().chain(b.map(|b| ("b", b)));
        let refuse = |argument, expected: &dyn Display| {
            let got: Vec<_> = all().map(|(name, dims)| format!("{name} {dims:?}")).collect();
            Error::argument(op, argument, expected, got.join(", "))
        };
        let (rank, is_blocks) = (storage.rank(), storage == Storage::Blocks);
        let mut batch = Dims::new();
        for (name, dims) in all() {
            let Some(at) = dims.len().checked_sub(rank) else {
                let form = match (name, is_blocks) {
                    ("b", false) => "(.., m, r); a vector is a column, (.., m, 1)",
                    ("b", true) => "(.., m, p, r); a vector is a column, (.., m, p, 1)",
                    (_, false) => "(.., m, lower + upper + 1)",
                    (_, true) => "(.., m, p, p)",
                };
                return Err(refuse(name, &format!("rank {rank} or more, {form}")));
            };
            batch = broadcast(&batch, &dims[..at])
                .ok_or_else(|| refuse(name, &"batch dims that broadcast"))?;
        }

        let own = |dims: &[usize], at: usize| dims[dims.len() - rank + at];
        let diag = parts[parts.len() / 2];
        let (mut blocks, size, cols) =
            (own(diag, 0), if is_blocks { own(diag, 1) } else { 1 }, own(diag, rank - 1));
        let mut short = [false; 3];
        if let Storage::Bands { lower, upper } = storage {
            if cols.checked_sub(lower).and_then(|rest| rest.checked_sub(upper)) != Some(1) {
                let expected = format!("(.., m, {lower} + {upper} + 1), for those widths");
                return Err(refuse("bands", &expected));
            }
        } else {
            blocks = b.filter(|_| blocks == 1).map_or(blocks, |b| own(b, 0));
            for (at, (name, dims)) in named().enumerate() {
                let len = own(dims, 0);
                short[at] = len + 1 == blocks && len != 1;
                if [own(dims, 1), own(dims, 2)] != [size; 2] {
                    return Err(refuse(name, &"square blocks, all of one size"));
                } else if len != blocks && len != 1 && !short[at] {
                    let expected = format!("{blocks} blocks, one fewer, or 1 for a constant");
                    return Err(refuse(name, &expected));
                }
            }
        }
        let rows = &[blocks, size][..rank - 1];
        if b.is_some_and(|b| !b[..b.len() - 1].ends_with(rows)) {
            let rows: Vec<_> = rows.iter().map(usize::to_string).collect();
            return Err(refuse("b", &format!("(.., {}, r)", rows.join(", "))));
        }
        element_count(op, storage.names()[0], &[blocks, size, cols])?;
        if blocks * size > i32::MAX as usize {
            return Err(refuse(storage.names()[0], &format!("at most {} rows", i32::MAX)));
        }
        let sides = b.map_or(1, |b| own(b, rank - 1));
        let shapes = Self { storage, blocks, size, cols, sides, short, own: batch.clone(), batch };
        element_count(op, "result", &shapes.result())?;
        Ok(shapes)
    }

    /// The same rows, in these batch dims, with these columns.
    fn shaped(&self, batch: &[usize], blocks: usize, cols: usize) -> Dims {
        let rows = &[blocks, self.size][..self.storage.rank() - 1];
        [batch, rows, &[cols]].concat().into()
    }

    /// The shape of the solutions.
    pub fn result(&self) -> Dims {
        self.shaped(&self.batch, self.blocks, self.sides)
    }

    /// The shape of a part's gradient in each matrix, or of `blocks` of it.
    pub fn gradient(&self, at: usize, blocks: Option<usize>) -> Dims {
        self.shaped(&self.own, blocks.unwrap_or(self.len(at)), self.cols)
    }

    fn len(&self, at: usize) -> usize {
        self.blocks - usize::from(self.short[at])
    }

    /// The dims along which items share a matrix, and then the columns.
    fn members(&self) -> Dims {
        let shared =
            self.batch.iter().zip(&self.own).map(|(&all, &own)| if own == 1 { all } else { 1 });
        shared.chain([self.sides]).collect()
    }

    /// The sides that one sum of a gradient takes, and the number of such runs. Short runs keep the error
    /// small and a GPU busy, and these take no more memory than the sides.
    pub fn runs(&self) -> [usize; 2] {
        let run = (self.cols * self.storage.names().len()).max(128);
        [run, self.members().iter().product::<usize>().div_ceil(run)]
    }

    pub fn profile(&self, transposed: bool) -> Profile {
        let [lower, upper] = self.storage.widths().map(|own| own.min(self.blocks.max(1) - 1));
        let [lower, upper] = if transposed { [upper, lower] } else { [lower, upper] };
        Profile { blocks: self.blocks, size: self.size, lower, upper }
    }

    /// An operand's batch dims, their strides, and its three other strides.
    fn split<'a>(&self, View { dims, strides, .. }: View<'a>) -> ([&'a [usize]; 2], [usize; 3]) {
        let at = dims.len() - self.storage.rank();
        let stride = |dim: usize| if dims[dim] == 1 { 0 } else { strides[dim] };
        let row = if self.storage == Storage::Blocks { stride(at + 1) } else { 0 };
        ([&dims[..at], &strides[..at]], [stride(at), row, stride(dims.len() - 1)])
    }

    pub fn part(&self, at: usize, view: View, wanted: bool) -> Part {
        let ([dims, steps], strides) = self.split(view);
        let (starts, first) =
            (Batch::broadcast(dims, steps, &self.own), usize::from(at == 0 && self.short[0]));
        Part { starts, strides, first, len: self.len(at), wanted }
    }

    pub fn sides(&self, view: View) -> Sides {
        let ([dims, steps], [block, row, col]) = self.split(view);
        let [all, strides] =
            [(dims, self.sides), (steps, col)].map(|(own, last)| [own, &[last]].concat());
        Sides {
            firsts: Batch::broadcast(dims, steps, &self.own),
            members: Batch::broadcast(&all, &strides, &self.members()),
            strides: [block, row],
        }
    }
}
