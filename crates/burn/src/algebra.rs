//! Burn's tensors as the algebra that rules are written in.

use std::cmp::Ordering;

use batchlin_core::{Algebra, Dtype, Error, Map, Result, broadcast};
use burn_core::backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn_core::backend::tensor::IndexingUpdateOp;
use burn_core::backend::{
    BoolDType, DType, Dispatch as B, DispatchTensor, Shape, Slice, TensorData, TensorMetadata,
    get_device_settings,
};

const DTYPES: [(DType, Dtype); 8] = [
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::Flex32, Dtype::Flex32),
    (DType::F64, Dtype::F64),
    (DType::U32, Dtype::U32),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
];

pub(crate) fn our_dtype(dtype: DType) -> Dtype {
    DTYPES.iter().find(|pair| pair.0 == dtype).map_or(Dtype::Other, |pair| pair.1)
}

pub(crate) fn their_dtype(dtype: Dtype) -> DType {
    DTYPES.iter().find(|pair| pair.1 == dtype).map_or(DType::U8, |pair| pair.0)
}

pub(crate) fn shape(dims: &[usize]) -> Shape {
    dims.iter().copied().collect()
}

/// A tensor of any kind, as core sees it. Terms that meet in an operation have the same rank.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    pub tensor: DispatchTensor,
    dims: Shape,
}

impl From<DispatchTensor> for Term {
    fn from(tensor: DispatchTensor) -> Self {
        Self { dims: tensor.shape(), tensor }
    }
}

type Reshape = fn(DispatchTensor, Shape) -> DispatchTensor;

impl Term {
    pub fn own(&self) -> DispatchTensor {
        self.tensor.clone()
    }

    fn mask_dtype(&self) -> BoolDType {
        get_device_settings::<B>(&self.tensor.device()).bool_dtype
    }

    /// In another shape, by the first op for floats, the second for integers, or the third for masks.
    fn shaped(&self, dims: &[usize], [float, int, mask]: [Reshape; 3]) -> Result<Self> {
        let dtype = self.tensor.dtype();
        let op = if dtype.is_float() {
            float
        } else if dtype.is_bool() {
            mask
        } else {
            int
        };
        Ok(if self.dims() == dims { self.clone() } else { op(self.own(), shape(dims)).into() })
    }

    /// Both in their common shape, since not every backend broadcasts masks.
    fn beside(&self, other: &Self) -> Result<(DispatchTensor, DispatchTensor)> {
        let dims = broadcast(&self.dims, &other.dims).expect("the terms of a rule broadcast");
        Ok((self.expanded(&dims)?.tensor, other.expanded(&dims)?.tensor))
    }
}

impl Algebra for Term {
    type Error = Error;

    fn dims(&self) -> &[usize] {
        &self.dims
    }

    fn dtype(&self) -> Dtype {
        our_dtype(self.tensor.dtype())
    }

    fn converted(&self, dtype: Dtype) -> Result<Self> {
        Ok(match (self.tensor.dtype(), their_dtype(dtype)) {
            (own, dtype) if own == dtype => self.clone(),
            (own, dtype) if own.is_bool() => B::bool_into_float(self.own(), dtype.into()).into(),
            (_, dtype) => B::float_cast(self.own(), dtype.into()).into(),
        })
    }

    fn full(&self, value: f64, dims: &[usize], dtype: Dtype) -> Result<Self> {
        let (device, dtype) = (&self.tensor.device(), their_dtype(dtype));
        // Fusion may join a fill to an operation on an empty tensor, and then launches neither.
        if self.is_empty() && !dims.contains(&0) {
            let one = TensorData::full_dtype(vec![1; dims.len()], value, dtype);
            return Self::from(B::float_from_data(one, device)).expanded(dims);
        }
        Ok(B::float_full(shape(dims), value.into(), device, dtype.into()).into())
    }

    fn plus(&self, other: &Self) -> Result<Self> {
        Ok(B::float_add(self.own(), other.own()).into())
    }

    fn minus(&self, other: &Self) -> Result<Self> {
        Ok(B::float_sub(self.own(), other.own()).into())
    }

    fn times(&self, other: &Self) -> Result<Self> {
        Ok(B::float_mul(self.own(), other.own()).into())
    }

