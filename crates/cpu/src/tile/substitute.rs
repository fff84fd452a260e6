//! The one microkernel: a block of [`HEIGHT`] rows by one vector, summed in registers.

use std::ops::Range;

use super::ahead::Ahead;
use crate::simd::Vector;

/// Enough independent sums to keep two multiply-add units busy.
pub(crate) const HEIGHT: usize = 8;

/// A matrix behind a pointer.
#[derive(Clone, Copy)]
pub(crate) struct Strided<T> {
    pub start: *mut T,
    pub down: isize,
    pub across: isize,
}

// SAFETY: it only hands out raw pointers; whoever uses one answers for other threads.
unsafe impl<T: Sync> Sync for Strided<T> {}

impl<T> Strided<T> {
    pub fn rows(start: *mut T, pitch: usize) -> Self {
        Self { start, down: pitch as isize, across: 1 }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { down: self.across, across: self.down, ..self }
    }

    /// The part whose first entry is (`i`, `j`).
    #[inline(always)]
    pub fn from(self, i: usize, j: usize) -> Self {
        Self {
            start: self.start.wrapping_offset(i as isize * self.down + j as isize * self.across),
            ..self
        }
    }
}

/// What becomes of row `i` of `x`.
#[derive(Clone, Copy)]
pub(crate) enum Finish {
    /// `x[i] - Σ t[i][k] x[k]` over `k < depth`, which the rows lie beyond.
    Subtract { depth: usize },
    /// The same over `k < i`, divided by the diagonal: forward substitution.
    Solve { unit: bool },
    /// `Σ t[i][k] x[k]` over `k ≤ i`.
    Multiply { unit: bool },
}

/// Works on `rows` of `x`, which has `cols` contiguous columns.
///
/// # Safety
/// `x` is valid for its rows up to `rows.end`, and `t` for the entries that `finish` names, none of
/// which is among those written.
pub(crate) unsafe fn sweep<V: Vector>(
    t: Strided<V::Lane>,
    x: Strided<V::Lane>,
    rows: Range<usize>,
    cols: usize,
    finish: Finish,
    ahead: &mut Ahead,
) {
    V::vectorize(
        #[inline(always)]
        move || {
            let blocks = rows.len().div_ceil(HEIGHT);
            for count in 0..blocks {
                // A product reads the earlier rows before they change.
                let index = if matches!(finish, Finish::Multiply { .. }) {
                    blocks - 1 - count
                } else {
                    count
                };
                let top = rows.start + index * HEIGHT;
                let height = HEIGHT.min(rows.end - top);
                let whole = if height == HEIGHT { cols / V::LANES * V::LANES } else { 0 };
                // SAFETY: the blocks tile the rows and columns that the caller vouches for.
                unsafe {
                    for left in (0..whole).step_by(V::LANES) {
                        ahead.fetch();
                        block::<V>(t, x.from(0, left), top, HEIGHT, V::LANES, finish);
                    }
                    for left in (whole..cols).step_by(V::LANES) {
                        ahead.fetch();
                        block::<V>(
                            t,
                            x.from(0, left),
                            top,
                            height,
                            V::LANES.min(cols - left),
                            finish,
                        );
                    }
                }
            }
        },
    )
}

/// # Safety
/// As for [`sweep`], with `height` rows from `top`, and `width` columns.
#[inline(always)]
unsafe fn block<V: Vector>(
    t: Strided<V::Lane>,
    x: Strided<V::Lane>,
    top: usize,
    height: usize,
    width: usize,
    finish: Finish,
) {
    // SAFETY: rows beyond `height` repeat the last one and are not stored; columns are masked.
    unsafe {
        macro_rules! load {
            ($i:expr) => {{
                let from = x.from($i, 0).start;
                if width == V::LANES {
                    from.cast::<V>().read_unaligned()
                } else {
                    V::read_partial(from, width)
                }
            }};
        }
        macro_rules! entry {
            ($r:expr, $k:expr) => {
                V::splat(*t.from(top + $r.min(height - 1), $k).start)
            };
        }

        let mut sums = [V::zero(); HEIGHT];
        if !matches!(finish, Finish::Multiply { .. }) {
            for r in 0..HEIGHT {
                sums[r] = load!(top + r.min(height - 1));
            }
        }
        for k in 0..if let Finish::Subtract { depth } = finish { depth } else { top } {
            let row = load!(k);
            for r in 0..HEIGHT {
                sums[r] = sums[r].sub_product(entry!(r, k), row);
            }
        }

        // The compiler keeps the sums in registers only if these triangular loops are spelled out.
        macro_rules! each_row {
            (|$k:ident| $body:block) => {
                each_row!(|$k| $body, 0 1 2 3 4 5 6 7)
            };
            (|$k:ident| $body:block, $($row:literal)*) => {{$(
                let $k: usize = $row;
                if $k < height $body
            )*}};
        }
        match finish {
            Finish::Subtract { .. } => {}
            Finish::Solve { unit } => each_row!(|k| {
                if !unit {
                    sums[k] = sums[k] / entry!(k, top + k);
                }
                for r in k + 1..HEIGHT {
                    sums[r] = sums[r].sub_product(entry!(r, top + k), sums[k]);
                }
            }),
            Finish::Multiply { unit } => each_row!(|k| {
                let row = load!(top + k);
                for r in k + 1..HEIGHT {
                    sums[r] = sums[r].sub_product(entry!(r, top + k), row);
                }
                sums[k] =
                    if unit { row - sums[k] } else { entry!(k, top + k).mul_add(row, -sums[k]) };
            }),
        }
        each_row!(|r| {
            let to = x.from(top + r, 0).start;
            if width == V::LANES {
                to.cast::<V>().write_unaligned(sums[r])
            } else {
                sums[r].write_partial(to, width)
            }
        });
    }
}
