//! The public names: their docs, and forwards to core's operations.

mod banded;
mod cholesky;
mod grad;
mod linalg;
mod lu;
pub mod ops;
mod pivots;
mod product;
mod tridiagonal;

pub use banded::{Banded, BlockTridiagonal};
pub use cholesky::Cholesky;
pub use grad::grad;
pub use linalg::LinalgExt;
pub use lu::Lu;
pub use pivots::identity_permutation;
pub use product::Product;
pub use tridiagonal::Tridiagonal;
