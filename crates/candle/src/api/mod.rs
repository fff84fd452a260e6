//! The public names: their docs, and forwards to core's operations.

mod grad;
mod linalg;
mod lu;
pub mod ops;
mod pivots;
mod tridiagonal;

pub use grad::grad;
pub use linalg::LinalgExt;
pub use lu::Lu;
pub use pivots::identity_permutation;
pub use tridiagonal::Tridiagonal;
