//! Functions of one number.

use crate::{Algebra, Error, Function, Outcome, Result};

/// A [`Function`], without its special names.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Map {
    Log,
    Exp,
    Power(f64),
}

impl Map {
    pub(crate) fn of(op: &'static str, function: Function) -> Result<Self> {
        Ok(match function {
            Function::Sqrt => Self::Power(0.5),
            Function::InvSqrt => Self::Power(-0.5),
            Function::Log => Self::Log,
            Function::Exp => Self::Exp,
            Function::Pow(power) if power.is_finite() => Self::Power(power),
            Function::Pow(_) => {
                let got = format!("{function:?}");
                return Err(Error::argument(op, "function", "a finite exponent", got));
            }
        })
    }

    /// The exponent, or 0.
    pub fn power(self) -> f64 {
        if let Self::Power(power) = self { power } else { 0.0 }
    }

    /// The derivative at `x`.
    pub(crate) fn slope<T: Algebra>(self, x: &T) -> Outcome<T> {
        match self {
            Self::Log => x.mapped(Self::Power(-1.0)),
            Self::Exp => x.mapped(self),
            Self::Power(0.0 | 1.0) => x.scalar(self.power()),
            Self::Power(power) => x.mapped(Self::Power(power - 1.0))?.times(&x.scalar(power)?),
        }
    }
}
