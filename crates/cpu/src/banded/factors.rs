//! The elimination of a matrix a lane, and what follows from its factors.

use batchlin_core::ops::banded::Profile;
use num_traits::AsPrimitive;

use crate::simd::{Float, Vector};
use crate::tile::scaled::Product;

/// The matrices in their [`Profile`]'s places, which become their factors.
pub(super) struct Factors<'a, V> {
    pub profile: Profile,
    pub entries: &'a mut [V],
    /// How far below each row its pivot was.
    pub pivots: &'a mut [V],
    /// 0, or NaN for a matrix that is not finite.
    pub poison: V,
    /// The same, and NaN for a singular one too.
    pub flaw: V,
}

/// Runs the body for each step `k`, first to last or in reverse, with the rows and columns of its window.
macro_rules! steps {
    ($profile:expr, $($order:ident)?, |$k:ident, $rows:pat_param, $cols:pat_param| $body:block) => {
        for block in (0..$profile.blocks)$(.$order())? {
            let [bottom, right] = $profile.ends(block);
            for $k in (block * $profile.size..(block + 1) * $profile.size)$(.$order())? {
                let ($rows, $cols) = (bottom - $k, right - $k);
                $body
            }
        }
    };
}

/// Evaluates the body with the profile's widths as constants if they are the commonest, whose loops
/// are too short to be loops.
macro_rules! specialized {
    ($given:expr, |$profile:ident| $body:expr) => {
        match $given {
            Profile { blocks, size: 1, lower: 2, upper: 2 } => {
                let $profile = Profile { blocks, size: 1, lower: 2, upper: 2 };
                $body
            }
            $profile => $body,
        }
    };
}

/// Swaps the first `len` entries of a window's first row with those of the row that each lane names.
#[inline(always)]
fn swap<V: Vector>(window: &mut [V], stride: usize, [rows, len]: [usize; 2], pivot: V) {
    for i in 1..rows {
        let chosen = pivot.eq(V::splat(Float::of_index(i)));
        if V::any(chosen) {
            let (top, other) = window.split_at_mut(i * stride);
            for (top, other) in top[..len].iter_mut().zip(&mut other[..len]) {
                (*top, *other) = (
                    V::select(chosen, *other, *top).whole(),
                    V::select(chosen, *top, *other).whole(),
                );
            }
        }
    }
}

/// `row -= factor × other`.
#[inline(always)]
fn subtract<V: Vector>(row: &mut [V], factor: V, other: &[V]) {
    for (entry, &other) in row[..other.len()].iter_mut().zip(other) {
        *entry = entry.sub_product(factor, other);
    }
}

