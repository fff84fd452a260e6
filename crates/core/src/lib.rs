//! What batchlin's backends and adapters share: problem descriptions, shape checks, errors and
//! derivative rules. It knows no device and no framework.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

mod element;
mod error;
mod job;
mod layout;
pub mod operands;
mod options;
mod pivots;
mod problem;
pub mod rules;
mod shape;
mod sharing;
pub mod spans;
pub mod tridiagonal;

pub use element::{Element, Index, Real};
pub use error::{Error, Result};
pub use job::{Inputs, Job, Operand, Outputs, Source, Task};
pub use layout::{Batch, MAX_BATCH_DIMS, Matrices};
pub use options::{Pivoting, Triangle};
pub use pivots::{PivotJob, PivotTask};
pub use problem::{LuProblem, PermutationProblem, SolveProblem};
pub use shape::{Dims, broadcast, element_count, require_len, unravel};
pub use sharing::Sharing;
