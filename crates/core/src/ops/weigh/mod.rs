//! The steps between products with orthonormal factors, in which eigenvalues or singular values weigh
//! the entries: for functions of a matrix, and for the gradients of all that has such factors.

mod call;
mod gradient;
mod middle;
mod problem;

pub use call::WeighCall;
pub(crate) use call::{scaled, signs};
pub(crate) use gradient::Gradient;
pub use problem::{Problem, Rule, Task, Weight};
