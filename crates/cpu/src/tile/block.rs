//! Rectangles of a caller's matrix, with any strides and type, as rows in the type of the arithmetic.

use batchlin_core::Matrices;

use super::substitute::Strided;
use super::transpose::transpose;
use crate::simd::{Float, Vector};
use crate::storage::Input;

/// A rectangle of one matrix, none of whose sides is 0.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    input: Input<'a>,
    start: usize,
    pub dims: [usize; 2],
    pub strides: [usize; 2],
}

impl<'a> Block<'a> {
    /// `dims` entries from (`top`, `left`) of the matrix that begins at `start`.
    #[inline(always)]
    pub fn new(
        input: Input<'a>,
        (layout, start): (&Matrices, usize),
        [top, left]: [usize; 2],
        dims: [usize; 2],
    ) -> Self {
        let strides = [layout.row_stride, layout.col_stride];
        Self { input, start: start + top * strides[0] + left * strides[1], dims, strides }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        let (Self { dims: [rows, cols], strides: [down, across], .. }, own) = (self, self);
        Self { dims: [cols, rows], strides: [across, down], ..own }
    }

    /// The elements from its first entry to its last.
    #[inline(always)]
    pub fn span(&self) -> usize {
        (self.dims[0] - 1) * self.strides[0] + (self.dims[1] - 1) * self.strides[1] + 1
    }

    /// Where it lies, if it needs no conversion. It must only be read.
    #[inline(always)]
    pub fn in_place<T: Float>(&self) -> Option<Strided<T>> {
        let start = self.input.native::<T>()?[self.start..][..self.span()].as_ptr().cast_mut();
        Some(Strided { start, down: self.strides[0] as isize, across: self.strides[1] as isize })
    }

    /// The same, if its rows are contiguous too.
    #[inline(always)]
    pub fn rows_in_place<T: Float>(&self) -> Option<Strided<T>> {
        self.in_place().filter(|_| self.dims[1] == 1 || self.strides[1] == 1)
    }

    /// Copies it to rows that start `pitch` apart.
    #[inline(always)]
    pub fn load<V: Vector>(&self, to: &mut [V::Lane], pitch: usize) -> Strided<V::Lane> {
        let [rows, cols] = self.dims;
        let to = Strided::rows(to[..(rows - 1) * pitch + cols].as_mut_ptr(), pitch);
        // SAFETY: the slice holds the rows.
        unsafe { self.copy::<V>(to) };
        to
    }

    /// # Safety
    /// `to` has contiguous rows, which have been initialized and are valid for writing it.
    unsafe fn copy<V: Vector>(&self, to: Strided<V::Lane>) {
        /// Fewer entries than this are moved one by one faster than as a square of lanes.
        const WORTH_A_SQUARE: usize = 40;
        let ([rows, cols], [down, across]) = (self.dims, self.strides);
        V::vectorize(
            #[inline(always)]
            // SAFETY: `in_place` and `read` check the input's bounds, and the caller vouches for `to`.
            move || unsafe {
                match self.in_place::<V::Lane>() {
                    Some(from) if across == 1 => copy_rows::<V>(from, to, self.dims),
                    Some(from) if down == 1 && rows * cols >= WORTH_A_SQUARE => transpose::<V>(
                        (from.start, across),
                        (to.start, to.down as usize),
                        cols,
                        rows,
                    ),
                    Some(from) => {
                        for i in 0..rows {
                            (0..cols).for_each(|j| *to.from(i, j).start = *from.from(i, j).start);
                        }
                    }
                    None => {
                        for i in 0..rows {
                            let row = std::slice::from_raw_parts_mut(to.from(i, 0).start, cols);
                            self.input.read::<V>((self.start + i * down, across), row, 1);
                        }
                    }
                }
            },
        )
    }
}

/// Copies `rows × cols` entries, a vector at a time.
///
/// # Safety
/// Both have contiguous rows, are valid for them, and do not overlap.
#[inline(always)]
pub(crate) unsafe fn copy_rows<V: Vector>(
    from: Strided<V::Lane>,
    to: Strided<V::Lane>,
    [rows, cols]: [usize; 2],
) {
    for i in 0..rows {
        let (from, to) = (from.from(i, 0).start, to.from(i, 0).start);
        // SAFETY: the caller vouches for both.
        unsafe {
            if cols < V::LANES {
                V::read_partial(from, cols).write_partial(to, cols);
                continue;
            }
            // The last vector overlaps its neighbour, since masked stores are slow.
            for j in (0..cols).step_by(V::LANES).map(|j| j.min(cols - V::LANES)) {
                to.add(j).cast::<V>().write_unaligned(from.add(j).cast::<V>().read_unaligned());
            }
        }
    }
}
