//! Tridiagonal systems: how four shapes fit together, and where the entries lie.

mod interleaved;
mod method;
mod problem;
mod rounds;
mod routine;
mod shapes;

pub use method::Method;
pub use problem::{Lines, Problem};
pub use rounds::Round;
pub use routine::Routine;
pub use shapes::{Axis, Options, Role, Shapes};

/// What the facade re-exports.
pub mod api {
    pub use super::interleaved::Interleaved;
    pub use super::method::Method;
}
