//! The tensor methods.

use batchlin_core::ops::lu::{self, System};
use batchlin_core::ops::{cholesky, norm, product};
use batchlin_core::{Dtype, Pivoting, Source, Triangle};
use burn_core::tensor::Tensor;

use super::cholesky::Cholesky;
use super::forward::{floats, sure, term};
use super::lu::Lu;
use crate::algebra::{Term, our_dtype};

mod sealed {
    pub trait Sealed {}
    impl<const D: usize> Sealed for burn_core::tensor::Tensor<D> {}
}

/// Linear algebra on the last two dims of a tensor.
///
/// Operands and results all have rank `D`: a reduced dim stays as 1, and a dim of 1 broadcasts.
/// Every floating result is differentiable, except the sign of [`slogdet`](Self::slogdet). A singular
/// or non-finite item gets NaN for its solution and inverse, and leaves the others as they are.
///
/// # Panics
/// Each method panics on a wrong shape, dtype or device, and says what it expected.
///
/// ```
/// # use burn_core as burn;
/// use batchlin::burn::LinalgExt;
/// use burn::tensor::{Device, Tensor};
///
/// let device = Device::flex().autodiff();
/// let a = Tensor::<3>::from_floats([[[2., 0.], [0., 4.]]], &device).require_grad();
/// let x = a.clone().solve(Tensor::ones([100, 2, 1], &device));
/// assert_eq!(x.dims(), [100, 2, 1]);
/// assert_eq!(a.grad(&x.sum().backward()).unwrap().dims(), [1, 2, 2]);
/// ```
pub trait LinalgExt<const D: usize>: sealed::Sealed + Sized {
    /// Factors `(.., m, n)` matrices as `P L U`, with partial pivoting.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// a.lu().packed().into_data().assert_eq(&[[4., 2.], [0.25, 1.5]].into(), false);
    /// ```
    fn lu(self) -> Lu<D>;

    /// Factors with or without pivoting.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// let lu = a.lu_with(batchlin::Pivoting::None);
    /// lu.packed().into_data().assert_eq(&[[1., 2.], [4., -6.]].into(), false);
    /// ```
    fn lu_with(self, pivoting: Pivoting) -> Lu<D>;

    /// Solves `A x = b` for `(.., n, n)` matrices and `(.., n, r)` right sides. A matrix that is
    /// shared by broadcasting is factored once.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// let b = Tensor::<2>::from_floats([[5.], [8.]], &device);
    /// a.solve(b).into_data().assert_eq(&[[1.], [2.]].into(), false);
    /// ```
    fn solve(self, b: Self) -> Self;

    /// Solves with one triangle of each matrix. The other entries may hold anything.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// let b = Tensor::<2>::from_floats([[5.], [8.]], &device);
    /// let x = a.solve_triangular(b, batchlin::Triangle::Upper);
    /// x.into_data().assert_eq(&[[-3.], [4.]].into(), false);
    /// ```
    fn solve_triangular(self, b: Self, triangle: Triangle) -> Self;

    /// The inverses. To apply one, [`solve`](Self::solve) is faster and more accurate.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[0., 2.], [4., 0.]], &device);
    /// a.inv().into_data().assert_eq(&[[0., 0.25], [0.5, 0.]].into(), false);
    /// ```
    fn inv(self) -> Self;

    /// The determinants, `(.., 1, 1)`. They have their true gradient at singular matrices too.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// assert_eq!(a.det().into_scalar::<f32>(), -6.);
    /// ```
    fn det(self) -> Self;

    /// The determinants' signs and the logarithms of their magnitudes, each `(.., 1, 1)`. A singular
    /// matrix gives `(0, -inf)`.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// let (sign, log) = a.slogdet();
    /// assert_eq!(sign.into_scalar::<f32>(), -1.);
    /// assert!((log.into_scalar::<f32>() - 6f32.ln()).abs() < 1e-6);
    /// ```
    fn slogdet(self) -> (Self, Self);

