//! Candle's tensors as the algebra that rules are written in.

use std::cmp::Ordering;

use batchlin_core::{Algebra, Dtype, Map};
use candle_core::{D, Tensor};

use crate::device::{our_dtype, their_dtype};
use crate::fault::{Fault, Result};

/// A tensor as core sees it. Masks are `U8`.
#[derive(Clone, Debug)]
pub(crate) struct Term(pub Tensor);

impl From<&Tensor> for Term {
    fn from(tensor: &Tensor) -> Self {
        Self(tensor.clone())
    }
}

fn term(result: candle_core::Result<Tensor>) -> Result<Term> {
    Ok(Term(result?))
}

impl Term {
    /// `self` if it is `already` what `op` would make it, since each op costs a node in the graph.
    fn unless(
        &self,
        already: bool,
        op: impl FnOnce(&Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<Self> {
        if already { Ok(self.clone()) } else { term(op(&self.0)) }
    }

    /// `order` as an index for every entry.
    fn row_index(&self, order: &Self) -> candle_core::Result<Tensor> {
        order.0.broadcast_as(self.0.shape())?.contiguous()
    }
}

impl Algebra for Term {
    type Error = Fault;

    fn dims(&self) -> &[usize] {
        self.0.dims()
    }

    fn dtype(&self) -> Dtype {
        our_dtype(self.0.dtype())
    }

    fn converted(&self, dtype: Dtype) -> Result<Self> {
        // On a GPU, Candle cannot convert an empty tensor.
        if self.is_empty() && self.dtype() != dtype && !self.0.device().is_cpu() {
            return self.full(0.0, self.dims(), dtype);
        }
        term(self.0.to_dtype(their_dtype(dtype)))
    }

    fn full(&self, value: f64, dims: &[usize], dtype: Dtype) -> Result<Self> {
        // Metal cannot make an empty buffer.
        let own = if dims.contains(&0) { &[] } else { dims };
        let zeros = Self(Tensor::zeros(own, their_dtype(dtype), self.0.device())?);
        zeros.unless(value == 0.0, |zeros| zeros.affine(1.0, value))?.expanded(dims)
    }

    fn plus(&self, other: &Self) -> Result<Self> {
        term(self.0.broadcast_add(&other.0))
    }

    fn minus(&self, other: &Self) -> Result<Self> {
        term(self.0.broadcast_sub(&other.0))
    }

    fn times(&self, other: &Self) -> Result<Self> {
        term(self.0.broadcast_mul(&other.0))
    }

    fn over(&self, other: &Self) -> Result<Self> {
        term(self.0.broadcast_div(&other.0))
    }

    fn negated(&self) -> Result<Self> {
        term(self.0.neg())
    }

    fn mapped(&self, map: Map) -> Result<Self> {
        term(match map {
            Map::Log => self.0.log(),
            Map::Exp => self.0.exp(),
            Map::Power(power) => self.0.powf(power),
        })
    }

    fn slice(&self, dim: usize, start: usize, len: usize) -> Result<Self> {
        term(self.0.narrow(dim, start, len))
    }

    fn join(&self, other: &Self, dim: usize) -> Result<Self> {
        term(Tensor::cat(&[&self.0, &other.0], dim))
    }

    fn reshaped(&self, dims: &[usize]) -> Result<Self> {
        self.unless(self.dims() == dims, |own| own.reshape(dims))
    }

    fn expanded(&self, dims: &[usize]) -> Result<Self> {
        self.unless(self.dims() == dims, |own| own.broadcast_as(dims))
    }

    fn permuted(&self, order: &[usize]) -> Result<Self> {
        self.unless(order.is_sorted(), |own| own.permute(order))
    }

    fn take_rows(&self, order: &Self) -> Result<Self> {
        term(self.0.contiguous()?.gather(&self.row_index(order)?, D::Minus2))
    }

    fn put_rows(&self, order: &Self) -> Result<Self> {
        term(self.0.zeros_like()?.scatter_add(
            &self.row_index(order)?,
            &self.0.contiguous()?,
            D::Minus2,
        ))
    }

    fn sum(&self, dims: &[usize]) -> Result<Self> {
        term(self.0.sum_keepdim(dims))
    }

    fn run_len(&self) -> usize {
        // On CUDA, 1024 threads share each sum.
        if self.0.device().is_cuda() { 128 * 1024 } else { 256 }
    }

    fn compared(&self, order: Ordering, other: &Self) -> Result<Self> {
        term(match order {
            Ordering::Less => self.0.broadcast_lt(&other.0),
            Ordering::Equal => self.0.broadcast_eq(&other.0),
            Ordering::Greater => self.0.broadcast_gt(&other.0),
        })
    }

    fn is_zero(&self) -> Result<Self> {
        term(self.0.detach().eq(0.0))
    }

    fn is_non_finite(&self) -> Result<Self> {
        let value = self.0.detach();
        term(value.sub(&value)?.ne(0.0))
    }

    fn and(&self, other: &Self) -> Result<Self> {
        term(self.0.broadcast_minimum(&other.0))
    }

    fn or(&self, other: &Self) -> Result<Self> {
        term(self.0.broadcast_maximum(&other.0))
    }

    fn not(&self) -> Result<Self> {
        term(self.0.eq(0u8))
    }

    fn all(&self, dim: usize) -> Result<Self> {
        self.unless(self.dims()[dim] == 1, |own| own.min_keepdim(dim))
    }

    fn any(&self, dim: usize) -> Result<Self> {
        self.unless(self.dims()[dim] == 1, |own| own.max_keepdim(dim))
    }

    fn fill(&self, mask: &Self, value: f64) -> Result<Self> {
        let shape = self.0.shape().broadcast_shape_binary_op(mask.0.shape(), "fill")?;
        let value = self.full(value, &[], self.dtype())?;
        let [mask, value, own] = [mask, &value, self].map(|x| x.expanded(shape.dims()));
        term(mask?.0.where_cond(&value?.0, &own?.0))
    }
}
