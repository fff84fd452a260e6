//! Products that overflow only if their result does.

/// `mantissa × 2^exponent`.
#[derive(Clone, Copy)]
pub(crate) struct Product {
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
