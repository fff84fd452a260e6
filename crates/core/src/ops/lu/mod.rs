//! LU, and what is computed from it or from a triangle.

mod call;
mod cofactors;
mod handle;
mod job;
pub(crate) mod rules;
pub mod shapes;

pub use call::{LuCall, System};
pub use handle::Lu;
pub(crate) use handle::require_sides;
pub use job::{Inputs, Job, Operand, Outputs, Source, Task};
