//! Determinants, free of overflow on the way.

use crate::simd::{Float, Vector};

/// The determinants from each diagonal entry and the lanes whose step swapped nothing. NaN in the
/// lanes where a partial product is not a normal number, which need a scaled product.
#[inline(always)]
pub(super) fn plain_product<E: Vector>(steps: impl Iterator<Item = (E, E::Mask)>) -> E {
    let (mut product, smallest) = (E::of(1.0), E::splat(num_traits::Float::min_positive_value()));
    let mut normal = product.gt(E::zero());
    for (diagonal, unswapped) in steps {
        product = product * E::select(unswapped, diagonal, -diagonal);
        normal = E::and(normal, product.abs().ge(smallest));
    }
    E::select(E::and(normal, E::of(f64::INFINITY).gt(product.abs())), product, E::of(f64::NAN))
}

/// A plain determinant or the logarithm of its magnitude, and its sign.
#[inline(always)]
pub(super) fn with_sign<T: Float>(plain: T, log: bool) -> (T, T) {
    (if log { plain.abs().ln() } else { plain }, T::one().copysign(plain))
}
