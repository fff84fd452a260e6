//! The public names: their docs, and forwards to core's operations.

mod banded;
mod cholesky;
mod forward;
mod linalg;
mod lu;
mod pivots;
mod product;
mod tridiagonal;

pub use banded::{Banded, BlockTridiagonal};
pub use cholesky::Cholesky;
pub use linalg::LinalgExt;
pub use lu::Lu;
pub use pivots::{PivotsExt, identity_permutation};
pub use product::Product;
pub use tridiagonal::Tridiagonal;
