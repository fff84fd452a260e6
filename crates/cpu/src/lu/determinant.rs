//! Determinants, free of overflow on the way.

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

    /// The least power of two above the magnitude, as its exponent. For zero, one below any other.
    pub fn octave(self) -> i64 {
        match self.mantissa {
            0.0 => i64::from(i32::MIN),
            _ => self.exponent + i64::from(libm::frexp(self.mantissa).1),
        }
    }

    /// The product times `2^octaves`.
    pub fn shifted(self, octaves: i64) -> Self {
        Self { exponent: self.exponent + octaves, ..self }
    }

    /// The logarithm of the magnitude.
    #[inline(always)]
    pub fn log(self) -> f64 {
        self.mantissa.abs().ln() + self.exponent as f64 * std::f64::consts::LN_2
    }
}
