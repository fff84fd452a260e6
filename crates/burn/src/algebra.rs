//! A backend's tensors as the algebra that derivative rules are written in.

use std::convert::Infallible;

use batchlin_core::broadcast;
use batchlin_core::rules::Algebra;
use batchlin_core::tridiagonal::rules::BandAlgebra;
use burn_core::backend::tensor::{BoolTensor, FloatTensor, IntTensor};
use burn_core::backend::{
    Backend, BoolDType, DType, Shape, Slice, TensorMetadata, get_device_settings,
};

use crate::check::compute_dtype;

pub(crate) type Result<T> = std::result::Result<T, Infallible>;

/// The value of a rule, since Burn's operations return no errors.
pub(crate) fn sure<T>(result: Result<T>) -> T {
    let Ok(value) = result;
    value
}

/// A tensor in a rule. Terms that meet in an operation have the same rank.
#[derive(Clone)]
pub(crate) struct Term<B: Backend> {
    value: Value<B>,
    dims: Shape,
}

#[derive(Clone)]
enum Value<B: Backend> {
    Float(FloatTensor<B>),
    Mask(BoolTensor<B>),
    Order(IntTensor<B>),
}

pub(crate) fn cast<B: Backend>(tensor: FloatTensor<B>, dtype: DType) -> FloatTensor<B> {
    if tensor.dtype() == dtype { tensor } else { B::float_cast(tensor, dtype.into()) }
}

pub(crate) fn zeros_like<B: Backend>(tensor: &FloatTensor<B>) -> FloatTensor<B> {
    B::float_zeros(tensor.shape(), &tensor.device(), tensor.dtype().into())
}

pub(crate) fn mask_dtype<B: Backend>(device: &B::Device) -> BoolDType {
    get_device_settings::<B>(device).bool_dtype
}

fn shape(dims: &[usize]) -> Shape {
    dims.iter().copied().collect()
}

impl<B: Backend> Term<B> {
    /// Rules compute in F32 for the half types.
    pub fn new(tensor: FloatTensor<B>) -> Self {
        let (dims, dtype) = (tensor.shape(), compute_dtype(tensor.dtype()));
        Self { dims, value: Value::Float(cast::<B>(tensor, dtype)) }
    }

    pub fn of_mask(mask: BoolTensor<B>) -> Self {
        Self { dims: mask.shape(), value: Value::Mask(mask) }
    }

    /// A permutation of rows, `(.., m, 1)`.
    pub fn of_order(order: IntTensor<B>) -> Self {
        Self { dims: order.shape(), value: Value::Order(order) }
    }

    pub fn float(&self) -> FloatTensor<B> {
        let Value::Float(tensor) = &self.value else { unreachable!("rules compute on floats") };
        tensor.clone()
    }

    pub fn rounded(&self, dtype: DType) -> FloatTensor<B> {
        cast::<B>(self.float(), dtype)
    }

    /// The term repeated along its dims of 1.
    pub fn expanded(&self, dims: &[usize]) -> Self {
        if self.dims() == dims {
            return self.clone();
        }
        let value = match self.value.clone() {
            Value::Float(tensor) => Value::Float(B::float_expand(tensor, shape(dims))),
            Value::Mask(mask) => Value::Mask(B::bool_expand(mask, shape(dims))),
            Value::Order(order) => Value::Order(B::int_expand(order, shape(dims))),
        };
        Self { value, dims: shape(dims) }
    }

    pub fn order(&self) -> IntTensor<B> {
        let Value::Order(order) = &self.value else { unreachable!("rules permute by an order") };
        order.clone()
    }

    fn mask(&self) -> BoolTensor<B> {
        let Value::Mask(mask) = &self.value else { unreachable!("rules select by masks") };
        mask.clone()
    }

    /// Both in their common shape, since not every backend broadcasts masks.
    fn beside(&self, other: &Self) -> (Self, Self) {
        let dims = broadcast(&self.dims, &other.dims).expect("the terms of a rule broadcast");
        (self.expanded(&dims), other.expanded(&dims))
    }
}

impl<B: Backend> Algebra for Term<B> {
    type Error = Infallible;

    fn dims(&self) -> &[usize] {
        &self.dims
    }

    fn plus(&self, other: &Self) -> Result<Self> {
        Ok(Self::new(B::float_add(self.float(), other.float())))
    }

    fn minus(&self, other: &Self) -> Result<Self> {
        Ok(Self::new(B::float_sub(self.float(), other.float())))
    }

    fn times(&self, other: &Self) -> Result<Self> {
        Ok(Self::new(B::float_mul(self.float(), other.float())))
    }

    fn over(&self, other: &Self) -> Result<Self> {
        Ok(Self::new(B::float_div(self.float(), other.float())))
    }

    fn negated(&self) -> Result<Self> {
        Ok(Self::new(B::float_neg(self.float())))
    }

    fn slice(&self, dim: usize, start: usize, len: usize) -> Result<Self> {
        if len == self.dims[dim] {
            return Ok(self.clone());
        }
        let mut ranges: Vec<_> = self.dims.iter().map(|&size| Slice::from(0..size)).collect();
        ranges[dim] = Slice::from(start..start + len);
        Ok(Self::new(B::float_slice(self.float(), &ranges)))
    }

    fn join(&self, other: &Self, dim: usize) -> Result<Self> {
        Ok(Self::new(B::float_cat(vec![self.float(), other.float()], dim)))
    }

    fn reshaped(&self, dims: &[usize]) -> Result<Self> {
        if self.dims() == dims {
            return Ok(self.clone());
        }
        Ok(Self::new(B::float_reshape(self.float(), shape(dims))))
    }

    fn sum(&self, dims: &[usize]) -> Result<Self> {
        Ok(Self::new(dims.iter().copied().fold(self.float(), B::float_sum_dim)))
    }

    fn is_zero(&self) -> Result<Self> {
        let dtype = mask_dtype::<B>(&self.float().device());
        Ok(Self::of_mask(B::float_equal_elem(self.float(), 0.0.into(), dtype)))
    }

    fn is_non_finite(&self) -> Result<Self> {
        let dtype = mask_dtype::<B>(&self.float().device());
        let (nan, infinite) =
            (B::float_is_nan(self.float(), dtype), B::float_is_inf(self.float(), dtype));
        Ok(Self::of_mask(B::bool_or(nan, infinite)))
    }

    fn and(&self, other: &Self) -> Result<Self> {
        let (own, other) = self.beside(other);
        Ok(Self::of_mask(B::bool_and(own.mask(), other.mask())))
    }

    fn or(&self, other: &Self) -> Result<Self> {
        let (own, other) = self.beside(other);
        Ok(Self::of_mask(B::bool_or(own.mask(), other.mask())))
    }

    fn all(&self, dim: usize) -> Result<Self> {
        let single = self.dims[dim] == 1;
        Ok(if single { self.clone() } else { Self::of_mask(B::bool_all_dim(self.mask(), dim)) })
    }

    fn any(&self, dim: usize) -> Result<Self> {
        let single = self.dims[dim] == 1;
        Ok(if single { self.clone() } else { Self::of_mask(B::bool_any_dim(self.mask(), dim)) })
    }

    fn fill(&self, mask: &Self, value: f64) -> Result<Self> {
        let (own, mask) = self.beside(mask);
        Ok(Self::new(B::float_mask_fill(own.float(), mask.mask(), value.into())))
    }
}

impl<B: Backend> BandAlgebra for Term<B> {
    fn zeroed(&self) -> Result<Self> {
        Ok(Self::new(zeros_like::<B>(&self.float())))
    }
}