    /// The products of `(.., m, k)` and `(.., k, n)` matrices, in the full precision of their dtype.
    /// [`Product`](super::Product) also transposes, scales and adds.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[4., 2.], [2., 5.]], &device);
    /// let r = Tensor::<2>::from_floats([[2.], [3.]], &device);
    /// a.bmm(r).into_data().assert_eq(&[[14.], [19.]].into(), false);
    /// ```
    fn bmm(self, b: Self) -> Self;

    /// The sum of the squares of each matrix, `(.., 1, 1)`.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[4., 2.], [2., 5.]], &device);
    /// assert_eq!(a.squared_norm().into_scalar::<f32>(), 49.);
    /// ```
    fn squared_norm(self) -> Self;

    /// Factors `(.., n, n)` positive definite matrices as `L Lᵀ`. It reads both triangles, and takes
    /// their mean.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[4., 2.], [2., 5.]], &device);
    /// a.cholesky().l().into_data().assert_eq(&[[2., 0.], [1., 2.]].into(), false);
    /// ```
    fn cholesky(self) -> Cholesky<D>;

    /// `log N(r; 0, A)` for `(.., n, n)` covariances and `(.., n, 1)` residuals, with the 2π term, as
    /// `(.., 1, 1)`. It is NaN where `A` is not positive definite. A shared covariance is factored once.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[4., 2.], [2., 5.]], &device);
    /// let r = Tensor::<2>::from_floats([[2.], [3.]], &device);
    /// assert!((a.gaussian_log_prob(r).into_scalar::<f32>() + 4.22417).abs() < 1e-5);
    /// ```
    fn gaussian_log_prob(self, r: Self) -> Self;
}

fn matrix<const D: usize>(a: Tensor<D>) -> (Dtype, System<Term>) {
    (our_dtype(a.dtype()), System::new(Source::Matrix(Pivoting::Partial), term(a)))
}

impl<const D: usize> LinalgExt<D> for Tensor<D> {
    #[track_caller]
    fn lu(self) -> Lu<D> {
        self.lu_with(Pivoting::Partial)
    }

    #[track_caller]
    fn lu_with(self, pivoting: Pivoting) -> Lu<D> {
        Lu(sure(lu::Lu::new(term(self), pivoting)))
    }

    #[track_caller]
    fn solve(self, b: Self) -> Self {
        floats(sure(matrix(self).1.solve("solve", &term(b), false, false)))
    }

    #[track_caller]
    fn solve_triangular(self, b: Self, triangle: Triangle) -> Self {
        let system = System::new(Source::Triangle(triangle), term(self));
        floats(sure(system.solve("solve_triangular", &term(b), false, false)))
    }

    #[track_caller]
    fn inv(self) -> Self {
        let (dtype, system) = matrix(self);
        floats(sure(system.inv(dtype)))
    }

    #[track_caller]
    fn det(self) -> Self {
        let (dtype, system) = matrix(self);
        floats(sure(system.det(dtype)))
    }

    #[track_caller]
    fn slogdet(self) -> (Self, Self) {
        let (dtype, system) = matrix(self);
        let (sign, log) = sure(system.slogdet(dtype));
        (floats(sign), floats(log))
    }

    #[track_caller]
    fn bmm(self, b: Self) -> Self {
        floats(sure(product::Product::new(term(self), term(b)).compute("bmm")))
    }

    #[track_caller]
    fn squared_norm(self) -> Self {
        floats(sure(norm::squared_norm(&term(self))))
    }

    #[track_caller]
    fn cholesky(self) -> Cholesky<D> {
        Cholesky(sure(cholesky::Cholesky::new(&term(self))))
    }

    #[track_caller]
    fn gaussian_log_prob(self, r: Self) -> Self {
        floats(sure(cholesky::gaussian_log_prob(&term(self), &term(r), false)))
    }
}
