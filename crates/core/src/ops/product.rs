//! Products of matrices, for the derivative rules.

use crate::algebra::cut_into_runs;
use crate::{
    Args, Dims, Matrices, Named, Op, Outcome, Slots, Spec, Tensor, View, call, filled, slots,
};

/// The product of two arguments with the same batch dims, in their own precision. A backend needs a
/// kernel only where the framework's product would round F32 to TF32.
#[derive(Clone, Copy, Debug)]
pub struct Product;

impl Product {
    /// Where the entries of a factor lie.
    pub fn layout(factor: View) -> Matrices {
        Matrices::of(factor.dims, factor.strides, &factor.dims[..factor.dims.len() - 2])
    }
}

impl Named for Product {
    fn name(&self) -> &'static str {
        "product"
    }
}

impl Op for Product {
    fn signature<T: Tensor>(&self, [left, right, ..]: &Slots<Spec>) -> Slots<Spec> {
        let [left, right] = [left, right].map(|factor| filled(factor.as_ref()));
        let last = left.dims.len() - 1;
        slots([Some(Spec::new(&[&left.dims[..last], &right.dims[last..]], left.dtype))])
    }

    fn decompose<T: Tensor>(&self, [left, right, ..]: Args<T>) -> Outcome<T, Option<Slots<T>>> {
        Ok(Some(slots([Some(filled(left).matmul(filled(right))?)])))
    }
}

/// The product of matrices that are not empty.
pub fn product<T: Tensor>(left: &T, right: &T) -> Outcome<T> {
    let [product, ..] = call(&Product, slots([Some(left), Some(right)]))?;
    Ok(filled(product))
}

/// `p qᵀ`, summed over the batch dims that `dims` lacks, without forming a term for each item.
pub fn summed_outer<T: Tensor>(p: &T, q: &T, dims: &[usize]) -> Outcome<T> {
    /// The terms that one product may add. Longer sums are cut, for their accuracy.
    const RUN: usize = 1024;
    let (own, rows) = (p.dims(), p.rank() - 2);
    let added = own.len() - dims.len();
    // The summed batch dims join the columns, which the product sums over anyway.
    let (summed, kept): (Dims, Dims) =
        (0..rows).partition(|&dim| dim < added || dims[dim - added] != own[dim]);
    let size = |dims: &[usize]| dims.iter().map(|&dim| own[dim]).product::<usize>();
    let (count, n, terms) = (size(&kept), own[rows], size(&summed) * own[rows + 1]);
    let outer = |p: &T, q: &T| product(p, &q.transposed()?);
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
