//! batchlin's custom ops and tensor methods for Candle.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

mod algebra;
pub mod api;
mod device;
mod fault;
mod guard;
mod node;
mod port;
mod repeats;
mod tensor;
