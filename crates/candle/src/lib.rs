//! batchlin's custom ops and tensor methods for Candle.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

mod algebra;
mod check;
#[cfg(feature = "cuda")]
mod cuda;
mod graph;
pub mod tridiagonal;
