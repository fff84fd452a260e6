//! Candle's tensors as the matrices that the dense rules are written in.

use batchlin_core::Triangle;
use batchlin_core::rules::Algebra;
use batchlin_core::rules::dense::MatrixAlgebra;
use candle_core::{D, DType, Result, Tensor};

use super::identity_permutation;
use super::system::System;
use crate::algebra::Term;

impl Term {
    /// `order` as an index for every entry.
    fn row_index(&self, order: &Self) -> Result<Tensor> {
        order.0.unsqueeze(D::Minus1)?.broadcast_as(self.0.shape())?.contiguous()
    }
}

impl MatrixAlgebra for Term {
    fn transposed(&self) -> Result<Self> {
        self.0.t().map(Self)
    }

    fn matmul(&self, other: &Self) -> Result<Self> {
        // Candle's product, and its own backward pass, take at most two batch dims.
        let at = self.dims().len() - 2;
        let flat = |x: &Self| match at {
            0 | 1 => x.0.contiguous(),
            _ => x.0.flatten_to(at - 1)?.contiguous(),
        };
        let dims = [&self.dims()[..=at], &other.dims()[at + 1..]].concat();
        Self(flat(self)?.matmul(&flat(other)?)?).reshaped(&dims)
    }

    fn permuted(&self, order: &[usize]) -> Result<Self> {
        self.0.permute(order).map(Self)
    }

    fn solve_triangular(&self, b: &Self, triangle: Triangle) -> Result<Self> {
        System::triangle(&self.0, triangle).solve("solve_triangular", &b.0, false, false).map(Self)
    }

    fn outside(&self, triangle: Triangle) -> Result<Self> {
        let numbers = |dim| identity_permutation(self.0.dim(dim)?, DType::U32, self.0.device());
        let (rows, cols) = (numbers(D::Minus2)?.unsqueeze(1)?, numbers(D::Minus1)?.unsqueeze(0)?);
        let (far, near) = if triangle.is_lower() { (cols, rows) } else { (rows, cols) };
        if triangle.is_unit() { far.broadcast_ge(&near) } else { far.broadcast_gt(&near) }.map(Self)
    }

    fn take_rows(&self, order: &Self) -> Result<Self> {
        self.0.contiguous()?.gather(&self.row_index(order)?, D::Minus2).map(Self)
    }

    fn put_rows(&self, order: &Self) -> Result<Self> {
        self.0
            .zeros_like()?
            .scatter_add(&self.row_index(order)?, &self.0.contiguous()?, D::Minus2)
            .map(Self)
    }
}
