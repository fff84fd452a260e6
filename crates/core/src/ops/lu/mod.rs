//! LU, and what is computed from it or from a triangle.

mod call;
mod handle;
mod job;
mod rules;
pub mod shapes;

pub use call::{LuCall, System};
pub use handle::Lu;
pub use job::{Inputs, Job, Operand, Outputs, Source, Task};
