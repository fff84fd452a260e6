//! Factorizations of the shapes that kernels do not take, from those of shapes that they do.

use super::call::{Factors, OrthogonalCall, factors};
use super::problem::Task;
use crate::ops::product::{Product, product};
use crate::ops::weigh::{Weight, scaled, signs};
use crate::shape::split;
use crate::{Outcome, Tensor};

/// The most rows that a narrow matrix is factored with at once. That keeps sums short, and gives one
/// very tall matrix to many threads.
pub(super) const ROWS: usize = 256;

/// The blocks of rows that QR cuts a matrix into.
pub(super) fn stacks(m: usize, n: usize) -> usize {
    if n <= ROWS { m.div_ceil(ROWS.max(2 * n)) } else { 1 }
}

/// The matrices' blocks of rows, as one batch. Zero rows make them equal.
pub(super) fn blocks<T: Tensor>(a: &T, stacks: usize) -> Outcome<T> {
    let (batch, m, n) = split(a.dims());
    let (count, height) = (batch.iter().product::<usize>(), m.div_ceil(stacks));
    let padded = match stacks * height - m {
        0 => a.clone(),
        more => a.join(&a.full(0.0, &[batch, &[more, n]].concat(), a.dtype())?, batch.len())?,
    };
    padded.reshaped(&[count * stacks, height, n])
}

/// Each block is `Qᵢ Rᵢ`, and the `Rᵢ` one above another are `Z R`. So block `i` of `Q` is `Qᵢ Zᵢ`.
/// The added rows stay zero in `Q`, as no reflection starts at them.
pub(super) fn stacked_qr<T: Tensor>(name: &'static str, a: &T) -> Outcome<T, Factors<T>> {
    let (batch, m, n) = split(a.dims());
    let (count, stacks) = (batch.iter().product(), stacks(m, n));
    let (height, qr) =
        (m.div_ceil(stacks), |x: T| Outcome::<T, _>::Ok(factors(name, Task::Qr, &x, true)?.pair()));
    let (blocks, r) = qr(blocks(a, stacks)?)?;
    let (z, r) = qr({ r }.reshaped(&[count, stacks * n, n])?)?;
    let q = product(&{ blocks }, &{ z }.reshaped(&[count * stacks, n, n])?)?;
    let q = q.reshaped(&[count, stacks * height, n])?.slice(1, 0, m)?.materialized(name)?;
    Ok(Factors { left: Some(q), values: None, right: Some(r) })
}

/// A tall matrix is `Q R`, and a wide one `Rᵀ Qᵀ`. `Q` joins the vectors on that side of the triangle.
pub(super) fn oblong_svd<T: Tensor>(op: &OrthogonalCall, a: &T) -> Outcome<T, Factors<T>> {
    let (_, m, n) = split(a.dims());
    let upright = |x: &T| if m > n { Ok(x.clone()) } else { x.transposed() };
    let (q, r) = factors(op.name, Task::Qr, &upright(a)?, true)?.pair();
    let own = factors(op.name, Task::Svd, &upright(&{ r })?, op.vectors)?;
    let Factors { left: Some(u), values, right: Some(vt) } = own else { return Ok(own) };
    if m > n {
        return Ok(Factors { left: Some(product(&q, &u)?), values, right: Some(vt) });
    }
    let vt = Product::outer(&{ vt }, &{ q }).value()?;
    let signs = signs(op.name, &vt)?;
    let right = Some(scaled(op.name, &{ vt }, Weight::Times, &signs)?);
    Ok(Factors { left: Some(u.times(&signs.transposed()?)?), values, right })
}
