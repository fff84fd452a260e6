//! The public names: their docs, and forwards to core's operations.

mod forward;
mod linalg;
mod lu;
mod pivots;
mod tridiagonal;

pub use linalg::LinalgExt;
pub use lu::Lu;
pub use pivots::{PivotsExt, identity_permutation};
pub use tridiagonal::Tridiagonal;
