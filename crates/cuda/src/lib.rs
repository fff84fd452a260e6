//! Chooses, compiles, caches and launches batchlin's CUDA kernels on cudarc buffers.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

mod runtime;
pub mod tridiagonal;

pub use cudarc;
pub use runtime::{Buffer, BufferMut, keep_freed_memory, trim_memory};
