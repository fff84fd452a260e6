//! Factors of positive definite matrices, to use many times.

use batchlin_core::ops::cholesky;
use candle_core::{Result, Tensor};

use super::lu::entries;
use crate::algebra::Term;
use crate::fault::Fault;

/// The factors `A = L Lᵀ` of a batch of `n × n` positive definite matrices.
///
/// An item whose [`info`](Self::info) is not 0 has NaN for all its results. Gradients go straight to
/// the matrix, and are symmetric. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Cholesky(pub(super) cholesky::Cholesky<Term>);

impl Cholesky {
    /// Takes the lower triangles of `(.., n, n)` matrices for the factors, as when those are trained.
    /// Gradients go to `l`. Its diagonal may be negative; a zero or non-finite entry there sets the
    /// item's info. It does not wait for the device.
    ///
    /// ```
    /// # use batchlin::candle::Cholesky;
    /// # use candle_core::{Device, Tensor};
    /// let l = Tensor::new(&[[2f64, 99.], [1., -2.]], &Device::Cpu)?;
    /// assert_eq!(Cholesky::from_factor(&l)?.logdet()?.to_scalar::<f64>()?, 16f64.ln());
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the matrices are not square or not floating.
    pub fn from_factor(l: &Tensor) -> Result<Self> {
        Ok(Self(cholesky::Cholesky::from_factor(&l.into())?))
    }

    /// The `(.., n, n)` factors, with zeros above the diagonal. Those of the half types are F32.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[4f64, 2.], [2., 5.]], &Device::Cpu)?;
    /// assert_eq!(a.cholesky()?.l().to_vec2::<f64>()?, [[2., 0.], [1., 2.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn l(&self) -> &Tensor {
        &self.0.l.0
    }

    /// `(..)` in U32: 0, or the 1-based index of the first pivot that is not positive and finite.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 3.], [3., 1.]], &Device::Cpu)?;
    /// assert_eq!(a.cholesky()?.info().to_scalar::<u32>()?, 2);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn info(&self) -> &Tensor {
        &self.0.info.0
    }

    /// Waits for the device, and makes an error of the first item that is not positive definite.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 3.], [3., 1.]], &Device::Cpu)?;
    /// assert!(a.cholesky()?.check().is_err());
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an item's info is not 0. The message has its batch index and its pivot.
    pub fn check(&self) -> Result<()> {
        Ok(self.0.check(entries(self.info())?.into_iter()).map_err(Fault::from)?)
    }

    /// Solves `A X = B` for `(.., n, r)` right sides, whose batch dims broadcast with the factors'.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[4f64, 2.], [2., 5.]], &Device::Cpu)?;
    /// let b = Tensor::new(&[[8f64], [12.]], &Device::Cpu)?;
    /// assert_eq!(a.cholesky()?.solve(&b)?.to_vec2::<f64>()?, [[1.], [2.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `b` differs from the factors in size, batch, dtype or device.
    pub fn solve(&self, b: &Tensor) -> Result<Tensor> {
        Ok(self.0.solve("solve", &b.into(), false)?.0)
    }

    /// Like [`solve`](Self::solve), for `(.., n)` right sides.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[4f64, 2.], [2., 5.]], &Device::Cpu)?;
    /// let b = Tensor::new(&[8f64, 12.], &Device::Cpu)?;
    /// assert_eq!(a.cholesky()?.solve_vec(&b)?.to_vec1::<f64>()?, [1., 2.]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `b` differs from the factors in size, batch, dtype or device.
    pub fn solve_vec(&self, b: &Tensor) -> Result<Tensor> {
        Ok(self.0.solve("solve_vec", &b.into(), true)?.0)
    }

    /// The `(.., n, n)` inverses, which are exactly symmetric.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[4f64, 2.], [2., 5.]], &Device::Cpu)?;
    /// assert_eq!(a.cholesky()?.inv()?.to_vec2::<f64>()?, [[0.3125, -0.125], [-0.125, 0.25]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out, or the device fails.
    pub fn inv(&self) -> Result<Tensor> {
        Ok(self.0.inv()?.0)
    }

    /// The `(..)` logarithms of the determinants of `A`.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[4f64, 2.], [2., 5.]], &Device::Cpu)?;
    /// assert_eq!(a.cholesky()?.logdet()?.to_scalar::<f64>()?, 16f64.ln());
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If memory runs out, or the device fails.
    pub fn logdet(&self) -> Result<Tensor> {
        Ok(self.0.logdet()?.0)
    }

    /// `log N(r; 0, A)` for `(.., n)` residuals, with the 2π term. The batch dims broadcast.
    ///
    /// ```
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[4f64, 2.], [2., 5.]], &Device::Cpu)?;
    /// let r = Tensor::new(&[2f64, 3.], &Device::Cpu)?;
    /// let log_prob = a.cholesky()?.gaussian_log_prob(&r)?.to_scalar::<f64>()?;
    /// assert!((log_prob + 1. + (8. * std::f64::consts::PI).ln()).abs() < 1e-12);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `r` differs from the factors in size, batch, dtype or device.
    pub fn gaussian_log_prob(&self, r: &Tensor) -> Result<Tensor> {
        Ok(self.0.gaussian_log_prob(&r.into(), true)?.0)
    }
}
