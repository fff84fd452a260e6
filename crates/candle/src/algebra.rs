//! Candle's tensors as the algebra that derivative rules are written in.

use batchlin_core::rules::Algebra;
use candle_core::{Result, Tensor};

/// A tensor in a rule. Masks are `U8`.
#[derive(Clone)]
pub(crate) struct Term(pub Tensor);

impl From<&Tensor> for Term {
    fn from(tensor: &Tensor) -> Self {
        Self(tensor.clone())
    }
}

impl Algebra for Term {
    type Error = candle_core::Error;

    fn dims(&self) -> &[usize] {
        self.0.dims()
    }

    fn plus(&self, other: &Self) -> Result<Self> {
        self.0.broadcast_add(&other.0).map(Self)
    }

    fn minus(&self, other: &Self) -> Result<Self> {
        self.0.broadcast_sub(&other.0).map(Self)
    }

    fn times(&self, other: &Self) -> Result<Self> {
        self.0.broadcast_mul(&other.0).map(Self)
    }

    fn over(&self, other: &Self) -> Result<Self> {
        self.0.broadcast_div(&other.0).map(Self)
    }

    fn negated(&self) -> Result<Self> {
        self.0.neg().map(Self)
    }

    fn slice(&self, dim: usize, start: usize, len: usize) -> Result<Self> {
        self.0.narrow(dim, start, len).map(Self)
    }

    fn join(&self, other: &Self, dim: usize) -> Result<Self> {
        Tensor::cat(&[&self.0, &other.0], dim).map(Self)
    }

    fn reshaped(&self, dims: &[usize]) -> Result<Self> {
        if self.0.dims() == dims { Ok(self.clone()) } else { self.0.reshape(dims).map(Self) }
    }

    fn sum(&self, dims: &[usize]) -> Result<Self> {
        self.0.sum_keepdim(dims).map(Self)
    }

    fn run_len(&self) -> usize {
        // On CUDA, 1024 threads share each sum.
        if self.0.device().is_cuda() { 128 * 1024 } else { 256 }
    }

    fn is_zero(&self) -> Result<Self> {
        self.0.detach().eq(0.0).map(Self)
    }

    fn is_non_finite(&self) -> Result<Self> {
        let value = self.0.detach();
        value.sub(&value)?.ne(0.0).map(Self)
    }

    fn and(&self, other: &Self) -> Result<Self> {
        self.0.broadcast_minimum(&other.0).map(Self)
    }

    fn or(&self, other: &Self) -> Result<Self> {
        self.0.broadcast_maximum(&other.0).map(Self)
    }

    fn all(&self, dim: usize) -> Result<Self> {
        if self.dims()[dim] == 1 { Ok(self.clone()) } else { self.0.min_keepdim(dim).map(Self) }
    }

    fn any(&self, dim: usize) -> Result<Self> {
        if self.dims()[dim] == 1 { Ok(self.clone()) } else { self.0.max_keepdim(dim).map(Self) }
    }

    fn fill(&self, mask: &Self, value: f64) -> Result<Self> {
        let shape = self.0.shape().broadcast_shape_binary_op(mask.0.shape(), "fill")?;
        let zero = Tensor::zeros((), self.0.dtype(), self.0.device())?;
        let value = if value == 0.0 { zero } else { zero.affine(1.0, value)? };
        let own =
            if self.0.shape() == &shape { self.0.clone() } else { self.0.broadcast_as(&shape)? };
        mask.0.broadcast_as(&shape)?.where_cond(&value.broadcast_as(&shape)?, &own).map(Self)
    }
}
