//! A determinant's gradient: the cofactor matrix, which is in range even where the determinant or
//! the inverse is not.

use batchlin_core::Triangle;
use num_traits::AsPrimitive;

use super::factors::Factors;
use super::regime::Regime;
use crate::simd::{Float, MAX_LANES, Vector};
use crate::tile::scaled::Product;
use crate::tile::{Team, Tile};

/// The inverse is found times the determinant, if that has an exponent in this range, and else times
/// the nearest power of two that has.
const SCALES: (i64, i64) = (-90, 60);

/// The exponent of the largest power of two that is a normal number, as is its reciprocal.
fn reach<E: Vector>() -> i64 {
    if size_of::<E::Lane>() == 4 { 126 } else { 1022 }
}

#[inline(always)]
fn each_lane<E: Vector>(value: impl Fn(usize) -> Product) -> E {
    let mut vector = E::zero();
    for (lane, number) in vector.lanes_mut().iter_mut().enumerate() {
        *number = Float::of(value(lane).value());
    }
    vector
}

/// Multiplies each lane by its factor, in two steps, since that need not be in range itself.
#[inline(always)]
fn multiply<E: Vector>(x: &mut [E], factors: &[Product; MAX_LANES]) {
    let limit = reach::<E>();
    let first = factors.map(|factor| (factor.octave() - 1).clamp(-limit, limit));
    let rest = |lane: usize| {
        let rest = factors[lane].shifted(-first[lane]);
        rest.shifted((limit - rest.octave()).min(0))
    };
    let (first, second): (E, E) =
        (each_lane(|lane| Product::ONE.shifted(first[lane])), each_lane(rest));
    for x in x {
        *x = *x * second * first;
    }
}

/// Sets `x` to the cofactor matrices times `weights`, in the lanes that are finite and whose weight
/// is not zero. It works in `spare`, of the same size.
#[inline(always)]
pub(super) fn cofactors<E: Vector, R: Regime<Entry = E>>(
    factors: &Factors<R>,
    weights: E,
    x: &mut Tile<E>,
    spare: &mut [E],
    team: &mut Team<E>,
) {
    let weight = |lane: usize| -> f64 { weights.lanes()[lane].as_() };
    let idle = E::or(factors.broken, weights.eq(E::zero()));
    let mut start = factors.plain_determinants() * weights;
    let [least, most] = [SCALES.0, SCALES.1].map(|octave| Product::ONE.shifted(octave).value());
    let in_range = E::and(start.abs().gt(E::of(least)), E::of(most).gt(start.abs()));
    let (beyond, mut rest) = (E::bits(E::not(E::or(in_range, idle))), [Product::ONE; MAX_LANES]);
    for lane in (0..E::LANES).filter(|lane| beyond >> lane & 1 == 1) {
        let whole = factors.nonzero_determinant(lane).and(weight(lane));
        let octave = whole.octave().clamp(SCALES.0, SCALES.1);
        start.lanes_mut()[lane] = Float::of(Product::ONE.shifted(octave).value());
        rest[lane] = whole.shifted(-octave);
    }
    factors.invert(x, start, true, team);
    let is_finite = |x: E| E::of(f64::INFINITY).gt(x.abs());
    let done = x.data.iter().fold(E::not(factors.singular), |done, &x| E::and(done, is_finite(x)));
    if beyond != 0 {
        multiply(x.data, &rest);
    }
    if E::any(E::not(E::or(done, idle))) {
        let y = &mut Tile::new(spare, x.rows, x.cols);
        let mut scales = adjugate(factors, y, team);
        for lane in 0..E::LANES {
            scales[lane] = scales[lane].and(factors.parity(lane) * weight(lane));
        }
        multiply(y.data, &scales);
        for i in 0..x.rows {
            for (j, x) in x.row(i).iter_mut().enumerate() {
                *x = E::select(done, *x, y.data[j * y.cols + i]);
            }
        }
    }
}

/// Sets `y` to `adj(U) L⁻¹ Pᵀ`, but for the factor that it returns for each lane.
///
/// This is back substitution without division, so that a zero pivot is like any other. With the rows
/// below `i` holding the result for that corner of `U`, whose determinant is `d`, row `i` becomes
/// `d y[i] - Σ U[i][k] y[k]`, and the rows below gain the factor `U[i][i]`. Each step also scales
/// everything by a power of two, which keeps the largest entry not far below overflow.
#[inline(always)]
fn adjugate<E: Vector, R: Regime<Entry = E>>(
    factors: &Factors<R>,
    y: &mut Tile<E>,
    team: &mut Team<E>,
) -> [Product; MAX_LANES] {
    let larger = |size: E, x: E| E::select(x.abs().gt(size), x.abs(), size);
    let largest = |row: &[E]| row.iter().copied().fold(E::zero(), larger);
    let wide = |x: E, lane: usize| Product::ONE.and(x.lanes()[lane].as_());
    let (n, limit) = (y.rows, reach::<E>());
    // A sum has fewer terms than the rest of the range.
    let top = limit - 30;
    y.set_identity(E::of(1.0));
    R::swap_rows(y, factors.pivots, false);
    R::solve(factors.part(Triangle::UnitLower), y, team);

    let (mut corners, mut scales) = ([Product::ONE; MAX_LANES], [Product::ONE; MAX_LANES]);
    let mut size = E::zero();
    for i in (0..n).rev() {
        let upper = &factors.data[i * n..][i..n];
        let (of_upper, of_row) = (largest(upper), largest(y.row(i)));
        let mut shifts = [0; MAX_LANES];
        for lane in 0..E::LANES {
            let below = wide(of_upper, lane).octave() + wide(size, lane).octave().max(0);
            let own = corners[lane].octave() + wide(of_row, lane).octave().max(0);
            shifts[lane] = (top - below.max(own)).clamp(-limit, limit);
            corners[lane] = corners[lane].shifted(shifts[lane]);
            scales[lane] = scales[lane].shifted(-shifts[lane]);
        }
        let step: E = each_lane(|lane| Product::ONE.shifted(shifts[lane]));
        let (corner, pivot): (E, E) = (each_lane(|lane| corners[lane]), upper[0] * step);
        y.row(i).iter_mut().for_each(|y| *y = *y * corner);
        for k in i + 1..n {
            let ((row, below), entry) = (y.two_rows(i, k), upper[k - i] * step);
            for (y, below) in row.iter_mut().zip(below) {
                (*y, *below) = (y.sub_product(entry, *below), *below * pivot);
            }
        }
        size = larger(largest(y.row(i)), size * pivot);
        for lane in 0..E::LANES {
            corners[lane] = corners[lane].and(upper[0].lanes()[lane].as_());
        }
    }
    scales
}
