//! The middle `K` of each gradient `U K Vᵀ`.
//!
//! Let `M = Uᵀ dA V`, so that the loss changes by `<K, M>`. `Uᵀ dU` and `Vᵀ dV` are skew, so only
//! `a = P - Pᵀ` and `b = Q - Qᵀ` matter.
//!
//! - Eigenvalues have `dλᵢ = Mᵢᵢ` and `(Vᵀ dV)ᵢⱼ = Mᵢⱼ / (λⱼ - λᵢ)`, with `M` symmetric. So
//!   `Kᵢⱼ = aᵢⱼ / 2(λⱼ - λᵢ)`, and `Kᵢᵢ` is the gradient of `λᵢ`.
//! - The SVD has `M = (Uᵀ dU) S + dS - S (Vᵀ dV)`. Entries (i, j) and (j, i) of that give
//!   `Kᵢⱼ = (a + b)ᵢⱼ / 2(sⱼ - sᵢ) + (a - b)ᵢⱼ / 2(sⱼ + sᵢ)`, and the same diagonal.
//! - `U Vᵀ` has `b = -a`, so the term with the gap goes: `Kᵢⱼ = aᵢⱼ / (sᵢ + sⱼ)`.
//! - `V f(Λ) Vᵀ` changes by `M` times the divided differences `f[λᵢ, λⱼ]`, which are `f′` at a tie. So
//!   `Kᵢⱼ = f[λᵢ, λⱼ] (P + Pᵀ)ᵢⱼ / 2`.
//! - In QR, `Uᵀ dA R⁻¹ = Uᵀ dU + dR R⁻¹` is a skew plus an upper matrix. So `K` is `a + Q` below the
//!   diagonal, and `Qᵀ` elsewhere.
//!
//! Where a weight is not finite, kernels give 0 if columns `i` and `j` of `P` and `Q` are zero, and else
//! NaN. So does the diagonal at a singular value of zero, where the sign of the left vector jumps.

use std::cmp::Ordering;

use super::call::weigh;
use super::problem::{Rule, Task};
use crate::ops::triangles::{keep, off_diagonal};
use crate::shape::split;
use crate::{Args, Map, Outcome, Tensor, Triangle, filled};

/// `K` for a second derivative: the kernel's numbers, with the derivative of the plain formula. That
/// would be NaN at a tie, and lose a divided difference's digits near one.
pub(super) fn tracked<T: Tensor>(
    name: &'static str,
    rule: Rule,
    args: Args<T>,
    k: usize,
) -> Outcome<T> {
    let constants = args.map(|arg| arg.map(T::detached));
    let exact = weigh(name, Task::Middle(rule), constants.each_ref().map(Option::as_ref), [k, k])?;
    let zeros = exact.full(0.0, exact.dims(), exact.dtype())?;
    let [_, values, _, p, q] = args;
    let plain = plain(rule, values, p.unwrap_or(&zeros), q.unwrap_or(&zeros))?;
    exact.plus(&plain.minus(&plain.detached())?)
}

/// `x / y`, or 0 where `y` is.
fn quotient<T: Tensor>(x: &T, y: &T) -> Outcome<T> {
    let mask = y.is_zero()?;
    x.over(&y.fill(&mask, 1.0)?)?.fill(&mask, 0.0)
}

fn plain<T: Tensor>(rule: Rule, values: Option<&T>, p: &T, q: &T) -> Outcome<T> {
    let (a, b, half) = (p.minus(&p.transposed()?)?, q.minus(&q.transposed()?)?, p.scalar(0.5)?);
    let column = |at: usize| filled(values).slice(p.rank() - 1, at, 1);
    let gaps = |s: &T| s.transposed()?.minus(s);
    let sums = |s: &T| s.transposed()?.plus(s);
    let off = match rule {
        Rule::Qr => {
            return keep(&a.plus(q)?, Triangle::UnitLower)?
                .plus(&keep(&q.transposed()?, Triangle::Upper)?);
        }
        Rule::Eigh => quotient(&a, &gaps(&column(0)?)?)?.times(&half)?,
        Rule::Svd => {
            let s = &column(0)?;
            quotient(&a.plus(&b)?, &gaps(s)?)?
                .plus(&quotient(&a.minus(&b)?, &sums(s)?)?)?
                .times(&half)?
        }
        Rule::Polar => quotient(&a, &sums(&column(0)?)?)?,
        Rule::Function(map) => {
            let mut s = column(0)?;
            if matches!(map, Map::Power(power) if power.fract() > 0.0) {
                s = s.fill(&s.compared(Ordering::Less, &s.scalar(0.0)?)?, 0.0)?;
            }
            let tangents =
                sums(&map.slope(&s)?)?.times(&half)?.fill(&gaps(&s)?.is_zero()?.not()?, 0.0)?;
            let weights = quotient(&gaps(&s.mapped(map)?)?, &gaps(&s)?)?.plus(&tangents)?;
            sums(p)?.times(&half)?.times(&weights)?
        }
    };
    if split(filled(values).dims()).2 == 1 {
        Ok(off)
    } else {
        off.plus(&column(1)?.fill(&off_diagonal(p)?, 0.0)?)
    }
}
