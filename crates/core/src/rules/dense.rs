//! Rules for LU and for what is computed from it.
//!
//! `G` is the incoming gradient, and `<G, dY>` the change of the loss. Each rule rewrites that as
//! `<gradient, dA>`.
//!
//! An item that is singular or not finite, and whose `G` is all zero, must get zero and not
//! `0 × NaN`. Each rule zeroes such an item's operands rather than its result, so that the second
//! derivative is clean too. Regular items are never masked: their gradient depends on `G` even at 0.

use super::Algebra;
use super::algebra::cut_into_runs;
use crate::{Dims, Triangle};

type Result<T> = std::result::Result<T, <T as Algebra>::Error>;

/// The matrix operations of a framework, on the last two dims.
pub trait MatrixAlgebra: Algebra {
    /// The transpose.
    fn transposed(&self) -> Result<Self>;
    /// The product of two matrices with the same batch dims.
    fn matmul(&self, other: &Self) -> Result<Self>;
    /// Dim `i` of the result is dim `order[i]` of `self`.
    fn permuted(&self, order: &[usize]) -> Result<Self>;
    /// Solves with one triangle of `self`.
    fn solve_triangular(&self, b: &Self, triangle: Triangle) -> Result<Self>;
    /// The mask, of one matrix's shape, of the entries outside `triangle`.
    fn outside(&self, triangle: Triangle) -> Result<Self>;
    /// Row `i` of the result is row `order[i]` of `self`.
    fn take_rows(&self, order: &Self) -> Result<Self>;
    /// Row `order[i]` of the result is row `i` of `self`.
    fn put_rows(&self, order: &Self) -> Result<Self>;
}

/// A factored matrix. Its results are differentiable in the matrix, and reuse the factors.
pub trait Factored<T: Algebra> {
    /// `A⁻¹ b`, or `A⁻ᵀ b`.
    fn solve(&self, b: &T, transposed: bool) -> Result<T>;
    /// `A⁻¹`.
    fn inverse(&self) -> Result<T>;
    /// The cofactor matrix, which is `det A × A⁻ᵀ` where that exists.
    fn cofactor(&self) -> Result<T>;
}

fn rank<T: Algebra>(x: &T) -> usize {
    x.dims().len()
}

fn anywhere<T: Algebra>(mask: T) -> Result<T> {
    mask.any(rank(&mask) - 1)?.any(rank(&mask) - 2)
}

/// The items whose `grad` is all zero.
pub fn unreached<T: Algebra>(grad: &T) -> Result<T> {
    grad.is_zero()?.all(rank(grad) - 1)?.all(rank(grad) - 2)
}

/// The items whose `grad` is all zero while `suspect` holds somewhere in them.
fn silent<T: Algebra>(grad: &T, suspect: T) -> Result<T> {
    unreached(grad)?.and(&anywhere(suspect)?)
}

/// `x`, with zeros for the items that are not finite and have no gradient.
fn silenced<T: Algebra>(x: &T, grad: &T) -> Result<T> {
    x.fill(&silent(grad, x.is_non_finite()?)?, 0.0)
}

fn diagonal_mask<T: MatrixAlgebra>(x: &T) -> Result<T> {
    x.outside(Triangle::UnitLower)?.and(&x.outside(Triangle::UnitUpper)?)
}

/// The entries of `x` that `triangle` stores, and zeros elsewhere.
pub fn keep<T: MatrixAlgebra>(x: &T, triangle: Triangle) -> Result<T> {
    x.fill(&x.outside(triangle)?, 0.0)
}

fn off_diagonal<T: MatrixAlgebra>(x: &T) -> Result<T> {
    x.outside(Triangle::Upper)?.or(&x.outside(Triangle::Lower)?)
}

/// The diagonal of `x`, and zeros elsewhere.
pub fn diagonal<T: MatrixAlgebra>(x: &T) -> Result<T> {
    x.fill(&off_diagonal(x)?, 0.0)
}

