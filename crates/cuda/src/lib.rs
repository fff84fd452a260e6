//! Chooses, compiles, caches and launches batchlin's CUDA kernels on cudarc buffers.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

pub mod api;
mod dense;
mod permutation;
mod runtime;
pub mod tridiagonal;

pub use cudarc;
pub use dense::Prepared;
pub use permutation::run_pivots;
pub use runtime::{Buffer, BufferMut, keep_freed_memory, trim_memory};
