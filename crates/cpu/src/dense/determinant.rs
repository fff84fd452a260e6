//! Determinants and cofactors of one matrix, free of overflow on the way.

use num_traits::Zero;

use crate::simd::{Float, Vector};

/// The determinants from each diagonal entry and the lanes whose step swapped nothing. NaN in the
/// lanes where a partial product is not a normal number, which need a [`Product`].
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

/// `mantissa × 2^exponent`.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub mantissa: f64,
    exponent: i64,
}

impl Product {
    pub const ONE: Self = Self { mantissa: 1.0, exponent: 0 };

    #[inline(always)]
    pub fn and(self, factor: f64) -> Self {
        let mantissa = self.mantissa * factor;
        if (1e-100..1e100).contains(&mantissa.abs()) {
            return Self { mantissa, ..self };
        }
        let ((own, own_exponent), (other, other_exponent)) =
            (libm::frexp(self.mantissa), libm::frexp(factor));
        Self {
            mantissa: own * other,
            exponent: self.exponent + i64::from(own_exponent + other_exponent),
        }
    }

    #[inline(always)]
    pub fn value(self) -> f64 {
        if self.exponent == 0 {
            self.mantissa
        } else {
            libm::scalbn(self.mantissa, self.exponent.clamp(-5000, 5000) as i32)
        }
    }

    /// The logarithm of the magnitude.
    #[inline(always)]
    pub fn log(self) -> f64 {
        self.mantissa.abs().ln() + self.exponent as f64 * std::f64::consts::LN_2
    }
}

/// Row `j` of the cofactor matrix, times `scale`, into `line[0], line[step], …`.
///
/// That row is column `j` of `adj A = ± adj(U) L⁻¹ Pᵀ`. For a regular `U`, `adj(U) y` is `det U` times
/// the back substitution of `y`. Let a pivot `d` go to zero: `det U` has the factor `d`, so only the
/// terms that substitution divides by `d` survive. Those are the entry at that pivot and what earlier
/// rows make of it. So at a zero pivot, divide by one, drop the later entries, and ignore the rest of
/// `y`. `scale` must hold the determinant with each zero pivot taken as one.
pub(super) fn cofactor_row<T: Float>(
    a: &dyn Fn(usize, usize) -> T,
    pivot: &dyn Fn(usize) -> usize,
    (n, j): (usize, usize),
    scale: Product,
    (line, step): (&mut [T], usize),
) {
    let one = (0..n).fold(j, |row, k| {
        if row == k {
            pivot(k)
        } else if row == pivot(k) {
            k
        } else {
            row
        }
    });
    for i in 0..n {
        let start = if i == one { T::one() } else { T::zero() };
        line[i * step] = (one..i).fold(start, |sum, k| sum - a(i, k) * line[k * step]);
    }
    let (mut end, mut restarted) = (n, false);
    for i in (0..n).rev() {
        let start = if restarted { T::zero() } else { line[i * step] };
        let sum = (i + 1..end).fold(start, |sum, k| sum - a(i, k) * line[k * step]);
        if Zero::is_zero(&a(i, i)) {
            (line[i * step], end, restarted) = (sum, i + 1, true);
        } else {
            line[i * step] = sum / a(i, i);
        }
    }
    for i in 0..n {
        line[i * step] =
            if i < end { T::of(scale.and(line[i * step].as_()).value()) } else { T::zero() };
    }
}
