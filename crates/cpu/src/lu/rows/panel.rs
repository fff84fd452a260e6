//! LU of a panel that is stored by columns, so that the pivot search runs along vectors.
//!
//! Rows never move: each step would wait for the single numbers of a swap to reach the cache. A pivot's
//! row is eliminated with the others, which leaves zeros or NaN that no later search takes, and gets its
//! entries of U back at the end.

use std::ops::Range;

use batchlin_core::Pivoting;
use num_traits::{Float, One, Zero};

use crate::simd::{MAX_LANES, Vector, larger};

/// The rows that a search compares at once, a bit each.
const RUN: usize = u64::BITS as usize;

/// Where the swaps so far would have put the rows. Only the first ones are ever displaced and still
/// waiting, so the entry after theirs takes what is written about all others.
struct Order {
    rows: [usize; MAX_LANES + 1],
    places: [usize; MAX_LANES + 1],
}

impl Order {
    #[inline(always)]
    fn place(&self, row: usize) -> usize {
        std::hint::select_unpredictable(row < MAX_LANES, self.places[row.min(MAX_LANES)], row)
    }

    /// Swaps a waiting row into place `k`, and returns the place that it had.
    #[inline(always)]
    fn swap(&mut self, k: usize, row: usize) -> usize {
        let (place, displaced) = (self.place(row), self.rows[k]);
        self.places[displaced] = place;
        self.rows[place.min(MAX_LANES)] = displaced;
        self.rows[k] = row;
        place
    }

    /// The first row from place `k` on whose magnitude is the largest in `best`. NaN never displaces a
    /// row, nor is displaced.
    #[inline(always)]
    fn search<V: Vector>(&self, column: &[V::Lane], best: V, k: usize) -> usize {
        let (best, own) = (best.largest(), self.rows[k]);
        if best.is_zero() || column[own].is_nan() {
            return own;
        }
        let mut first = (usize::MAX, own);
        // One branch for a run of rows, since no predictor can guess where the pivot is.
        for (index, run) in column.chunks(RUN).enumerate() {
            let mut found = 0;
            for (at, vector) in run.chunks_exact(V::LANES).enumerate() {
                let is_best = V::load(vector).abs().eq(V::splat(best));
                found |= u64::from(V::bits(is_best)) << (at * V::LANES);
            }
            if column.len() <= RUN && found.is_power_of_two() {
                return found.trailing_zeros() as usize;
            }
            while found != 0 {
                let row = RUN * index + found.trailing_zeros() as usize;
                first = first.min((self.place(row), row));
                found &= found - 1;
            }
            if first.0 < RUN * (index + 1) {
                break;
            }
        }
        first.1
    }
}

/// Subtracts from the columns `later` their products with column `k`, in runs of `N` vectors from row
/// `top` on. Returns the row after the last run.
///
/// # Safety
/// Those columns exist, each `pitch` long, and `top` is at most that.
#[inline(always)]
unsafe fn update<V: Vector, const N: usize>(
    (columns, pitch): (*mut V::Lane, usize),
    (k, later): (usize, Range<usize>),
    upper: &[V::Lane; MAX_LANES],
    mut top: usize,
) -> usize {
    while pitch - top >= N * V::LANES {
        let run = |j: usize| columns.wrapping_add(j * pitch + top).cast::<[V; N]>();
        // SAFETY: the run lies within its column.
        unsafe {
            let factors = run(k).read_unaligned();
            for j in later.clone() {
                let mut entries = run(j).read_unaligned();
                for i in 0..N {
                    entries[i] = entries[i].sub_product(factors[i], V::splat(upper[j]));
                }
                run(j).write_unaligned(entries);
            }
        }
        top += N * V::LANES;
    }
    top
}

/// Factors `width` columns, each `pitch` long with its padding of zeros, and returns the pivots. Their
/// swaps are left to the caller.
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
    let mut order = Order { rows: std::array::from_fn(|k| k), places: std::array::from_fn(|k| k) };
    let (mut pivots, mut upper) = ([0; MAX_LANES], [[V::Lane::zero(); MAX_LANES]; MAX_LANES]);
    let (swaps, mut best) = (pivoting != Pivoting::None, V::zero());
    for vector in columns[..pitch].chunks_exact(V::LANES) {
        best = larger(V::load(vector).abs(), best);
    }
    let mut next_row = if swaps { order.search(&columns[..pitch], best, 0) } else { 0 };
    for (k, upper) in upper[..width].iter_mut().enumerate() {
        let row = next_row;
        pivots[k] = order.swap(k, row);
        let (own, later) = columns[k * pitch..].split_at_mut(pitch);
        upper[k] = own[row];
        // Below a zero pivot there is nothing to eliminate, so the column stays as it is.
        if own[row].is_zero() {
            own[row] = One::one();
        }
        let (divisor, own) = (V::splat(own[row]), own.chunks_exact_mut(V::LANES));
        let Some(next) = later.get_mut(..pitch) else {
            for own in own {
                (V::load(own) / divisor).store(own);
            }
            break;
        };

        // The next column comes first, so that its search overlaps the others' updates.
        (upper[k + 1], best) = (next[row], V::zero());
        for (own, next) in own.zip(next.chunks_exact_mut(V::LANES)) {
            let factors = V::load(own) / divisor;
            let entries = V::load(next).sub_product(factors, V::splat(upper[k + 1]));
            factors.store(own);
            entries.store(next);
            best = larger(entries.abs(), best);
        }
        next_row = if swaps { order.search(next, best, k + 1) } else { k + 1 };

        let all = (columns.as_mut_ptr(), pitch);
        // SAFETY: columns are below `width`, and `row` has indexed one.
        unsafe {
            for j in k + 2..width {
                upper[j] = *all.0.add(j * pitch + row);
            }
            let top = update::<V, 4>(all, (k, k + 2..width), upper, 0);
            let top = update::<V, 2>(all, (k, k + 2..width), upper, top);
            update::<V, 1>(all, (k, k + 2..width), upper, top);
        }
    }
    for (j, column) in columns.chunks_exact_mut(pitch).enumerate() {
        for k in 0..=j {
            column[order.rows[k]] = upper[k][j];
        }
    }
    pivots
}
