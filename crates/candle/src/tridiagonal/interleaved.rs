//! The solve in the interleaved layout, as a custom op of its own.

use batchlin_core::tridiagonal::Method;
use candle_core::{CustomOp2, Result, Shape, Storage, Tensor};

use super::builder::{INVERSE, Tridiagonal};
use super::map::MapOp;
use crate::backend::{View, forward_on_every_device};
use crate::check::refuse;
use crate::devices::{back_on, on_supported_device};

const NAME: &str = "GtsvInterleavedOp";

/// Solves tridiagonal systems that lie along dim 0 of `(m, batch)` tensors, like cuSPARSE's
/// `gtsvInterleavedBatch`. It is [`Tridiagonal::solve`] with `along(0)` and no broadcasting.
///
/// A tensor that is narrowed along dim 1 has a batch stride above its batch count, and is read in place.
///
/// ```
/// # use batchlin_candle::tridiagonal::ops::GtsvInterleavedOp;
/// # use batchlin_core::tridiagonal::Method;
/// use candle_core::{Device, Tensor};
///
/// // Two systems of two rows: [[2, 1], [1, 3]] and [[0, 1], [1, 0]].
/// let rows = |values: [[f64; 2]; 2]| Tensor::new(&values, &Device::Cpu);
/// let (ones, diag) = (rows([[1., 1.], [1., 1.]])?, rows([[2., 0.], [3., 0.]])?);
/// let x = GtsvInterleavedOp::new(Method::Lu).apply(&ones, &diag, &ones, &rows([[4., 3.], [7., 4.]])?)?;
/// assert_eq!(x.to_vec2::<f64>()?, [[1., 4.], [2., 3.]]);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub struct GtsvInterleavedOp {
    method: Method,
    /// The call that `apply` has prepared.
    call: Option<MapOp>,
}

impl GtsvInterleavedOp {
    /// The op for one call.
    ///
    /// ```
    /// # use batchlin_candle::tridiagonal::ops::GtsvInterleavedOp;
    /// # use batchlin_core::tridiagonal::Method;
    /// # use candle_core::{DType, Device, Tensor};
    /// let (two, b) = (Tensor::new(&[[2f32]], &Device::Cpu)?, Tensor::new(&[[6f32]], &Device::Cpu)?);
    /// assert_eq!(GtsvInterleavedOp::new(Method::Thomas).apply(&two, &two, &two, &b)?.to_vec2::<f32>()?, [[3.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn new(method: Method) -> Self {
        Self { method, call: None }
    }

    /// The solution, differentiable in all four operands. `lower[0]` and `upper[m-1]` are never used.
    ///
    /// ```
    /// # use batchlin_candle::tridiagonal::ops::GtsvInterleavedOp;
    /// # use batchlin_core::tridiagonal::Method;
    /// # use candle_core::{DType, Device, Tensor};
    /// // The first 100 of 128 systems of 64 rows.
    /// let ones = Tensor::ones((64, 128), DType::F32, &Device::Cpu)?.narrow(1, 0, 100)?;
    /// let x = GtsvInterleavedOp::new(Method::Auto).apply(&ones, &(&ones * 4.)?, &ones, &ones)?;
    /// assert_eq!(x.dims(), [64, 100]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the operands are not all of one shape `(m, batch)`, of one float dtype, and on one device.
    pub fn apply(
        self,
        lower: &Tensor,
        diag: &Tensor,
        upper: &Tensor,
        b: &Tensor,
    ) -> Result<Tensor> {
        let [l, d, u, r] = [lower, diag, upper, b].map(Tensor::dims);
        if d.len() != 2 || [l, u, r] != [d; 3] {
            let got = format!("lower {l:?}, diag {d:?}, upper {u:?}, b {r:?}");
            return refuse(NAME, "operands", "one shape (m, batch)", got);
        }
        let matrices = Tridiagonal::new(lower, diag, upper).along(0).method(self.method);
        let call = matrices.map_op(NAME, INVERSE, ("b", b))?;
        let (token, op) = (call.token()?, Self { call: Some(call), ..self });
        back_on(b, token.apply_op2(&on_supported_device(b)?, op)?)
    }

    fn forward(&self, token: View, b: View) -> Result<(Storage, Shape)> {
        self.call()?.forward(token, b)
    }

    fn call(&self) -> Result<&MapOp> {
        self.call
            .as_ref()
            .map_or_else(|| refuse(NAME, "operands", "four, through `apply`", "two"), Ok)
    }
}

impl std::fmt::Debug for GtsvInterleavedOp {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct(NAME).field("method", &self.method).finish_non_exhaustive()
    }
}

impl CustomOp2 for GtsvInterleavedOp {
    fn name(&self) -> &'static str {
        NAME
    }

    forward_on_every_device!(token token_layout, b layout);

    fn bwd(
        &self,
        token: &Tensor,
        b: &Tensor,
        x: &Tensor,
        grad: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        self.call()?.bwd(token, b, x, grad)
    }
}
