//! Factors of positive definite matrices, to use many times.

use batchlin_core::Result;
use batchlin_core::ops::cholesky;
use burn_core::tensor::{Int, Tensor};

use super::forward::{floats, integers, sure, term};
use crate::algebra::Term;

/// The factors `A = L Lᵀ` of a batch of `n × n` positive definite matrices.
///
/// An item whose [`info`](Self::info) is not 0 has NaN for all its results. Gradients go straight to
/// the matrix, and are symmetric. Cloning is cheap.
///
/// # Panics
/// Each method panics on a wrong shape, dtype or device, and says what it expected.
#[derive(Clone, Debug)]
pub struct Cholesky<const D: usize>(pub(super) cholesky::Cholesky<Term>);

impl<const D: usize> Cholesky<D> {
    /// Takes the lower triangles of `(.., n, n)` matrices for the factors, as when those are trained.
    /// Gradients go to `l`. Its diagonal may be negative; a zero or non-finite entry there sets the
    /// item's info. It does not wait for the device.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let l = Tensor::<2>::from_floats([[2., 99.], [1., -2.]], &device);
    /// Cholesky::from_factor(l).l().into_data().assert_eq(&[[2., 0.], [1., -2.]].into(), false);
    /// ```
    #[track_caller]
    pub fn from_factor(l: Tensor<D>) -> Self {
        Self(sure(cholesky::Cholesky::from_factor(&term(l))))
    }

    /// The `(.., n, n)` factors, with zeros above the diagonal. Those of the half types are F32.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[4., 2.], [2., 5.]], &device);
    /// a.cholesky().l().into_data().assert_eq(&[[2., 0.], [1., 2.]].into(), false);
    /// ```
    pub fn l(&self) -> Tensor<D> {
        floats(self.0.l.clone())
    }

    /// `(.., 1, 1)`: 0, or the 1-based index of the first pivot that is not positive and finite.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 3.], [3., 1.]], &device);
    /// assert_eq!(a.cholesky().info().into_scalar::<i32>(), 2);
    /// ```
    pub fn info(&self) -> Tensor<D, Int> {
        integers(self.0.info.clone())
    }

    /// Waits for the device, and looks for items that are not positive definite.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 3.], [3., 1.]], &device);
    /// assert!(a.cholesky().check().unwrap_err().to_string().contains("pivot 2"));
    /// ```
    ///
    /// # Errors
    /// `Error::NotPositiveDefinite`, which names the first.
    pub fn check(&self) -> Result<()> {
        self.0.check(self.info().into_data().iter())
    }

    /// Solves `A x = b` for `(.., n, r)` right sides.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[4., 2.], [2., 5.]], &device);
    /// let b = Tensor::<2>::from_floats([[8.], [12.]], &device);
    /// a.cholesky().solve(b).into_data().assert_eq(&[[1.], [2.]].into(), false);
    /// ```
    #[track_caller]
    pub fn solve(&self, b: Tensor<D>) -> Tensor<D> {
        floats(sure(self.0.solve("solve", &term(b), false)))
    }

    /// The inverses, which are exactly symmetric.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[4., 2.], [2., 5.]], &device);
    /// a.cholesky().inv().into_data().assert_eq(&[[0.3125, -0.125], [-0.125, 0.25]].into(), false);
    /// ```
    #[track_caller]
    pub fn inv(&self) -> Tensor<D> {
        floats(sure(self.0.inv()))
    }

    /// The logarithms of the determinants of `A`, `(.., 1, 1)`.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[4., 2.], [2., 5.]], &device);
    /// assert!((a.cholesky().logdet().into_scalar::<f32>() - 16f32.ln()).abs() < 1e-6);
    /// ```
    #[track_caller]
    pub fn logdet(&self) -> Tensor<D> {
        floats(sure(self.0.logdet()))
    }

    /// `log N(r; 0, A)` for `(.., n, 1)` residuals, with the 2π term, as `(.., 1, 1)`.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[4., 2.], [2., 5.]], &device);
    /// let r = Tensor::<2>::from_floats([[2.], [3.]], &device);
    /// assert!((a.cholesky().gaussian_log_prob(r).into_scalar::<f32>() + 4.22417).abs() < 1e-5);
    /// ```
    #[track_caller]
    pub fn gaussian_log_prob(&self, r: Tensor<D>) -> Tensor<D> {
        floats(sure(self.0.gaussian_log_prob(&term(r), false)))
    }
}
