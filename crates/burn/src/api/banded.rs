//! The public face of banded and block-tridiagonal systems.

use batchlin_core::ops::banded::{self, Storage};
use burn_core::tensor::{Int, Tensor};

use super::forward::{floats, integers, sure, term};
use crate::algebra::Term;

/// A batch of banded matrices, solved with partial pivoting, and differentiable in the bands.
///
/// Operands and results all have rank `D`, and a batch dim of 1 broadcasts.
///
/// # Panics
/// Shapes, dtypes and devices are checked where the matrices are used, and a wrong one panics.
///
/// ```
/// # use burn_core as burn;
/// use batchlin::burn::Banded;
/// use burn::tensor::{Device, Tensor};
///
/// // [[2, 1, 0], [0, 4, 1], [0, 0, 8]]
/// let device = Device::flex().autodiff();
/// let bands = Tensor::<2>::from_floats([[2., 1.], [4., 1.], [8., 0.]], &device).require_grad();
/// let x = Banded::new(bands.clone(), 0, 1).solve(Tensor::from_floats([[4.], [11.], [24.]], &device));
/// x.to_data().assert_eq(&[[1.], [2.], [3.]].into(), false);
/// assert_eq!(bands.grad(&x.sum().backward()).unwrap().dims(), [3, 2]);
/// ```
#[derive(Clone, Debug)]
pub struct Banded<const D: usize>(banded::Banded<Term>);

impl<const D: usize> Banded<D> {
    /// From `bands` of shape `(.., m, lower + upper + 1)`, whose row i holds `A[i, i-lower ..= i+upper]`.
    /// Entries outside the matrix are never used, and get gradient 0.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// let stencil = Tensor::<2>::from_floats([[1., -4., 7., -4., 1.]], &Device::flex());
    /// assert_eq!(Banded::new(stencil.expand([100, 5]), 2, 2).slogdet().1.dims(), [1, 1]);
    /// ```
    pub fn new(bands: Tensor<D>, lower: usize, upper: usize) -> Self {
        Self(banded::Banded { storage: Storage::Bands { lower, upper }, parts: vec![term(bands)] })
    }
}

/// A batch of block-tridiagonal matrices, solved with partial pivoting across the blocks, and
/// differentiable in them. Block row i is `lower[i] x[i-1] + diag[i] x[i] + upper[i] x[i+1]`.
///
/// Operands and results all have rank `D`, and a batch dim of 1 broadcasts.
///
/// # Panics
/// Shapes, dtypes and devices are checked where the matrices are used, and a wrong one panics.
///
/// ```
/// # use burn_core as burn;
/// use batchlin::burn::BlockTridiagonal;
/// use burn::tensor::{Device, Tensor};
///
/// // Both blocks on the diagonal are zero.
/// let device = Device::flex();
/// let identity = Tensor::<3>::from_floats([[[1., 0.], [0., 1.]]], &device);
/// let matrix = BlockTridiagonal::new(identity.clone(), Tensor::zeros([2, 2, 2], &device), identity);
/// let x = matrix.solve(Tensor::from_floats([[[1.], [2.]], [[3.], [4.]]], &device));
/// x.into_data().assert_eq(&[[[3.], [4.]], [[1.], [2.]]].into(), false);
/// ```
#[derive(Clone, Debug)]
pub struct BlockTridiagonal<const D: usize>(banded::Banded<Term>);

impl<const D: usize> BlockTridiagonal<D> {
    /// From blocks of shape `(.., m, p, p)`. An off-diagonal has m, and then `lower[0]` or `upper[m-1]` is
    /// never used, or m - 1. One block is a constant.
    ///
    /// ```
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// let blocks = |m: usize| Tensor::<3>::ones([m, 3, 3], &Device::flex());
    /// assert_eq!(BlockTridiagonal::new(blocks(49), blocks(50), blocks(1)).slogdet().1.dims(), [1, 1, 1]);
    /// ```
    pub fn new(lower: Tensor<D>, diag: Tensor<D>, upper: Tensor<D>) -> Self {
        Self(banded::Banded {
            storage: Storage::Blocks,
            parts: [lower, diag, upper].map(term).into(),
        })
    }
}

/// The methods of both. `$example` makes `matrices`, which are `diag(2, -4)`, and `b`.
macro_rules! methods {
    ($type:ident, $b:literal, $example:literal) => {
        impl<const D: usize> $type<D> {
            #[doc = concat!("The `x` with `A x = b`, for `b` of shape `", $b, "`.")]
            ///
            /// A singular or non-finite matrix gets NaN, and leaves the others alone.
            ///
            /// ```
            /// # use batchlin::burn::*;
            /// # use burn_core::tensor::{Device, Tensor};
            #[doc = $example]
            /// matrices.solve(b).reshape([2]).into_data().assert_eq(&[3., -2.].into(), false);
            /// ```
            #[track_caller]
            pub fn solve(&self, b: Tensor<D>) -> Tensor<D> {
                floats(sure(self.0.solve(&term(b))))
            }

            /// The solution, and for each item a number that is nonzero if it is singular. That has 1 for
            /// the dims that are no batch.
            ///
            /// ```
            /// # use batchlin::burn::*;
            /// # use burn_core::tensor::{Device, Tensor};
            #[doc = $example]
            /// assert_eq!(matrices.solve_with_info(b).1.into_scalar::<i32>(), 0);
            /// ```
            #[track_caller]
            pub fn solve_with_info(&self, b: Tensor<D>) -> (Tensor<D>, Tensor<D, Int>) {
                let (x, info) = sure(self.0.solve_with_info(&term(b)));
                (floats(x), integers(info))
            }

            /// The determinants' signs and the logarithms of their magnitudes, with 1 for the dims that are
            /// no batch.
            ///
            /// ```
            /// # use batchlin::burn::*;
            /// # use burn_core::tensor::{Device, Tensor};
            #[doc = $example]
            /// let (sign, log) = matrices.slogdet();
            /// assert!(sign.into_scalar::<f32>() == -1. && (log.into_scalar::<f32>() - 8f32.ln()).abs() < 1e-6);
            /// ```
            #[track_caller]
            pub fn slogdet(&self) -> (Tensor<D>, Tensor<D>) {
                let (sign, log) = sure(self.0.slogdet());
                (floats(sign), floats(log))
            }
        }
    };
}

methods!(
    Banded,
    "(.., m, r)",
    "let matrices = Banded::new(Tensor::<2>::from_floats([[2.], [-4.]], &Device::flex()), 0, 0);
let b = Tensor::<2>::from_floats([[6.], [8.]], &Device::flex());"
);
methods!(
    BlockTridiagonal,
    "(.., m, p, r)",
    "let diag = Tensor::<3>::from_floats([[[2., 0.], [0., -4.]]], &Device::flex());
let matrices = BlockTridiagonal::new(diag.zeros_like(), diag.clone(), diag.zeros_like());
let b = Tensor::<3>::from_floats([[[6.], [8.]]], &Device::flex());"
);
