//! Products of matrices, with what surrounds them in the same node.

use batchlin_core::ops::product;
use candle_core::{Result, Tensor};

use crate::algebra::Term;

/// `c + alpha a b` as one kernel and one node of the graph, in the full precision of its dtype.
///
/// Candle spends several passes over memory on the gradient of each `t()`, `broadcast_as` or `+`.
/// Written here, they cost none. Each step sets its option, so calling it again replaces the first.
#[derive(Clone, Debug)]
pub struct Product(product::Product<Term>);

impl Product {
    /// `a b`, for `(.., m, k)` and `(.., k, n)` matrices whose batch dims broadcast.
    ///
    /// ```
    /// # use batchlin::candle::Product;
    /// # use candle_core::{Device, Tensor};
    /// let x = Tensor::new(&[[1f32, 2.]], &Device::Cpu)?;
    /// assert_eq!(Product::new(&x, &x.t()?).compute()?.to_vec2::<f32>()?, [[5.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn new(a: &Tensor, b: &Tensor) -> Self {
        Self(product::Product::new(a.into(), b.into()))
    }

    /// Takes the transpose of `a`, which is `(.., k, m)`.
    ///
    /// ```
    /// # use batchlin::candle::Product;
    /// # use candle_core::{Device, Tensor};
    /// let x = Tensor::new(&[[1f32, 2.]], &Device::Cpu)?;
    /// let outer = Product::new(&x, &x).transpose_a().compute()?;
    /// assert_eq!(outer.to_vec2::<f32>()?, [[1., 2.], [2., 4.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    #[must_use]
    pub fn transpose_a(mut self) -> Self {
        self.0.transposed[0] = true;
        self
    }

    /// Takes the transpose of `b`, which is `(.., n, k)`.
    ///
    /// ```
    /// # use batchlin::candle::Product;
    /// # use candle_core::{Device, Tensor};
    /// let x = Tensor::new(&[[1f32, 2.]], &Device::Cpu)?;
    /// assert_eq!(Product::new(&x, &x).transpose_b().compute()?.to_vec2::<f32>()?, [[5.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    #[must_use]
    pub fn transpose_b(mut self) -> Self {
        self.0.transposed[1] = true;
        self
    }

    /// Multiplies the product, but not the addend, by `alpha`.
    ///
    /// ```
    /// # use batchlin::candle::Product;
    /// # use candle_core::{Device, Tensor};
    /// let x = Tensor::new(&[[1f32, 2.]], &Device::Cpu)?;
    /// assert_eq!(Product::new(&x, &x.t()?).scale(-2.).compute()?.to_vec2::<f32>()?, [[-10.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    #[must_use]
    pub fn scale(mut self, alpha: f64) -> Self {
        self.0.scale = alpha;
        self
    }

    /// Adds `c`, which broadcasts: along the rows or the columns too, as a bias does.
    ///
    /// ```
    /// # use batchlin::candle::Product;
    /// # use candle_core::{Device, Tensor};
    /// let x = Tensor::new(&[[1f32, 2.]], &Device::Cpu)?;
    /// let sum = Product::new(&x.t()?, &x).plus(&x).compute()?;
    /// assert_eq!(sum.to_vec2::<f32>()?, [[2., 4.], [3., 6.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    #[must_use]
    pub fn plus(mut self, c: &Tensor) -> Self {
        self.0.addend = Some(c.into());
        self
    }

    /// The `(.., m, n)` results.
    ///
    /// ```
    /// # use batchlin::candle::Product;
    /// # use candle_core::{Device, Tensor};
    /// let x = Tensor::new(&[[1f32, 2.]], &Device::Cpu)?;
    /// assert!(Product::new(&x, &x).compute().is_err());
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the operands are not floating, or differ in inner size, batch, dtype or device.
    pub fn compute(&self) -> Result<Tensor> {
        Ok(self.0.compute("product")?.0)
    }
}
