//! The tensor methods.

use batchlin_core::ops::lu::{self, System};
use batchlin_core::ops::{cholesky, norm, product};
use batchlin_core::{Pivoting, Source, Triangle};
use candle_core::{Result, Tensor};

use super::cholesky::Cholesky;
use super::lu::Lu;
use super::ops::PivotsToPermutationOp;
use crate::algebra::Term;
use crate::device::our_dtype;

mod sealed {
    pub trait Sealed {}
    impl Sealed for candle_core::Tensor {}
}

/// Linear algebra on the last two dims of a tensor; `..` stands for any batch dims, or none.
///
/// Every floating result is differentiable. F16 and BF16 are computed in F32.
pub trait LinalgExt: sealed::Sealed {
    /// Factors `(.., m, n)` matrices as `P L U`, with partial pivoting.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.packed().to_vec2::<f64>()?, [[4., 2.], [0.25, 1.5]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the tensor is not floating or has fewer than two dims.
    fn lu(&self) -> Result<Lu>;

    /// Like [`lu`](Self::lu), with a choice of pivoting.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let lu = a.lu_with(batchlin::Pivoting::None)?;
    /// assert_eq!(lu.packed().to_vec2::<f64>()?, [[1., 2.], [4., -6.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the tensor is not floating or has fewer than two dims.
    fn lu_with(&self, pivoting: Pivoting) -> Result<Lu>;

    /// Solves `A X = B` for `(.., n, n)` matrices and `(.., n, r)` right sides, whose batch dims
    /// broadcast. A singular or non-finite item's solution is NaN.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let b = Tensor::new(&[[5f64], [8.]], &Device::Cpu)?;
    /// assert_eq!(a.solve(&b)?.to_vec2::<f64>()?, [[1.], [2.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square, or `b` differs from them in size, batch, dtype or device.
    fn solve(&self, b: &Tensor) -> Result<Tensor>;

    /// Like [`solve`](Self::solve), for `(.., n)` right sides.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let b = Tensor::new(&[5f64, 8.], &Device::Cpu)?;
    /// assert_eq!(a.solve_vec(&b)?.to_vec1::<f64>()?, [1., 2.]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square, or `b` differs from them in size, batch, dtype or device.
    fn solve_vec(&self, b: &Tensor) -> Result<Tensor>;

    /// Like [`solve`](Self::solve), with one triangle of each matrix. The other entries may hold
    /// anything, and their gradient is zero.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let b = Tensor::new(&[[5f64], [8.]], &Device::Cpu)?;
    /// let x = a.solve_triangular(&b, batchlin::Triangle::Lower)?;
    /// assert_eq!(x.to_vec2::<f64>()?, [[5.], [-6.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square, or `b` differs from them in size, batch, dtype or device.
    fn solve_triangular(&self, b: &Tensor, triangle: Triangle) -> Result<Tensor>;

    /// The inverses of `(.., n, n)` matrices. That of a singular or non-finite one is NaN.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[0f64, 2.], [4., 0.]], &Device::Cpu)?;
    /// assert_eq!(a.inv()?.to_vec2::<f64>()?, [[0., 0.25], [0.5, 0.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square or not floating.
    fn inv(&self) -> Result<Tensor>;

    /// The `(..)` determinants. The product of the pivots overflows only if its value does, but as in
    /// LAPACK the elimination can for entries near the largest number. It has its true gradient at a
    /// singular matrix too.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// assert_eq!(a.det()?.to_scalar::<f64>()?, -6.);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square or not floating.
    fn det(&self) -> Result<Tensor>;

    /// The sign and the logarithm of the magnitude of each determinant: `(0, -inf)` if it is zero.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let (sign, log) = a.slogdet()?;
    /// assert_eq!((sign.to_scalar::<f64>()?, log.to_scalar::<f64>()?), (-1., 6f64.ln()));
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square or not floating.
    fn slogdet(&self) -> Result<(Tensor, Tensor)>;

    /// The products of `(.., m, k)` and `(.., k, n)` matrices, whose batch dims broadcast. Any views are
    /// read where they lie. [`Product`](super::Product) also transposes, scales and adds.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[4f64, 2.], [2., 5.]], &Device::Cpu)?;
    /// let b = Tensor::new(&[[1f64], [2.]], &Device::Cpu)?;
    /// assert_eq!(a.bmm(&b)?.to_vec2::<f64>()?, [[8.], [12.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the tensors are not floating, or differ in inner size, batch, dtype or device.
    fn bmm(&self, b: &Tensor) -> Result<Tensor>;

