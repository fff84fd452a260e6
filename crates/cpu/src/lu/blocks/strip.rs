//! Some columns of a matrix in a thread's scratch, with each row padded to whole vectors.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use crate::memory::prefetch;
use crate::simd::{Float, Vector};
use crate::tile::Tile;
use crate::tile::ahead::Ahead;
use crate::tile::product::add_product;
use crate::tile::substitute::{Finish, Strided, sweep};

/// How many rows ahead a copy fetches. The hardware does not follow such long strides.
const AHEAD: usize = 12;

pub(super) struct Strip<'a, V: Vector> {
    data: &'a mut [V::Lane],
    rows: usize,
    cols: usize,
    pitch: usize,
}

impl<'a, V: Vector> Strip<'a, V> {
    pub fn new(scratch: &'a mut [V::Lane], rows: usize, cols: usize) -> Self {
        let pitch = cols.next_multiple_of(V::LANES);
        Self { data: &mut scratch[..rows * pitch], rows, cols, pitch }
    }

    /// The rows from `top` on, with their padding.
    #[inline(always)]
    pub fn below(&mut self, top: usize) -> Tile<'_, V::Single> {
        Tile::new(cast_slice_mut(&mut self.data[top * self.pitch..]), self.rows - top, self.pitch)
    }

    /// Has `fill` write each row.
    pub fn fill_rows(&mut self, fill: impl Fn(usize, &mut [V::Lane])) {
        for (i, row) in self.data.chunks_exact_mut(self.pitch).enumerate() {
            row[self.cols..].fill(Float::of(0.0));
            fill(i, &mut row[..self.cols]);
        }
    }

    /// # Safety
    /// `from` is valid for the strip's shape, and its rows are contiguous.
    pub unsafe fn read(&mut self, from: Strided<V::Lane>) {
        let (whole, left) = (self.cols / V::LANES, self.cols % V::LANES);
        V::vectorize(
            #[inline(always)]
            || {
                for (i, row) in self.data.chunks_exact_mut(self.pitch).enumerate() {
                    prefetch(from.from(i + AHEAD, 0).start, self.cols + 1);
                    let (from, to) =
                        (from.from(i, 0).start.cast::<V>(), row.as_mut_ptr().cast::<V>());
                    // SAFETY: the caller vouches for the row, and ours has room for its padding.
                    unsafe {
                        copy(from, to, whole);
                        if left > 0 {
                            to.add(whole)
                                .write_unaligned(V::read_partial(from.add(whole).cast(), left));
                        }
                    }
                }
            },
        )
    }

    /// # Safety
    /// As for [`read`](Self::read), and no other thread accesses those rows.
    pub unsafe fn write(&self, to: Strided<V::Lane>, rows: Range<usize>) {
        let (whole, left) = (self.cols / V::LANES, self.cols % V::LANES);
        V::vectorize(
            #[inline(always)]
            || {
                for i in rows {
                    prefetch(to.from(i + AHEAD, 0).start, self.cols + 1);
                    let from = self.data[i * self.pitch..][..self.pitch].as_ptr().cast::<V>();
                    let to = to.from(i, 0).start.cast::<V>();
                    // SAFETY: the caller vouches for the row.
                    unsafe {
                        copy(from, to, whole);
                        if left > 0 {
                            from.add(whole)
                                .read_unaligned()
                                .write_partial(to.add(whole).cast(), left);
                        }
                    }
                }
            },
        )
    }

    /// Swaps each row that `pivots` names with its partner, in order.
    pub fn swap_rows(&mut self, pivots: impl Iterator<Item = (usize, usize)>) {
        V::vectorize(
            #[inline(always)]
            || {
                let rows = &mut self.below(0);
                for (k, pivot) in pivots {
                    crate::lu::rows::swap(rows, k, pivot);
                }
            },
        )
    }

    /// Solves with the lower triangle `t`, `depth` rows at a time. The rows above `top` are zero.
    ///
    /// # Safety
    /// `t` is valid for as many rows and columns as the strip has rows.
    pub unsafe fn substitute(
        &mut self,
        t: Strided<V::Lane>,
        top: usize,
        depth: usize,
        finish: Finish,
    ) {
        for start in (top..self.rows).step_by(depth) {
            let end = self.rows.min(start + depth);
            // SAFETY: the caller vouches for `t`.
            unsafe {
                self.finish(t, start..end, finish);
                self.update(end..self.rows, -1.0, t, start..end);
            }
        }
    }

    /// Solves with, or multiplies by, the diagonal block `step` of the lower triangle `t`.
    ///
    /// # Safety
    /// `t` is valid for that block.
    pub unsafe fn finish(&mut self, t: Strided<V::Lane>, step: Range<usize>, finish: Finish) {
        assert!(step.end <= self.rows);
        let x1 = Strided::rows(self.data.as_mut_ptr(), self.pitch).from(step.start, 0);
        // SAFETY: the caller vouches for `t`, and the rows lie in the strip.
        unsafe {
            sweep::<V>(
                t.from(step.start, step.start),
                x1,
                0..step.len(),
                self.pitch,
                finish,
                &mut Ahead::nothing(),
            )
        }
    }

    /// `x[rows] += sign t[rows, step] x[step]`, for `rows` below `step`.
    ///
    /// # Safety
    /// `t` is valid for that block.
    pub unsafe fn update(
        &mut self,
        rows: Range<usize>,
        sign: f64,
        t: Strided<V::Lane>,
        step: Range<usize>,
    ) {
        assert!(step.end <= rows.start && rows.end <= self.rows);
        let x = Strided::rows(self.data.as_mut_ptr(), self.pitch);
        let (x1, x2, t21) =
            (x.from(step.start, 0), x.from(rows.start, 0), t.from(rows.start, step.start));
        // SAFETY: the caller vouches for `t`, and the two sets of rows lie apart in the strip.
        unsafe { add_product::<V>(x2, sign, t21, x1, [rows.len(), step.len(), self.pitch]) }
    }
}

/// Copies a few vectors, which a call of `memcpy` would take longer over.
///
/// # Safety
/// Both are valid for `len` vectors.
#[inline(always)]
unsafe fn copy<V: Vector>(from: *const V, to: *mut V, len: usize) {
    for at in 0..len {
        // SAFETY: the caller vouches for both.
        unsafe { to.add(at).write_unaligned(from.add(at).read_unaligned()) };
    }
}
