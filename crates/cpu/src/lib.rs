//! batchlin's SIMD and threaded routines on slices.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

pub mod api;
mod crew;
mod dense;
mod memory;
mod pages;
mod parallel;
mod permutation;
mod raw;
mod simd;
mod storage;
pub mod tridiagonal;

pub use dense::{Floats, run_owned};
pub use memory::allocate;
pub use permutation::run_pivots;
pub use simd::simd_level;
pub use storage::{Indices, Input, Stored};
