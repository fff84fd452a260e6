//! batchlin's backend extension and tensor methods for Burn.
//!
//! A tensor method checks its operands and describes a call. One extension method carries every call
//! through Burn's layers (dispatch, autodiff, fusion) to Flex or to CubeCL.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

mod algebra;
mod backend;
mod call;
mod check;
mod dense;
mod slots;
mod tridiagonal;

pub use dense::{LinalgExt, Lu, PivotsExt, identity_permutation};
pub use tridiagonal::Tridiagonal;
