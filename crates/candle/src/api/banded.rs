//! The public face of banded and block-tridiagonal systems.

use batchlin_core::ops::banded::{self, Storage};
use candle_core::{Result, Tensor};

use crate::algebra::Term;

/// A batch of banded matrices, solved with partial pivoting, and differentiable in the bands.
///
/// Batch dims broadcast as in NumPy, and a shared matrix is factored once. Shapes are checked where the
/// matrices are used.
///
/// ```
/// # use batchlin::candle::Banded;
/// use candle_core::{Device, Tensor, Var};
///
/// // [[2, 1, 0], [0, 4, 1], [0, 0, 8]]
/// let bands = Var::new(&[[2f64, 1.], [4., 1.], [8., 0.]], &Device::Cpu)?;
/// let x = Banded::new(&bands, 0, 1).solve(&Tensor::new(&[[4f64], [11.], [24.]], &Device::Cpu)?)?;
/// assert_eq!(x.to_vec2::<f64>()?, [[1.], [2.], [3.]]);
/// assert_eq!(x.backward()?.get(&bands).unwrap().dims(), [3, 2]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Banded(banded::Banded<Term>);

impl Banded {
    /// From `bands` of shape `(.., m, lower + upper + 1)`, whose row i holds `A[i, i-lower ..= i+upper]`.
    /// Entries outside the matrix are never used, and get gradient 0.
    ///
    /// ```
    /// # use batchlin::candle::Banded;
    /// # use candle_core::{Device, Tensor};
    /// // The same five entries in each of 100 rows.
    /// let stencil = Tensor::new(&[1f32, -4., 7., -4., 1.], &Device::Cpu)?;
    /// assert!(Banded::new(&stencil.broadcast_as((100, 5))?, 2, 2).slogdet().is_ok());
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn new(bands: &Tensor, lower: usize, upper: usize) -> Self {
        Self(banded::Banded { storage: Storage::Bands { lower, upper }, parts: vec![bands.into()] })
    }
}

/// A batch of block-tridiagonal matrices, solved with partial pivoting across the blocks, and
/// differentiable in them.
///
/// Block row i is `lower[i] x[i-1] + diag[i] x[i] + upper[i] x[i+1]`. Batch dims broadcast as in NumPy, and a
/// shared matrix is factored once. Shapes are checked where the matrices are used.
///
/// ```
/// # use batchlin::candle::BlockTridiagonal;
/// use candle_core::{DType, Device, Tensor};
///
/// // Both blocks on the diagonal are zero.
/// let identity = Tensor::eye(2, DType::F64, &Device::Cpu)?.unsqueeze(0)?;
/// let diag = Tensor::zeros((2, 2, 2), DType::F64, &Device::Cpu)?;
/// let b = Tensor::new(&[[[1f64], [2.]], [[3.], [4.]]], &Device::Cpu)?;
/// let x = BlockTridiagonal::new(&identity, &diag, &identity).solve(&b)?;
/// assert_eq!(x.flatten_all()?.to_vec1::<f64>()?, [3., 4., 1., 2.]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BlockTridiagonal(banded::Banded<Term>);

impl BlockTridiagonal {
    /// From blocks of shape `(.., m, p, p)`. An off-diagonal has m, and then `lower[0]` or `upper[m-1]` is
    /// never used, or m - 1. One block is a constant.
    ///
    /// ```
    /// # use batchlin::candle::BlockTridiagonal;
    /// # use candle_core::{Device, Tensor};
    /// let diag = Tensor::randn(0f32, 1., (50, 3, 3), &Device::Cpu)?;
    /// let lower = Tensor::randn(0f32, 1., (49, 3, 3), &Device::Cpu)?;
    /// assert!(BlockTridiagonal::new(&lower, &diag, &lower.t()?).slogdet().is_ok());
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn new(lower: &Tensor, diag: &Tensor, upper: &Tensor) -> Self {
        Self(banded::Banded {
            storage: Storage::Blocks,
            parts: [lower, diag, upper].map(Term::from).into(),
        })
    }
}

/// The methods of both. `$example` makes `matrices`, which are `diag(2, -4)`, and `b`.
macro_rules! methods {
    ($type:ident, $b:literal, $example:literal) => {
        impl $type {
            #[doc = concat!("The `x` with `A x = b`, for `b` of shape `", $b, "`.")]
            ///
            /// A singular or non-finite matrix gets NaN, and leaves the others alone.
            ///
            /// ```
            /// # use batchlin::candle::*;
            /// # use candle_core::{Device, Tensor};
            #[doc = $example]
            /// assert_eq!(matrices.solve(&b)?.flatten_all()?.to_vec1::<f64>()?, [3., -2.]);
            /// # Ok::<(), candle_core::Error>(())
            /// ```
            ///
            /// # Errors
            /// If the shapes do not fit together, or the operands are not of one float dtype on one device.
            pub fn solve(&self, b: &Tensor) -> Result<Tensor> {
                Ok(self.0.solve(&b.into())?.0)
            }

            /// The solution, and a `U32` for each item that is zero unless a pivot was exactly zero.
            ///
            /// ```
            /// # use batchlin::candle::*;
            /// # use candle_core::{Device, Tensor};
            #[doc = $example]
            /// assert_eq!(matrices.solve_with_info(&b)?.1.to_scalar::<u32>()?, 0);
            /// # Ok::<(), candle_core::Error>(())
            /// ```
            ///
            /// # Errors
            /// As for [`solve`](Self::solve).
            pub fn solve_with_info(&self, b: &Tensor) -> Result<(Tensor, Tensor)> {
                let (x, info) = self.0.solve_with_info(&b.into())?;
                Ok((x.0, info.0))
            }

            /// The sign of each determinant, and the logarithm of its magnitude: 0 and -inf if it is zero.
            ///
            /// ```
            /// # use batchlin::candle::*;
            /// # use candle_core::{Device, Tensor};
            #[doc = $example]
            /// let (sign, log) = matrices.slogdet()?;
            /// assert_eq!((sign.to_scalar::<f64>()?, log.to_scalar::<f64>()?), (-1., 8f64.ln()));
            /// # Ok::<(), candle_core::Error>(())
            /// ```
            ///
            /// # Errors
            /// As for [`solve`](Self::solve). Going backward through its gradient is an error too.
            pub fn slogdet(&self) -> Result<(Tensor, Tensor)> {
                let (sign, log) = self.0.slogdet()?;
                Ok((sign.0, log.0))
            }
        }
    };
}

methods!(
    Banded,
    "(.., m, r)",
    "let matrices = Banded::new(&Tensor::new(&[[2f64], [-4.]], &Device::Cpu)?, 0, 0);
let b = Tensor::new(&[[6f64], [8.]], &Device::Cpu)?;"
);
methods!(
    BlockTridiagonal,
    "(.., m, p, r)",
    "let diag = Tensor::new(&[[[2f64, 0.], [0., -4.]]], &Device::Cpu)?;
let matrices = BlockTridiagonal::new(&diag.zeros_like()?, &diag, &diag.zeros_like()?);
let b = Tensor::new(&[[[6f64], [8.]]], &Device::Cpu)?;"
);
