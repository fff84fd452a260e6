//! batchlin's SIMD and threaded routines on slices.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

mod memory;
mod parallel;
mod simd;
pub mod tridiagonal;

pub use memory::allocate;
pub use simd::simd_level;
