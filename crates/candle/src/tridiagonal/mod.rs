//! Tridiagonal systems.

/// What the facade re-exports.
pub mod api {}

/// What the facade re-exports as custom ops.
pub mod ops {}
