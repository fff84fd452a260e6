//! The derivative of the cofactor matrix `C`, which is the second of the determinant.

use std::cmp::Ordering;

use crate::ops::orthogonal::{Task, factors};
use crate::ops::product::{Product, product};
use crate::ops::spectral::orientation;
use crate::ops::triangles::{diagonal, off_diagonal, on_diagonal};
use crate::shape::split;
use crate::silence::{silenced, somewhere};
use crate::{Map, Outcome, Tensor, filled};

/// How many times larger than their difference two terms may be.
const CANCELLATION: f64 = 16.0;

fn total<T: Tensor>(x: &T) -> Outcome<T> {
    x.sum_to(&[split(x.dims()).0, &[1, 1]].concat())
}

/// With `Y = A⁻ᵀ`, `C = det A × Y` has `dC = <Y, dA> C - Y dAᵀ C`, so `gA = <G, C> Y - C Gᵀ Y`. That is
/// indifferent to the scales of rows and columns, but its terms grow without bound near a singular
/// matrix while their difference does not. Items in which they cancel take the SVD instead.
pub(super) fn gradient<T: Tensor>(a: &T, inverse: &T, c: &T, grad: &T) -> Outcome<T> {
    let (y, c) = (silenced(&inverse.transposed()?, grad)?, silenced(c, grad)?);
    let first = total(&grad.times(&c)?)?.times(&y)?;
    let direct = first.minus(&product(&Product::outer(&c, grad).value()?, &y)?)?;

    let size = |x: &T| {
        let (x, negative) = (x.detached(), x.compared(Ordering::Less, &x.scalar(0.0)?)?);
        total(&x.fill(&negative, 0.0)?.minus(&x.fill(&negative.not()?, 0.0)?)?)
    };
    let limit = size(&direct)?.times(&c.scalar(CANCELLATION)?)?;
    let cancels = size(&first)?
        .compared(Ordering::Greater, &limit)?
        .or(&somewhere(&direct.is_non_finite()?)?)?;
    let careful = by_svd(&a.fill(&cancels.not()?, 0.0)?, grad)?;
    direct.fill(&cancels, 0.0)?.plus(&careful.fill(&cancels.not()?, 0.0)?)
}

/// The cofactors of a product are the product of the cofactors, and those of an orthogonal matrix are
/// itself times its determinant. So `gA = ± U K Vᵀ`, where `K` is the gradient at the diagonal `S` for
/// `M = Uᵀ G V`: `Kᵢⱼ = -pᵢⱼ Mⱼᵢ` and `Kᵢᵢ = Σ pᵢⱼ Mⱼⱼ`, with `pᵢⱼ` the product of all values but those two.
fn by_svd<T: Tensor>(a: &T, grad: &T) -> Outcome<T> {
    let own = factors("det", Task::Svd, a, true)?;
    let (s, (u, vt)) = (filled(own.columns()?), own.pair());
    // A sum over all values but two. Zeros are counted apart from the logarithms.
    let others = |x: &T| total(x)?.minus(x)?.minus(&x.transposed()?);
    let zeros = s.is_zero()?;
    let vanishes = others(&zeros.converted(s.dtype())?)?.is_zero()?.not()?.or(&on_diagonal(a)?)?;
    let logs = others(&s.fill(&zeros, 1.0)?.mapped(Map::Log)?)?;
    let p = logs.fill(&vanishes, 0.0)?.mapped(Map::Exp)?.fill(&vanishes, 0.0)?;

    let m = Product::outer(&Product::inner(&u, grad).value()?, &vt).value()?;
    let sums = product(&p, &diagonal(&m)?.sum_to(s.dims())?)?.fill(&off_diagonal(a)?, 0.0)?;
    let k = sums.minus(&p.times(&m.transposed()?)?)?;
    product(&product(&u, &k)?, &vt)?.times(&orientation(&u, &vt)?)
}
