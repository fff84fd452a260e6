//! LU, and what is computed from it.

mod algebra;
mod attach;
pub(crate) mod backward;
pub(crate) mod call;
mod ext;
mod lu;
mod pivots;
pub(crate) mod repeats;
pub(crate) mod shapes;
mod system;

pub use ext::LinalgExt;
pub use lu::Lu;
pub use pivots::identity_permutation;
