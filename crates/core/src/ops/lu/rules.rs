//! Rules for LU and for what is computed from it.
//!
//! `G` is the incoming gradient, and `<G, dY>` the change of the loss. Each rule rewrites that as
//! `<gradient, dA>`.

use crate::ops::product::product;
use crate::ops::triangles::{keep, off_diagonal, on_diagonal};
use crate::silence::{silenced, silent_among};
use crate::{Outcome, Tensor, Triangle};

/// The lower and the upper factor.
pub(super) fn unpack<T: Tensor>(packed: &T) -> Outcome<T, (T, T)> {
    let (rows, cols) = (packed.rank() - 2, packed.rank() - 1);
    let steps = packed.dims()[rows].min(packed.dims()[cols]);
    let left = packed.slice(cols, 0, steps)?;
    let lower = keep(&left, Triangle::UnitLower)?.fill(&on_diagonal(&left)?, 1.0)?;
    Ok((lower, keep(&packed.slice(rows, 0, steps)?, Triangle::Upper)?))
}

/// `Y = A⁻¹` has `dY = -Y dA Y`, so `gA = -Yᵀ G Yᵀ`.
pub(super) fn inverse<T: Tensor>(y: &T, grad: &T) -> Outcome<T> {
    let yt = silenced(y, grad)?.transposed()?;
    product(&product(&yt, grad)?, &yt)?.negated()
}

/// By Jacobi's formula `d det A = <C, dA>` with `C` the cofactor matrix, singular or not, and
/// `d log|det A| = <A⁻ᵀ, dA>`. `slope` is one of the two, and `grad` has two trailing dims of size 1.
pub(super) fn det<T: Tensor>(slope: &T, grad: &T) -> Outcome<T> {
    silenced(slope, grad)?.times(grad)
}

/// The gradient of `A` in `A[order] = L U`, from that of the packed factors. It needs a `solve` with a
/// triangle.
///
/// Let `B = A[order]` be square. `dB = dL U + L dU` gives `L⁻¹ dB U⁻¹ = L⁻¹ dL + dU U⁻¹`, a strictly
/// lower plus an upper matrix. So `dL` and `dU` are read off its two triangles, and
/// `gB = L⁻ᵀ (lower(Lᵀ gL) + upper(gU Uᵀ)) U⁻ᵀ`.
///
/// A wide matrix adds `U₁ = L⁻¹ B₁` to its square, and a tall one `L₁ = B₁ U⁻¹`. Those are solves,
/// whose rule gives `gB₁` and a term for the square's `gL` or `gU`.
pub(super) fn lu<T: Tensor>(
    packed: &T,
    order: &T,
    grad: &T,
    solve: impl Fn(&T, Triangle, &T) -> Outcome<T>,
) -> Outcome<T> {
    let (rows, cols) = (packed.rank() - 2, packed.rank() - 1);
    let (m, n) = (packed.dims()[rows], packed.dims()[cols]);
    let (steps, diagonal) = (m.min(n), on_diagonal(packed)?);
    let silent =
        silent_among(grad, packed.is_non_finite()?.or(&packed.is_zero()?.and(&diagonal)?)?)?;
    let packed = packed.fill(&silent, 0.0)?.fill(&silent.and(&diagonal)?, 1.0)?;

    let long = if m > n { rows } else { cols };
    let square = packed.slice(long, 0, steps)?;
    let left_solve = |x: &T| solve(&square.transposed()?, Triangle::UnitUpper, x);
    let right_solve = |x: &T| solve(&square, Triangle::Upper, &x.transposed()?)?.transposed();
    let mut grad_square = grad.slice(long, 0, steps)?;
    let mut grad_rest = None;
    if m != n {
        let rest = |x: &T| x.slice(long, steps, m.max(n) - steps);
        let rest_transposed = rest(&packed)?.transposed()?;
        let solved = if m < n { left_solve(&rest(grad)?)? } else { right_solve(&rest(grad)?)? };
        let term = match m < n {
            true => keep(&product(&solved, &rest_transposed)?, Triangle::UnitLower)?,
            false => keep(&product(&rest_transposed, &solved)?, Triangle::Upper)?,
        };
        (grad_square, grad_rest) = (grad_square.minus(&term)?, Some(solved));
    }
    let (l, u) = unpack(&square)?;
    let lower = keep(&product(&l.transposed()?, &grad_square)?, Triangle::UnitLower)?;
    let upper = keep(&product(&grad_square, &u.transposed()?)?, Triangle::Upper)?;
    let grad_b = left_solve(&right_solve(&lower.plus(&upper)?)?)?;
    grad_rest.map_or(Ok(grad_b.clone()), |rest| grad_b.join(&rest, long))?.put_rows(order)
}

/// The gradient of square packed factors, from that of their product `A`.
///
/// With `B = A[order]`, `dB = dL U + L dU` gives `gL = lower(gB Uᵀ)` and `gU = upper(Lᵀ gB)`.
pub(super) fn factors<T: Tensor>(packed: &T, order: &T, grad: &T) -> Outcome<T> {
    let ((l, u), grad_b) = (unpack(&silenced(packed, grad)?)?, grad.take_rows(order)?);
    let lower = keep(&product(&grad_b, &u.transposed()?)?, Triangle::UnitLower)?;
    lower.plus(&keep(&product(&l.transposed()?, &grad_b)?, Triangle::Upper)?)
}

/// The gradient of packed factors in `log|det|`, which is the sum of `log|Uᵢᵢ|`.
pub(crate) fn log_diagonal<T: Tensor>(packed: &T, grad: &T) -> Outcome<T> {
    let off_diagonal = off_diagonal(packed)?;
    let divisors = packed.fill(&off_diagonal, 1.0)?;
    let silent = silent_among(grad, divisors.is_zero()?.or(&divisors.is_non_finite()?)?)?;
    grad.over(&divisors.fill(&silent, 1.0)?)?.fill(&off_diagonal, 0.0)
}
