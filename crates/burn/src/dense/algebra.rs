//! A backend's tensors as the matrices that the dense rules are written in.

use batchlin_core::rules::Algebra;
use batchlin_core::rules::dense::{Factored, MatrixAlgebra};
use batchlin_core::{Source, Task, Triangle};
use burn_core::backend::tensor::IndexingUpdateOp;
use burn_core::backend::{Shape, TensorMetadata};

use super::system::System;
use crate::algebra::{Result, Term, mask_dtype, zeros_like};
use crate::backend::{Kernels, run};
use crate::call::{Call, INDEX, shape};
use crate::slots::filled;

impl<B: Kernels> Term<B> {
    /// The dim of the rows.
    fn row_dim(&self) -> usize {
        self.dims().len() - 2
    }
}

impl<B: Kernels> MatrixAlgebra for Term<B> {
    fn transposed(&self) -> Result<Self> {
        Ok(Self::new(B::float_swap_dims(self.float(), self.row_dim(), self.row_dim() + 1)))
    }

    fn matmul(&self, other: &Self) -> Result<Self> {
        let (own, rows) = (self.dims(), self.row_dim());
        let spec = (shape(&own[..rows], own[rows], other.dims()[rows + 1]), self.float().dtype());
        let [product, ..] =
            run::<B>(Call::Product(spec), [Some(self.float()), Some(other.float())], None).floats;
        Ok(Self::new(filled(product)))
    }

    fn permuted(&self, order: &[usize]) -> Result<Self> {
        Ok(Self::new(B::float_permute(self.float(), order)))
    }

    fn solve_triangular(&self, b: &Self, triangle: Triangle) -> Result<Self> {
        System::new(Source::Triangle(triangle), self.float()).solve(b, false)
    }

    fn outside(&self, triangle: Triangle) -> Result<Self> {
        let (device, rows) = (self.float().device(), self.row_dim());
        let numbers = |dim: usize| {
            let mut dims = Shape::from_iter(self.dims().iter().map(|_| 1));
            dims[dim] = self.dims()[dim];
            B::int_reshape(B::int_arange(0..dims[dim] as i64, &device, INDEX.into()), dims)
        };
        let (rows, cols) = (numbers(rows), numbers(rows + 1));
        let (far, near) = if triangle.is_lower() { (cols, rows) } else { (rows, cols) };
        let compare = if triangle.is_unit() { B::int_greater_equal } else { B::int_greater };
        Ok(Self::of_mask(compare(far, near, mask_dtype::<B>(&device))))
    }

    fn take_rows(&self, order: &Self) -> Result<Self> {
        let order = order.expanded(self.dims()).order();
        Ok(Self::new(B::float_gather(self.row_dim(), self.float(), order)))
    }

    fn put_rows(&self, order: &Self) -> Result<Self> {
        let (zeros, order) = (zeros_like::<B>(&self.float()), order.expanded(self.dims()).order());
        let update = IndexingUpdateOp::Add;
        Ok(Self::new(B::float_scatter(self.row_dim(), zeros, order, self.float(), update)))
    }
}

impl<B: Kernels> Factored<Term<B>> for System<B> {
    fn solve(&self, b: &Term<B>, transposed: bool) -> Result<Term<B>> {
        let call = self.call_with("solve", Task::Solve { transposed }, &b.float());
        Ok(Term::new(self.result(call, Some(b.float()))))
    }

    fn inverse(&self) -> Result<Term<B>> {
        Ok(Term::new(self.result(self.call("inv", Task::Inverse), None)))
    }

    fn cofactor(&self) -> Result<Term<B>> {
        // The cofactors are the determinant's gradient for an incoming gradient of one.
        let dims = Shape::from_iter(self.a.shape().iter().map(|_| 1));
        let one = B::float_ones(dims, &self.a.device(), self.a.dtype().into());
        Ok(Term::new(self.result(self.call("det", Task::DetGrad { log: false }), Some(one))))
    }
}
