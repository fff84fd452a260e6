//! The tensor operations that rules are written in.

use crate::Dims;

/// A framework's tensor, as the rules see it. Floating results are differentiable, and binary
/// operations broadcast.
///
/// A *mask* is a tensor of truth values, in whatever type the framework compares into.
pub trait Algebra: Clone {
    /// The framework's error.
    type Error;

    /// The shape.
    fn dims(&self) -> &[usize];
    /// `self + other`.
    fn plus(&self, other: &Self) -> Result<Self, Self::Error>;
    /// `self - other`.
    fn minus(&self, other: &Self) -> Result<Self, Self::Error>;
    /// `self * other`, entry by entry.
    fn times(&self, other: &Self) -> Result<Self, Self::Error>;
    /// `self / other`, entry by entry.
    fn over(&self, other: &Self) -> Result<Self, Self::Error>;
    /// `-self`.
    fn negated(&self) -> Result<Self, Self::Error>;
    /// `len` entries along `dim`, from `start`.
    fn slice(&self, dim: usize, start: usize, len: usize) -> Result<Self, Self::Error>;
    /// `self` and then `other` along `dim`.
    fn join(&self, other: &Self, dim: usize) -> Result<Self, Self::Error>;
    /// The same entries in another shape.
    fn reshaped(&self, dims: &[usize]) -> Result<Self, Self::Error>;
    /// The framework's own sum along `dims`, which stay with size 1.
    fn sum(&self, dims: &[usize]) -> Result<Self, Self::Error>;

    /// The most terms that [`sum`](Self::sum) adds with an error of a few roundings. Added one
    /// after another, two million f32 terms are off by a percent.
    fn run_len(&self) -> usize {
        256
    }

    /// The sum over the dims that a tensor of shape `dims` was broadcast along.
    fn sum_to(&self, dims: &[usize]) -> Result<Self, Self::Error> {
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

    /// The mask of entries that are zero.
    fn is_zero(&self) -> Result<Self, Self::Error>;
    /// The mask of entries that are infinite or NaN.
    fn is_non_finite(&self) -> Result<Self, Self::Error>;
    /// The mask that holds where both do.
    fn and(&self, other: &Self) -> Result<Self, Self::Error>;
    /// The mask that holds where either does.
    fn or(&self, other: &Self) -> Result<Self, Self::Error>;
    /// Whether a mask holds all along `dim`, which stays with size 1.
    fn all(&self, dim: usize) -> Result<Self, Self::Error>;
    /// Whether a mask holds anywhere along `dim`, which stays with size 1.
    fn any(&self, dim: usize) -> Result<Self, Self::Error>;
    /// `value` where `mask` holds, and `self` elsewhere.
    fn fill(&self, mask: &Self, value: f64) -> Result<Self, Self::Error>;
}

/// The sum along `dim`, as a tree whose nodes each add one run.
fn sum_in_runs<T: Algebra>(x: &T, dim: usize) -> Result<T, T::Error> {
    if x.dims()[dim] < 2 * x.run_len() {
        return x.sum(&[dim]);
    }
    let (runs, rest) = cut_into_runs(x, dim, x.run_len())?;
    let mut dims = Dims::from_slice(runs.dims());
    dims.remove(dim + 1);
    let sum = sum_in_runs(&runs.sum(&[dim + 1])?.reshaped(&dims)?, dim)?;
    rest.map_or(Ok(sum.clone()), |rest| sum.plus(&rest.sum(&[dim])?))
}

/// The whole runs of `len` along `dim`, which becomes the two dims `(runs, len)`, and what is left.
pub(super) fn cut_into_runs<T: Algebra>(
    x: &T,
    dim: usize,
    len: usize,
) -> Result<(T, Option<T>), T::Error> {
    let mut dims = Dims::from_slice(x.dims());
    let (runs, left) = (dims[dim] / len, dims[dim] % len);
    dims[dim] = len;
    dims.insert(dim, runs);
    let rest = (left > 0).then(|| x.slice(dim, runs * len, left)).transpose()?;
    Ok((x.slice(dim, 0, runs * len)?.reshaped(&dims)?, rest))
}
