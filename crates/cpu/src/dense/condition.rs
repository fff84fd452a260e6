//! The reciprocal condition number, from the factors' product and the inverse.

use batchlin_core::Triangle;

use super::factors::Factors;
use super::tile::{Regime, Team, Tile};
use crate::simd::Vector;

/// The largest column sum of magnitudes, or NaN if one is. The sums go to the first row.
#[inline(always)]
fn norm<E: Vector>(x: &mut Tile<E>) -> E {
    let (sums, rest) = x.data.split_at_mut(x.cols);
    for sum in &mut *sums {
        *sum = sum.abs();
    }
    for row in rest.chunks_exact(x.cols) {
        for (sum, entry) in sums.iter_mut().zip(row) {
            *sum = *sum + entry.abs();
        }
    }
    let mut norm = E::zero();
    for &sum in &*sums {
        norm = E::select(E::or(sum.gt(norm), E::not(sum.eq(sum))), sum, norm);
    }
    norm
}

/// `1 / (|L U| |A⁻¹|)`. The inverse is scaled so that it stays in range for a tiny matrix.
#[inline(always)]
pub(super) fn condition<E: Vector, R: Regime<Entry = E>>(
    factors: &Factors<R>,
    x: &mut Tile<E>,
    breakdown: bool,
    team: &mut Team<E>,
) -> E {
    if x.data.is_empty() {
        return E::of(1.0);
    }
    x.data.copy_from_slice(factors.data);
    for i in 0..x.rows {
        x.row(i)[..i].fill(E::zero());
    }
    R::multiply(factors.part(Triangle::UnitLower), x, team);
    let own = norm(x);
    let scale = E::select(own.gt(E::of(1.0)), E::of(1.0), own);
    factors.invert(x, scale, false, team);
    let inverse = norm(x);
    let rcond = E::select(E::of(f64::INFINITY).gt(inverse), scale / own / inverse, E::zero());
    let rcond = E::select(factors.singular, E::of(if breakdown { f64::NAN } else { 0.0 }), rcond);
    E::select(factors.broken, E::of(f64::NAN), rcond)
}
