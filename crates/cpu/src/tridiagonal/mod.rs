//! Tridiagonal systems, one system or chunk a SIMD lane.

mod arena;
mod attempt;
mod buffers;
mod determinant;
mod drive;
mod number;
mod operand;
mod panels;
mod partition;
mod plan;
mod prefetch;
mod records;
mod regime;
mod run;
mod segment;
mod step;
mod strip;
mod sweep;
mod transfer;
mod triangle;
mod weights;
mod window;

/// What the facade re-exports.
pub mod api {
    pub use super::buffers::{gtsv_interleaved, gtsv_interleaved_workspace_len};
}