impl<V: Vector> Factors<'_, V> {
    pub fn eliminate(&mut self) {
        V::vectorize(
            #[inline(always)]
            || specialized!(self.profile, |profile| self.eliminate_as(profile)),
        )
    }

    #[inline(always)]
    fn eliminate_as(&mut self, profile: Profile) {
        let (stride, zero, mut poison) = (profile.stride(), V::zero(), self.poison);
        // No row of `U` has more than zeros from this column on.
        let mut reach = 0;
        // The row that this block ends before. Only a pivot from there on widens `U`.
        let (mut end, mut singular) = (0, zero.gt(zero));
        steps!(profile,, |k, rows, cols| {
            let window = &mut self.entries[k * (stride + 1)..];
            let (mut largest, mut pivot) = (window[0].abs(), zero);
            for i in 1..rows {
                let own = window[i * stride].abs();
                let wins = own.gt(largest);
                largest = V::select(wins, own, largest);
                pivot = V::select(wins, V::splat(Float::of_index(i)), pivot);
            }
            self.pivots[k] = pivot;
            end += if k == end { profile.size } else { 0 };
            if V::any(pivot.ge(V::splat(Float::of_index(end - k)))) {
                reach = k + cols;
            }
            let len = cols.min(reach.max(end + profile.upper * profile.size) - k);
            if V::any(pivot.gt(zero)) {
                swap(window, stride, [rows, len], pivot);
            }
            (singular, poison) = (V::or(singular, largest.eq(zero)), largest.mul_add(zero, poison));
            let divisor = V::select(largest.eq(zero), V::of(1.0), window[0]);
            for i in 1..rows {
                let (top, row) = window.split_at_mut(i * stride);
                row[0] = row[0] / divisor;
                let multiplier = row[0];
                subtract(&mut row[1..], multiplier, &top[1..len]);
            }
        });
        (self.poison, self.flaw) = (poison, V::select(singular, V::of(f64::NAN), poison));
    }

    /// A lane's pivots, each negated if its step swapped.
    fn diagonal(&self, lane: usize) -> impl Iterator<Item = f64> {
        let diagonal = self.entries.iter().step_by(self.profile.stride() + 1);
        diagonal.zip(self.pivots.iter()).map(move |(entry, pivot)| {
            let (entry, pivot): (f64, f64) = (entry.lanes()[lane].as_(), pivot.lanes()[lane].as_());
            f64::from_bits(entry.to_bits() ^ u64::from(pivot != 0.0) << 63)
        })
    }

    pub fn info(&self, lane: usize) -> u32 {
        let is_regular = self.flaw.lanes()[lane].as_() == 0.0;
        let first = if is_regular { None } else { self.diagonal(lane).position(|own| own == 0.0) };
        first.map_or(0, |at| at as u32 + 1)
    }

    /// The logarithm of the determinant's magnitude, and its sign.
    pub fn log_det(&self, lane: usize) -> [V::Lane; 2] {
        let product = self.diagonal(lane).fold(Product::ONE, Product::and);
        let sign = if product.mantissa == 0.0 { 0.0 } else { product.mantissa.signum() };
        [product.log(), sign].map(|own| Float::of(own + self.poison.lanes()[lane].as_()))
    }

    /// Solves for a side in each lane of `W`, which has as many lanes, or for all of which there is one
    /// matrix. With `quiet`, a side of zeros stays so.
    pub fn solve<W: Vector<Lane = V::Lane>>(&self, side: &mut [W], quiet: bool) {
        W::vectorize(
            #[inline(always)]
            || specialized!(self.profile, |profile| self.solve_as(profile, side, quiet)),
        )
    }

    #[inline(always)]
    fn spread<W: Vector<Lane = V::Lane>>(own: V) -> W {
        if V::LANES == 1 { W::splat(own.lanes()[0]) } else { W::load(own.lanes()) }
    }

    #[inline(always)]
    fn solve_as<W: Vector<Lane = V::Lane>>(&self, profile: Profile, side: &mut [W], quiet: bool) {
        let (stride, zero, flaw) = (profile.stride(), W::zero(), Self::spread::<W>(self.flaw));
        let (is_flawed, mut verdict) = (W::not(flaw.eq(zero)), flaw);
        if quiet && W::any(is_flawed) {
            verdict = zero;
            for entry in side.iter() {
                verdict = W::select(entry.eq(zero), verdict, flaw);
            }
        }
        steps!(profile,, |k, rows, _| {
            let (window, own) = (&self.entries[k * (stride + 1)..], &mut side[k..][..rows]);
            let (pivot, first) = (Self::spread::<W>(self.pivots[k]), own[0]);
            let mut top = first;
            for i in 1..rows {
                let chosen = pivot.eq(W::splat(Float::of_index(i)));
                (top, own[i]) = (W::select(chosen, own[i], top), W::select(chosen, first, own[i]).whole());
            }
            own[0] = top;
            for i in 1..rows {
                own[i] = own[i].sub_product(Self::spread(window[i * stride]), top);
            }
        });
        steps!(profile, rev, |k, _, cols| {
            let (row, own) = (&self.entries[k * (stride + 1)..][..cols], &mut side[k..][..cols]);
            let mut sum = own[0];
            for j in (1..cols).rev() {
                sum = sum.sub_product(Self::spread(row[j]), own[j]);
            }
            // Adding leaves no negative zero, whose sign could tell of the swaps in other lanes.
            own[0] = W::select(is_flawed, verdict, sum / Self::spread(row[0]) + zero);
        });
    }

    /// Turns the factors into the gradient of the logarithm. `spare` holds a window's first column.
    pub fn differentiate(&mut self, spare: &mut [V]) {
        let (profile, stride, zero) = (self.profile, self.profile.stride(), V::zero());
        V::vectorize(
            #[inline(always)]
            || {
                steps!(profile, rev, |k, rows, cols| {
                    let window = &mut self.entries[k * (stride + 1)..];
                    let mut corner = V::of(1.0) / window[0];
                    for i in 1..rows {
                        let (row, mut sum) = (&window[i * stride..][..cols], zero);
                        for (&entry, &above) in row[1..].iter().zip(&window[1..cols]) {
                            sum = sum.sub_product(entry, above);
                        }
                        spare[i] = sum / window[0];
                        corner = corner.sub_product(row[0], spare[i]);
                    }
                    window[0] = corner;
                    window[1..cols].fill(zero);
                    for i in 1..rows {
                        let (top, row) = window.split_at_mut(i * stride);
                        subtract(&mut top[1..], row[0], &row[1..cols]);
                        row[0] = spare[i];
                    }
                    swap(window, stride, [rows, cols], self.pivots[k]);
                })
            },
        )
    }
}
