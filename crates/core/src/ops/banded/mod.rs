//! Banded and block-tridiagonal systems. Both are blocks on a few diagonals, of size 1 in a band.

mod call;
mod handle;
mod problem;
mod rule;
mod shapes;

pub use call::BandedCall;
pub use handle::Banded;
pub use problem::{Part, Problem, Profile, Sides, Task};
pub use shapes::Storage;
