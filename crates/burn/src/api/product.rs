//! Products of matrices, with what surrounds them in the same node.

use batchlin_core::ops::product;
use burn_core::tensor::Tensor;

use super::forward::{floats, sure, term};
use crate::algebra::Term;

/// `c + alpha a b` as one kernel and one node of the graph, in the full precision of its dtype.
///
/// Each step sets its option, so calling it again replaces the first.
#[derive(Clone, Debug)]
pub struct Product<const D: usize>(product::Product<Term>);

impl<const D: usize> Product<D> {
    /// `a b`, for `(.., m, k)` and `(.., k, n)` matrices whose batch dims of 1 broadcast.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let x = Tensor::<2>::from_floats([[1., 2.]], &device);
    /// assert_eq!(Product::new(x.clone(), x.transpose()).compute().into_scalar::<f32>(), 5.);
    /// ```
    pub fn new(a: Tensor<D>, b: Tensor<D>) -> Self {
        Self(product::Product::new(term(a), term(b)))
    }

    /// Takes the transpose of `a`, which is `(.., k, m)`.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let x = Tensor::<2>::from_floats([[1., 2.]], &device);
    /// assert_eq!(Product::new(x.clone(), x).transpose_a().compute().dims(), [2, 2]);
    /// ```
    #[must_use]
    pub fn transpose_a(mut self) -> Self {
        self.0.transposed[0] = true;
        self
    }

    /// Takes the transpose of `b`, which is `(.., n, k)`.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let x = Tensor::<2>::from_floats([[1., 2.]], &device);
    /// assert_eq!(Product::new(x.clone(), x).transpose_b().compute().into_scalar::<f32>(), 5.);
    /// ```
    #[must_use]
    pub fn transpose_b(mut self) -> Self {
        self.0.transposed[1] = true;
        self
    }

    /// Multiplies the product, but not the addend, by `alpha`.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let x = Tensor::<2>::from_floats([[1., 2.]], &device);
    /// let product = Product::new(x.clone(), x).transpose_b().scale(-2.);
    /// assert_eq!(product.compute().into_scalar::<f32>(), -10.);
    /// ```
    #[must_use]
    pub fn scale(mut self, alpha: f64) -> Self {
        self.0.scale = alpha;
        self
    }

    /// Adds `c`, whose dims of 1 broadcast: the rows or the columns too, as a bias's do.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let x = Tensor::<2>::from_floats([[1., 2.]], &device);
    /// let sum = Product::new(x.clone(), x.clone()).transpose_a().plus(x).compute();
    /// sum.into_data().assert_eq(&[[2., 4.], [3., 6.]].into(), false);
    /// ```
    #[must_use]
    pub fn plus(mut self, c: Tensor<D>) -> Self {
        self.0.addend = Some(term(c));
        self
    }

    /// The `(.., m, n)` results.
    ///
    /// # Panics
    /// If the operands differ in inner size, batch, dtype or device.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let x = Tensor::<2>::from_floats([[1., 2.]], &device);
    /// assert_eq!(Product::new(x.clone().transpose(), x).compute().dims(), [2, 2]);
    /// ```
    #[track_caller]
    pub fn compute(&self) -> Tensor<D> {
        floats(sure(self.0.compute("product")))
    }
}
