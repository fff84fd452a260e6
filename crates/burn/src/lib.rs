//! batchlin's backend extension and tensor methods for Burn.
//!
//! One extension method carries every operation through Burn's layers (dispatch, autodiff, fusion) to
//! Flex or to CubeCL, and a second puts its result into the graph.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

mod algebra;
pub mod api;
mod device;
mod node;
mod tensor;