/// `p qᵀ`, summed over the batch dims that `dims` lacks, without forming a term for each item.
fn summed_outer<T: MatrixAlgebra>(p: &T, q: &T, dims: &[usize]) -> Result<T> {
    /// The terms that one product may add. Longer sums are cut, for their accuracy.
    const RUN: usize = 1024;
    let (own, rows) = (p.dims(), rank(p) - 2);
    let added = own.len() - dims.len();
    // The summed batch dims join the columns, which the product sums over anyway.
    let (summed, kept): (Dims, Dims) =
        (0..rows).partition(|&dim| dim < added || dims[dim - added] != own[dim]);
    let size = |dims: &[usize]| dims.iter().map(|&dim| own[dim]).product::<usize>();
    let (count, n, terms) = (size(&kept), own[rows], size(&summed) * own[rows + 1]);
    let outer = |p: &T, q: &T| p.matmul(&q.transposed()?);
    // With runs of n or more, their products take no more room than `p`.
    let run = RUN.max(n);
    if size(&summed) == 1 && terms < 2 * run {
        return outer(p, q)?.reshaped(dims);
    }
    let order = [&kept[..], &[rows], &summed[..], &[rows + 1]].concat();
    let fold = |x: &T| x.permuted(&order)?.reshaped(&[count, n, terms]);
    let (p, q) = (fold(p)?, fold(q)?);
    if terms < 2 * run {
        return outer(&p, &q)?.reshaped(dims);
    }
    let ((p, p_rest), (q, q_rest)) = (cut_into_runs(&p, 2, run)?, cut_into_runs(&q, 2, run)?);
    let runs = outer(&p.permuted(&[0, 2, 1, 3])?, &q.permuted(&[0, 2, 1, 3])?)?;
    let sum = runs.sum_to(&[count, 1, n, n])?.reshaped(dims)?;
    match p_rest.zip(q_rest) {
        Some((p, q)) => sum.plus(&outer(&p, &q)?.reshaped(dims)?),
        None => Ok(sum),
    }
}

/// The lower and the upper factor.
pub fn unpack<T: MatrixAlgebra>(packed: &T) -> std::result::Result<(T, T), T::Error> {
    let (rows, cols) = (rank(packed) - 2, rank(packed) - 1);
    let steps = packed.dims()[rows].min(packed.dims()[cols]);
    let left = packed.slice(cols, 0, steps)?;
    let lower = keep(&left, Triangle::UnitLower)?.fill(&diagonal_mask(&left)?, 1.0)?;
    Ok((lower, keep(&packed.slice(rows, 0, steps)?, Triangle::Upper)?))
}

/// The gradients of `B` and, if its `dims` are given, of `A` in `X = A⁻¹ B`.
///
/// `dX = A⁻¹ (dB - dA X)`, so `gB = A⁻ᵀ G` and `gA = -gB Xᵀ`. For `Aᵀ X = B`, transpose `A` and `gA`.
/// `gB` has the shape of `X`.
pub fn solve<T: MatrixAlgebra>(
    a: &impl Factored<T>,
    transposed: bool,
    dims: Option<&[usize]>,
    x: &T,
    grad: &T,
) -> std::result::Result<(T, Option<T>), T::Error> {
    let silent = silent(grad, x.is_non_finite()?)?;
    let grad_b = a.solve(grad, !transposed)?.fill(&silent, 0.0)?;
    let of_matrix = |dims| solved_matrix(transposed, dims, &x.fill(&silent, 0.0)?, &grad_b);
    Ok((grad_b.clone(), dims.map(of_matrix).transpose()?))
}

/// The gradient of `A` in [`solve`], from that of `B`. `x` is zero for the items that must add nothing.
pub fn solved_matrix<T: MatrixAlgebra>(
    transposed: bool,
    dims: &[usize],
    x: &T,
    grad_b: &T,
) -> Result<T> {
    let minus = &grad_b.negated()?;
    if transposed { summed_outer(x, minus, dims) } else { summed_outer(minus, x, dims) }
}

/// `Y = A⁻¹` has `dY = -Y dA Y`, so `gA = -Yᵀ G Yᵀ`.
pub fn inverse<T: MatrixAlgebra>(y: &T, grad: &T) -> Result<T> {
    let yt = silenced(y, grad)?.transposed()?;
    yt.matmul(grad)?.matmul(&yt)?.negated()
}

/// By Jacobi's formula `d det A = <C, dA>` with `C` the cofactor matrix, singular or not, and
/// `d log|det A| = <A⁻ᵀ, dA>`. `grad` has two trailing dims of size 1.
pub fn det<T: MatrixAlgebra>(a: &impl Factored<T>, log: bool, grad: &T) -> Result<T> {
    let slope = if log { a.inverse()?.transposed()? } else { a.cofactor()? };
    silenced(&slope, grad)?.times(grad)
}

