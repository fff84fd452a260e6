//! Tridiagonal systems.

/// What the facade re-exports.
pub mod api {}