    fn over(&self, other: &Self) -> Result<Self> {
        Ok(B::float_div(self.own(), other.own()).into())
    }

    fn negated(&self) -> Result<Self> {
        Ok(B::float_neg(self.own()).into())
    }

    fn mapped(&self, map: Map) -> Result<Self> {
        Ok(Self::from(match map {
            Map::Log => B::float_log(self.own()),
            Map::Exp => B::float_exp(self.own()),
            Map::Power(power) => B::float_powf_scalar(self.own(), power.into()),
        }))
    }

    fn slice(&self, dim: usize, start: usize, len: usize) -> Result<Self> {
        if len == self.dims[dim] {
            return Ok(self.clone());
        }
        let mut ranges: Vec<_> = self.dims.iter().map(|&size| Slice::from(0..size)).collect();
        ranges[dim] = Slice::from(start..start + len);
        let op = if self.tensor.dtype().is_float() { B::float_slice } else { B::int_slice };
        Ok(op(self.own(), &ranges).into())
    }

    fn join(&self, other: &Self, dim: usize) -> Result<Self> {
        Ok(B::float_cat(vec![self.own(), other.own()], dim).into())
    }

    fn reshaped(&self, dims: &[usize]) -> Result<Self> {
        self.shaped(dims, [B::float_reshape, B::int_reshape, B::bool_reshape])
    }

    fn expanded(&self, dims: &[usize]) -> Result<Self> {
        self.shaped(dims, [B::float_expand, B::int_expand, B::bool_expand])
    }

    fn permuted(&self, order: &[usize]) -> Result<Self> {
        Ok(B::float_permute(self.own(), order).into())
    }

    fn take_rows(&self, order: &Self) -> Result<Self> {
        Ok(B::float_gather(self.rank() - 2, self.own(), order.expanded(&self.dims)?.tensor).into())
    }

    fn put_rows(&self, order: &Self) -> Result<Self> {
        let (zeros, order) =
            (self.full(0.0, &self.dims, self.dtype())?, order.expanded(&self.dims)?);
        Ok(B::float_scatter(
            self.rank() - 2,
            zeros.tensor,
            order.tensor,
            self.own(),
            IndexingUpdateOp::Add,
        )
        .into())
    }

    fn sum(&self, dims: &[usize]) -> Result<Self> {
        Ok(dims.iter().copied().fold(self.own(), B::float_sum_dim).into())
    }

    fn compared(&self, order: Ordering, other: &Self) -> Result<Self> {
        let op = match (order, self.tensor.dtype().is_float()) {
            (Ordering::Less, false) => B::int_lower,
            (Ordering::Equal, false) => B::int_equal,
            (Ordering::Greater, false) => B::int_greater,
            (Ordering::Less, true) => B::float_lower,
            (Ordering::Equal, true) => B::float_equal,
            (Ordering::Greater, true) => B::float_greater,
        };
        Ok(op(self.own(), other.own(), self.mask_dtype()).into())
    }

    fn is_zero(&self) -> Result<Self> {
        Ok(B::float_equal_elem(self.own(), 0.0.into(), self.mask_dtype()).into())
    }

    fn is_non_finite(&self) -> Result<Self> {
        let dtype = self.mask_dtype();
        Ok(B::bool_or(B::float_is_nan(self.own(), dtype), B::float_is_inf(self.own(), dtype))
            .into())
    }

    fn and(&self, other: &Self) -> Result<Self> {
        self.beside(other).map(|(own, other)| B::bool_and(own, other).into())
    }

    fn or(&self, other: &Self) -> Result<Self> {
        self.beside(other).map(|(own, other)| B::bool_or(own, other).into())
    }

    fn not(&self) -> Result<Self> {
        Ok(B::bool_not(self.own()).into())
    }

    fn all(&self, dim: usize) -> Result<Self> {
        Ok(if self.dims[dim] == 1 { self.clone() } else { B::bool_all_dim(self.own(), dim).into() })
    }

    fn any(&self, dim: usize) -> Result<Self> {
        Ok(if self.dims[dim] == 1 { self.clone() } else { B::bool_any_dim(self.own(), dim).into() })
    }

    fn fill(&self, mask: &Self, value: f64) -> Result<Self> {
        self.beside(mask).map(|(own, mask)| B::float_mask_fill(own, mask, value.into()).into())
    }
}