    /// The `(..)` sums of the squares of `(.., m, n)` matrices: one node, where `sqr` and `sum` are
    /// several passes backward.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[4f64, 2.], [2., 5.]], &Device::Cpu)?;
    /// assert_eq!(a.squared_norm()?.to_scalar::<f64>()?, 49.);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the tensor is not floating or has fewer than two dims.
    fn squared_norm(&self) -> Result<Tensor>;

    /// Factors `(.., n, n)` positive definite matrices as `L Lᵀ`. It reads both triangles, and takes
    /// their mean.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[4f64, 2.], [2., 5.]], &Device::Cpu)?;
    /// assert_eq!(a.cholesky()?.l().to_vec2::<f64>()?, [[2., 0.], [1., 2.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square or not floating.
    fn cholesky(&self) -> Result<Cholesky>;

    /// `log N(r; 0, A)` for `(.., n, n)` covariances and `(.., n)` residuals, with the 2π term. It is NaN
    /// where `A` is not positive definite. A covariance that the batch shares is factored once.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[4f64, 2.], [2., 5.]], &Device::Cpu)?;
    /// let log_prob = a.gaussian_log_prob(&Tensor::new(&[2f64, 3.], &Device::Cpu)?)?;
    /// assert!((log_prob.to_scalar::<f64>()? + 1. + (8. * std::f64::consts::PI).ln()).abs() < 1e-12);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square, or `r` differs from them in size, batch, dtype or device.
    fn gaussian_log_prob(&self, r: &Tensor) -> Result<Tensor>;

    /// Turns `(.., k)` pivots into `(.., size)` permutations of the same dtype. On a GPU it waits
    /// for the check of the pivots.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let pivots = Tensor::new(&[2u32, 2], &Device::Cpu)?;
    /// assert_eq!(pivots.pivots_to_permutation(4)?.to_vec1::<u32>()?, [2, 0, 1, 3]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the dtype is not U32, I32 or I64, `size < k`, or a pivot lies outside `0..size`.
    fn pivots_to_permutation(&self, size: usize) -> Result<Tensor>;
}

fn matrix(a: &Tensor) -> System<Term> {
    System::new(Source::Matrix(Pivoting::Partial), a.into())
}

impl LinalgExt for Tensor {
    fn lu(&self) -> Result<Lu> {
        self.lu_with(Pivoting::Partial)
    }

    fn lu_with(&self, pivoting: Pivoting) -> Result<Lu> {
        Ok(Lu(lu::Lu::new(self.into(), pivoting)?))
    }

    fn solve(&self, b: &Tensor) -> Result<Tensor> {
        Ok(matrix(self).solve("solve", &b.into(), false, false)?.0)
    }

    fn solve_vec(&self, b: &Tensor) -> Result<Tensor> {
        Ok(matrix(self).solve("solve_vec", &b.into(), true, false)?.0)
    }

    fn solve_triangular(&self, b: &Tensor, triangle: Triangle) -> Result<Tensor> {
        let system = System::<Term>::new(Source::Triangle(triangle), self.into());
        Ok(system.solve("solve_triangular", &b.into(), false, false)?.0)
    }

    fn inv(&self) -> Result<Tensor> {
        Ok(matrix(self).inv(our_dtype(self.dtype()))?.0)
    }

    fn det(&self) -> Result<Tensor> {
        Ok(matrix(self).det(our_dtype(self.dtype()))?.0)
    }

    fn slogdet(&self) -> Result<(Tensor, Tensor)> {
        let (sign, log) = matrix(self).slogdet(our_dtype(self.dtype()))?;
        Ok((sign.0, log.0))
    }

    fn bmm(&self, b: &Tensor) -> Result<Tensor> {
        Ok(product::Product::<Term>::new(self.into(), b.into()).compute("bmm")?.0)
    }

    fn squared_norm(&self) -> Result<Tensor> {
        Ok(norm::squared_norm::<Term>(&self.into())?.0)
    }

    fn cholesky(&self) -> Result<Cholesky> {
        Ok(Cholesky(cholesky::Cholesky::new(&self.into())?))
    }

    fn gaussian_log_prob(&self, r: &Tensor) -> Result<Tensor> {
        Ok(cholesky::gaussian_log_prob::<Term>(&self.into(), &r.into(), true)?.0)
    }

    fn pivots_to_permutation(&self, size: usize) -> Result<Tensor> {
        PivotsToPermutationOp::new(size).apply(self)
    }
}
