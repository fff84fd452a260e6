//! Tridiagonal systems.

mod backward;
mod builder;

pub(crate) use backward::tracked;
pub use builder::Tridiagonal;
