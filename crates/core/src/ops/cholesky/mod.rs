//! `A = L Lᵀ`, and what is computed from it.

mod call;
mod handle;
mod problem;
mod rules;

pub use call::CholeskyCall;
pub use handle::{Cholesky, gaussian_log_prob};
pub use problem::{Problem, Task};
