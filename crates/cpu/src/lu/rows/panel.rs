//! LU of a panel that is stored by columns, so that the pivot search runs along vectors.

use batchlin_core::Pivoting;
use num_traits::{Float, One, Zero};

use crate::simd::{MAX_LANES, Vector};

/// The mask of the rows from `first` on, in the vector that starts at row `top`.
#[inline(always)]
fn from_row<V: Vector>(first: usize, top: usize) -> V::Mask {
    V::iota().ge(V::of(f64::from(first as i32 - top as i32)))
}

/// The first row from `k` on with the largest magnitude. NaN never displaces a row, nor is displaced.
#[inline(always)]
fn search<V: Vector>(column: &[V::Lane], k: usize) -> usize {
    if column[k].is_nan() {
        return k;
    }
    let top = k / V::LANES * V::LANES;
    let column = &column[top..];
    let head = V::select(from_row::<V>(k, top), V::load(column).abs(), V::of(-1.0));
    let mut best = V::select(head.gt(V::zero()), head, V::zero());
    for vector in column[V::LANES..].chunks_exact(V::LANES) {
        let candidate = V::load(vector).abs();
        best = V::select(candidate.gt(best), candidate, best);
    }
    let best = V::splat(best.largest());

    // One branch for 64 rows, since no predictor can guess where the pivot is.
    for (index, run) in column.chunks(64).enumerate() {
        let mut found = 0;
        for (at, vector) in run.chunks_exact(V::LANES).enumerate() {
            found |= u64::from(V::bits(V::load(vector).abs().eq(best))) << (at * V::LANES);
        }
        found &= u64::MAX << if index == 0 { k - top } else { 0 };
        if found != 0 {
            // Only zeros can tie with the padding, and then the diagonal serves.
            let row = top + 64 * index + found.trailing_zeros() as usize;
            return if best.lanes()[0].is_zero() { k } else { row };
        }
    }
    k
}

/// Factors `width` columns, each `pitch` long with its padding of zeros, and returns the pivots.
#[inline(always)]
pub(super) fn factor<V: Vector>(
    columns: &mut [V::Lane],
    pitch: usize,
    width: usize,
    pivoting: Pivoting,
) -> [usize; MAX_LANES] {
    assert!(
        columns.len() == width * pitch
            && width <= pitch.min(MAX_LANES)
            && pitch.is_multiple_of(V::LANES)
    );
    let (mut pivots, mut upper) = ([0; MAX_LANES], [V::Lane::zero(); MAX_LANES]);
    for k in 0..width {
        let pivot = if pivoting == Pivoting::None {
            k
        } else {
            search::<V>(&columns[k * pitch..][..pitch], k)
        };
        pivots[k] = pivot;
        assert!(pivot < pitch);
        let start = columns.as_mut_ptr();
        // SAFETY: rows are below `pitch`, vectors start at multiples of their length, and columns
        // are below `width`.
        unsafe {
            for j in 0..width {
                let column = start.add(j * pitch);
                upper[j] = column.add(pivot).replace(*column.add(k));
                *column.add(k) = upper[j];
            }
            // Below a zero pivot there is nothing to eliminate, so the column stays as it is.
            let divisor = V::splat(if upper[k].is_zero() { One::one() } else { upper[k] });
            let first = (k + 1) / V::LANES * V::LANES;
            macro_rules! eliminate {
                ($top:expr, |$new:ident, $old:ident| $kept:expr) => {
                    let at = |j: usize| start.add(j * pitch + $top).cast::<V>();
                    let $old = at(k).read_unaligned();
                    let $new = $old / divisor;
                    at(k).write_unaligned($kept);
                    let factors = $new;
                    for j in k + 1..width {
                        let $old = at(j).read_unaligned();
                        let $new = $old.sub_product(factors, V::splat(upper[j]));
                        at(j).write_unaligned($kept);
                    }
                };
            }
            if first < pitch {
                // The finished rows in the first vector stay as they are.
                let below = from_row::<V>(k + 1, first);
                eliminate!(first, |new, old| V::select(below, new, old).whole());
            }
            for top in (first + V::LANES..pitch).step_by(V::LANES) {
                eliminate!(top, |new, old| new);
            }
        }
    }
    pivots
}