/// With `Y = A⁻ᵀ`, the cofactor matrix `C = det A × Y` has `dC = <Y, dA> C - Y dAᵀ C`, so
/// `gA = <G, C> Y - C Gᵀ Y`. At a singular matrix this is NaN.
pub fn cofactor<T: MatrixAlgebra>(a: &impl Factored<T>, c: &T, grad: &T) -> Result<T> {
    let (y, c) = (silenced(&a.inverse()?.transposed()?, grad)?, silenced(c, grad)?);
    let mut scalars = Dims::from_slice(c.dims());
    scalars[rank(&c) - 2..].fill(1);
    let weight = grad.times(&c)?.sum_to(&scalars)?;
    weight.times(&y)?.minus(&c.matmul(&grad.transposed()?)?.matmul(&y)?)
}

/// The gradient of `A` in `A[order] = L U`, from that of the packed factors.
///
/// Let `B = A[order]` be square. `dB = dL U + L dU` gives `L⁻¹ dB U⁻¹ = L⁻¹ dL + dU U⁻¹`, a strictly
/// lower plus an upper matrix. So `dL` and `dU` are read off its two triangles, and
/// `gB = L⁻ᵀ (lower(Lᵀ gL) + upper(gU Uᵀ)) U⁻ᵀ`.
///
/// A wide matrix adds `U₁ = L⁻¹ B₁` to its square, and a tall one `L₁ = B₁ U⁻¹`. Those are solves,
/// whose rule gives `gB₁` and a term for the square's `gL` or `gU`.
pub fn lu<T: MatrixAlgebra>(packed: &T, order: &T, grad: &T) -> Result<T> {
    let (rows, cols) = (rank(packed) - 2, rank(packed) - 1);
    let (m, n) = (packed.dims()[rows], packed.dims()[cols]);
    let (steps, diagonal) = (m.min(n), diagonal_mask(packed)?);
    let silent = silent(grad, packed.is_non_finite()?.or(&packed.is_zero()?.and(&diagonal)?)?)?;
    let packed = packed.fill(&silent, 0.0)?.fill(&silent.and(&diagonal)?, 1.0)?;

    let long = if m > n { rows } else { cols };
    let square = packed.slice(long, 0, steps)?;
    let left_solve = |x: &T| square.transposed()?.solve_triangular(x, Triangle::UnitUpper);
    let right_solve =
        |x: &T| square.solve_triangular(&x.transposed()?, Triangle::Upper)?.transposed();
    let mut grad_square = grad.slice(long, 0, steps)?;
    let mut grad_rest = None;
    if m != n {
        let rest = |x: &T| x.slice(long, steps, m.max(n) - steps);
        let rest_transposed = rest(&packed)?.transposed()?;
        let solved = if m < n { left_solve(&rest(grad)?)? } else { right_solve(&rest(grad)?)? };
        let term = match m < n {
            true => keep(&solved.matmul(&rest_transposed)?, Triangle::UnitLower)?,
            false => keep(&rest_transposed.matmul(&solved)?, Triangle::Upper)?,
        };
        (grad_square, grad_rest) = (grad_square.minus(&term)?, Some(solved));
    }
    let (l, u) = unpack(&square)?;
    let lower = keep(&l.transposed()?.matmul(&grad_square)?, Triangle::UnitLower)?;
    let upper = keep(&grad_square.matmul(&u.transposed()?)?, Triangle::Upper)?;
    let grad_b = left_solve(&right_solve(&lower.plus(&upper)?)?)?;
    grad_rest.map_or(Ok(grad_b.clone()), |rest| grad_b.join(&rest, long))?.put_rows(order)
}

/// The gradient of square packed factors, from that of their product `A`.
///
/// With `B = A[order]`, `dB = dL U + L dU` gives `gL = lower(gB Uᵀ)` and `gU = upper(Lᵀ gB)`.
pub fn product<T: MatrixAlgebra>(packed: &T, order: &T, grad: &T) -> Result<T> {
    let ((l, u), grad_b) = (unpack(&silenced(packed, grad)?)?, grad.take_rows(order)?);
    let lower = keep(&grad_b.matmul(&u.transposed()?)?, Triangle::UnitLower)?;
    lower.plus(&keep(&l.transposed()?.matmul(&grad_b)?, Triangle::Upper)?)
}

/// The gradient of packed factors in `log|det|`, which is the sum of `log|Uᵢᵢ|`.
pub fn log_diagonal<T: MatrixAlgebra>(packed: &T, grad: &T) -> Result<T> {
    let off_diagonal = off_diagonal(packed)?;
    let divisors = packed.fill(&off_diagonal, 1.0)?;
    let silent = silent(grad, divisors.is_zero()?.or(&divisors.is_non_finite()?)?)?;
    grad.over(&divisors.fill(&silent, 1.0)?)?.fill(&off_diagonal, 0.0)
}
