//! A function of eigenvalues, and its divided differences.

use batchlin_core::Map;

use crate::simd::Float;

/// The function, for one matrix.
#[derive(Clone, Copy)]
pub(super) struct Applied<T> {
    map: Map,
    /// Eigenvalues from this to 0 count as 0.
    noise: T,
}

impl<T: Float> Applied<T> {
    /// For `n` eigenvalues with these `ends`.
    pub fn new(map: Map, n: usize, ends: [T; 2]) -> Self {
        let weight = T::of_index(if map.power() > 0.0 { n } else { 0 }) * T::epsilon();
        Self { map, noise: -weight * ends[0].abs().max(ends[1].abs()) }
    }

    /// The eigenvalue as it counts, or NaN outside the domain.
    fn admitted(self, x: T) -> T {
        let x = if x < T::zero() && x >= self.noise { T::zero() } else { x };
        let is_outside = match self.map {
            Map::Log => x <= T::zero(),
            Map::Exp => false,
            Map::Power(p) => x < T::zero() && p.fract() != 0.0 || x == T::zero() && p < 0.0,
        };
        if is_outside { T::nan() } else { x }
    }

    pub fn value(self, x: T) -> T {
        let x = self.admitted(x);
        match self.map {
            Map::Log => x.ln(),
            Map::Exp => x.exp(),
            Map::Power(0.5) => x.sqrt(),
            Map::Power(-0.5) => x.sqrt().recip(),
            Map::Power(p) => x.powf(T::of(p)),
        }
    }

    /// `(f(a) - f(b)) / (a - b)`, or `f′` at a tie. It is not finite if `f′` is not at either.
    pub fn divided(self, a: T, b: T) -> T {
        let (a, b, zero, one) = (self.admitted(a), self.admitted(b), T::zero(), T::one());
        let (p, has_zero) = (self.map.power(), a == zero || b == zero);
        if (a + b).is_nan() || has_zero && p > 0.0 && p < 1.0 {
            return T::nan();
        }
        // The difference is taken relative to the one at which the function is larger.
        let is_first = if self.map == Map::Exp { a > b } else { (a.abs() > b.abs()) == (p >= 0.0) };
        let (base, other) = if is_first { (a, b) } else { (b, a) };
        let (ratio, step) = (other / base, (other - base) / base);
        let log = || match ratio {
            _ if step.abs() < T::of(0.5) => step.ln_1p(),
            _ if ratio.is_normal() => ratio.ln(),
            _ => other.abs().ln() - base.abs().ln(),
        };
        match self.map {
            Map::Log if a == b => a.recip(),
            Map::Log => log() / (other - base),
            Map::Exp if a == b => a.exp(),
            Map::Exp => base.exp() * ((other - base).exp_m1() / (other - base)),
            Map::Power(0.0) => zero,
            Map::Power(0.5) => (a.sqrt() + b.sqrt()).recip(),
            Map::Power(-0.5) => -(a.sqrt() + b.sqrt()).recip() / (a.sqrt() * b.sqrt()),
            Map::Power(_) => {
                let factor = match ratio > zero {
                    _ if a == b => T::of(p),
                    true => (T::of(p) * log()).exp_m1() / step,
                    false => (ratio.powf(T::of(p)) - one) / step,
                };
                base.powf(T::of(p - 1.0)) * factor
            }
        }
    }
}
