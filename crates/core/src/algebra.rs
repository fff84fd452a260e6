//! The tensor operations that rules are written in.

use std::cmp::Ordering;

use crate::{Dims, Dtype, Map};

/// A value, by default a tensor, or the error of the framework that `T` belongs to.
pub type Outcome<T, Value = T> = Result<Value, <T as Algebra>::Error>;

/// A framework's tensor, as the rules see it. Floating results are differentiable, and binary
/// operations broadcast.
///
/// A *mask* is a tensor of truth values, in whatever type the framework compares into.
pub trait Algebra: Clone {
    /// The framework's error.
    type Error: From<crate::Error>;

    /// The shape.
    fn dims(&self) -> &[usize];
    /// The type of the entries.
    fn dtype(&self) -> Dtype;
    /// The same entries in another dtype. A mask gives zeros and ones.
    fn converted(&self, dtype: Dtype) -> Outcome<Self>;
    /// A constant on the same device.
    fn full(&self, value: f64, dims: &[usize], dtype: Dtype) -> Outcome<Self>;
    /// `self + other`.
    fn plus(&self, other: &Self) -> Outcome<Self>;
    /// `self - other`.
    fn minus(&self, other: &Self) -> Outcome<Self>;
    /// `self * other`, entry by entry.
    fn times(&self, other: &Self) -> Outcome<Self>;
    /// `self / other`, entry by entry.
    fn over(&self, other: &Self) -> Outcome<Self>;
    /// `-self`.
    fn negated(&self) -> Outcome<Self>;
    /// A function of each entry, as accurate as the framework has it.
    fn mapped(&self, map: Map) -> Outcome<Self>;
    /// `len` entries along `dim`, from `start`.
    fn slice(&self, dim: usize, start: usize, len: usize) -> Outcome<Self>;
    /// `self` and then `other` along `dim`.
    fn join(&self, other: &Self, dim: usize) -> Outcome<Self>;
    /// The same entries in another shape.
    fn reshaped(&self, dims: &[usize]) -> Outcome<Self>;
    /// A view that repeats `self` along its dims of 1.
    fn expanded(&self, dims: &[usize]) -> Outcome<Self>;
    /// Dim `i` of the result is dim `order[i]` of `self`.
    fn permuted(&self, order: &[usize]) -> Outcome<Self>;
    /// Row `i` of the result is row `order[i]` of `self`, for an `order` of shape `(.., m, 1)`.
    fn take_rows(&self, order: &Self) -> Outcome<Self>;
    /// Row `order[i]` of the result is row `i` of `self`.
    fn put_rows(&self, order: &Self) -> Outcome<Self>;
    /// The framework's own sum along `dims`, which stay with size 1.
    fn sum(&self, dims: &[usize]) -> Outcome<Self>;

    /// The number of dims.
    fn rank(&self) -> usize {
        self.dims().len()
    }

    /// Whether there are no entries.
    fn is_empty(&self) -> bool {
        self.dims().contains(&0)
    }

    /// In the type of the arithmetic, which rules compute in.
    fn widened(&self) -> Outcome<Self> {
        self.converted(self.dtype().compute())
    }

    /// One number, in the rank and the dtype of `self`.
    fn scalar(&self, value: f64) -> Outcome<Self> {
        self.full(value, &Dims::from_elem(1, self.rank()), self.dtype())
    }

    /// With the last two dims exchanged.
    fn transposed(&self) -> Outcome<Self> {
        let mut order: Dims = (0..self.rank()).collect();
        order.swap(self.rank() - 2, self.rank() - 1);
        self.permuted(&order)
    }

    /// The most terms that [`sum`](Self::sum) adds with an error of a few roundings. Added one
    /// after another, two million f32 terms are off by a percent.
    fn run_len(&self) -> usize {
        256
    }

    /// The sum over the dims that a tensor of shape `dims` was broadcast along.
    fn sum_to(&self, dims: &[usize]) -> Outcome<Self> {
        let own = self.dims();
        let added = own.len() - dims.len();
        let mut summed: Dims = (0..own.len())
            .filter(|&dim| own[dim] != 1 && (dim < added || dims[dim - added] == 1))
            .collect();
        if summed.is_empty() {
            return self.reshaped(dims);
        }
        if summed.iter().map(|&dim| own[dim]).product::<usize>() <= self.run_len() {
            return self.sum(&summed)?.reshaped(dims);
        }
        // The longest dim goes first, and leaves the least for the other passes.
        summed.sort_by_key(|&dim| std::cmp::Reverse(own[dim]));
        summed.iter().try_fold(self.clone(), |x, &dim| sum_in_runs(&x, dim))?.reshaped(dims)
    }

    /// The mask of the numbers that are in this order with `other`'s.
    fn compared(&self, order: Ordering, other: &Self) -> Outcome<Self>;
    /// The mask of entries that are zero.
    fn is_zero(&self) -> Outcome<Self>;
    /// The mask of entries that are infinite or NaN.
    fn is_non_finite(&self) -> Outcome<Self>;
    /// The mask that holds where both do.
    fn and(&self, other: &Self) -> Outcome<Self>;
    /// The mask that holds where either does.
    fn or(&self, other: &Self) -> Outcome<Self>;
    /// The mask that holds where this one does not.
    fn not(&self) -> Outcome<Self>;
    /// Whether a mask holds all along `dim`, which stays with size 1.
    fn all(&self, dim: usize) -> Outcome<Self>;
    /// Whether a mask holds anywhere along `dim`, which stays with size 1.
    fn any(&self, dim: usize) -> Outcome<Self>;
    /// `value` where `mask` holds, and `self` elsewhere.
    fn fill(&self, mask: &Self, value: f64) -> Outcome<Self>;
}

/// The sum along `dim`, as a tree whose nodes each add one run.
fn sum_in_runs<T: Algebra>(x: &T, dim: usize) -> Outcome<T> {
    if x.dims()[dim] < 2 * x.run_len() {
        return x.sum(&[dim]);
    }
    let mut dims = Dims::from_slice(x.dims());
    let (runs, left) = (dims[dim] / x.run_len(), dims[dim] % x.run_len());
    let whole = dims[dim] - left;
    dims[dim] = runs;
    let cut = [&dims[..=dim], &[x.run_len()], &dims[dim + 1..]].concat();
    let sums = x.slice(dim, 0, whole)?.reshaped(&cut)?.sum(&[dim + 1])?;
    let sum = sum_in_runs(&sums.reshaped(&dims)?, dim)?;
    if left == 0 { Ok(sum) } else { sum.plus(&x.slice(dim, whole, left)?.sum(&[dim])?) }
}
