//! Tridiagonal systems, one system or chunk a SIMD lane.

mod buffers;
mod determinant;
mod drive;
mod number;
mod operand;
mod pages;
mod panels;
mod partition;
mod plan;
mod prefetch;
mod segment;
mod strip;
mod sweep;
mod transfer;

pub use buffers::{Results, run};

/// What the facade re-exports.
pub mod api {
    pub use super::buffers::{gtsv_interleaved, gtsv_interleaved_workspace_len};
}
