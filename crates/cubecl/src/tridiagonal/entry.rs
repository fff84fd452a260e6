//! Real and complex entries: vectors of one part or of two.

use cubecl::prelude::*;

use crate::tile::number::{Divisor, normalizer};

#[cube]
pub(super) fn is_complex<N: Size>() -> comptime_type!(bool) {
    let parts = N::value();
    comptime![parts == 2]
}

/// `x` in every part.
#[cube]
pub(super) fn splat<F: Float, N: Size>(x: F) -> Vector<F, N> {
    Vector::<F, N>::new(x)
}

#[cube]
pub(super) fn zero<F: Float, N: Size>() -> Vector<F, N> {
    splat::<F, N>(F::new(0.0f32))
}

/// The entry with these parts, of which a real one has only the first.
#[cube]
pub(super) fn of<F: Float, N: Size>(re: F, im: F) -> Vector<F, N> {
    let mut z = splat::<F, N>(re);
    if is_complex::<N>() {
        z.insert(1usize, im);
    }
    z
}

#[cube]
pub(super) fn re<F: Float, N: Size>(z: Vector<F, N>) -> F {
    z.extract(0usize)
}

#[cube]
pub(super) fn im<F: Float, N: Size>(z: Vector<F, N>) -> F {
    if is_complex::<N>() { z.extract(1usize) } else { F::new(0.0f32) }
}

#[cube]
pub(super) fn conjugate<F: Float, N: Size>(z: Vector<F, N>) -> Vector<F, N> {
    of::<F, N>(re::<F, N>(z), -im::<F, N>(z))
}

/// The larger magnitude of the parts.
#[cube]
pub(super) fn size<F: Float, N: Size>(z: Vector<F, N>) -> F {
    let own = re::<F, N>(z).abs();
    if is_complex::<N>() { max(own, im::<F, N>(z).abs()) } else { own }
}

/// The square of the magnitude.
#[cube]
pub(super) fn square<F: Float, N: Size>(z: Vector<F, N>) -> F {
    re::<F, N>(times::<F, N>(conjugate::<F, N>(z), z))
}

#[cube]
pub(super) fn times<F: Float, N: Size>(p: Vector<F, N>, q: Vector<F, N>) -> Vector<F, N> {
    let straight = splat::<F, N>(re::<F, N>(p)) * q;
    if is_complex::<N>() {
        fma(splat::<F, N>(im::<F, N>(p)), turned::<F, N>(q), straight)
    } else {
        straight
    }
}

/// `sum - p q`.
#[cube]
pub(super) fn less<F: Float, N: Size>(
    sum: Vector<F, N>,
    p: Vector<F, N>,
    q: Vector<F, N>,
) -> Vector<F, N> {
    let straight = fma(splat::<F, N>(-re::<F, N>(p)), q, sum);
    if is_complex::<N>() {
        fma(splat::<F, N>(-im::<F, N>(p)), turned::<F, N>(q), straight)
    } else {
        straight
    }
}

/// `i z`.
#[cube]
fn turned<F: Float, N: Size>(z: Vector<F, N>) -> Vector<F, N> {
    of::<F, N>(-im::<F, N>(z), re::<F, N>(z))
}

/// Divides entries `start..end` by `pivot`, for which zero counts as one.
#[cube]
pub(super) fn divide<F: Float, N: Size>(
    entries: &mut Array<Vector<F, N>>,
    pivot: Vector<F, N>,
    #[comptime] start: usize,
    #[comptime] end: usize,
) {
    if is_complex::<N>() {
        let scale = splat::<F, N>(normalizer::<F>(size::<F, N>(pivot)));
        let divisor = Divisor::<F>::new(square::<F, N>(pivot * scale));
        #[unroll]
        for at in start..end {
            let z = times::<F, N>(conjugate::<F, N>(pivot * scale), entries[at] * scale);
            entries[at] = of::<F, N>(divisor.divide(re::<F, N>(z)), divisor.divide(im::<F, N>(z)));
        }
    } else {
        let divisor = Divisor::<F>::new(re::<F, N>(pivot));
        #[unroll]
        for at in start..end {
            entries[at] = splat::<F, N>(divisor.divide(re::<F, N>(entries[at])));
        }
    }
}
