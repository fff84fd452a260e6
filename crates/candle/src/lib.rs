//! batchlin's custom ops and tensor methods for Candle.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

mod algebra;
mod backend;
mod check;
#[cfg(feature = "cuda")]
mod cuda;
mod dense;
mod devices;
mod grad;
pub mod ops;
pub mod tridiagonal;

pub use dense::{LinalgExt, Lu, identity_permutation};
pub use grad::grad;
