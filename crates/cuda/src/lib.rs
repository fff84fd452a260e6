//! Chooses, compiles, caches and launches batchlin's CUDA kernels on cudarc buffers.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

pub mod api;
mod banded;
mod cholesky;
mod kernel;
mod lu;
mod orthogonal;
mod permutation;
mod product;
mod runtime;
mod tensors;
mod tile;
pub mod tridiagonal;
mod weigh;

pub use cudarc;
pub use kernel::kernel;
pub use runtime::{Buffer, BufferMut, keep_freed_memory, trim_memory};
pub use tensors::{Kernel, Memory};
