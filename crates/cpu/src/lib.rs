//! batchlin's SIMD and threaded routines on slices.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

pub mod api;
mod banded;
mod cholesky;
mod crew;
mod kernel;
mod lu;
mod memory;
mod orthogonal;
mod pages;
mod parallel;
mod permutation;
mod product;
mod raw;
mod simd;
mod storage;
mod tensors;
mod tile;
pub mod tridiagonal;
mod weigh;

pub use crew::{Pool, with_pool};
pub use kernel::kernel;
pub use simd::simd_level;
pub use tensors::{Kernel, Owned, Slice, require_room};
