//! LU, and what is computed from it.

mod algebra;
mod backward;
mod ext;
mod lu;
mod pivots;
mod system;

pub(crate) use backward::tracked;
pub use ext::LinalgExt;
pub use lu::Lu;
pub(crate) use pivots::shown;
pub use pivots::{PivotsExt, identity_permutation};
