//! The reciprocal condition number, from the factors' product and the inverse.

use batchlin_core::Triangle;

use super::factors::Factors;
use super::regime::Regime;
use crate::simd::Vector;
use crate::tile::{Team, Tile};

/// How far a large matrix is scaled down, and at most its inverse up: 2^24.
const HEADROOM: f64 = 16_777_216.0;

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

/// `1 / (|L U| |A⁻¹|)`. Both are scaled, so that they stay in range for a huge matrix and a tiny one.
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
    let (one, headroom) = (E::of(1.0), E::of(HEADROOM));
    let mut shrink = one;
    for k in 0..x.rows {
        shrink = E::select(factors.data[k * x.cols + k].abs().gt(one), one / headroom, shrink);
    }
    for (i, upper) in factors.data.chunks_exact(x.cols).enumerate() {
        x.row(i)[..i].fill(E::zero());
        x.row(i).iter_mut().zip(upper).skip(i).for_each(|(x, &u)| *x = u * shrink);
    }
    R::multiply(factors.part(Triangle::UnitLower), x, team);
    let own = norm(x);
    let scale = E::select((own / shrink).gt(headroom), headroom, own / shrink);
    factors.invert(x, scale, false, team);
    let inverse = norm(x);
    let rcond = scale * shrink / own / inverse;
    let rcond = E::select(E::of(f64::INFINITY).gt(inverse), rcond, E::zero());
    let rcond = E::select(factors.singular, E::of(if breakdown { f64::NAN } else { 0.0 }), rcond);
    E::select(factors.broken, E::of(f64::NAN), rcond)
}
