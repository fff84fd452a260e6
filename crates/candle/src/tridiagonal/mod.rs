//! Tridiagonal systems.

mod backend;
mod builder;
mod interleaved;
mod log_det;
mod map;
mod terms;
mod token;

/// What the facade re-exports.
pub mod api {
    pub use super::builder::Tridiagonal;
}

/// What the facade re-exports as custom ops.
pub mod ops {
    pub use super::interleaved::GtsvInterleavedOp;
}
