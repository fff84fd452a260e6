//! The custom ops behind the tensor methods.

mod lu;
mod permutation;

use std::sync::atomic::{AtomicBool, Ordering};

use candle_core::Result;

pub use self::lu::LuOp;
pub use self::permutation::PivotsToPermutationOp;
use crate::check::refuse;

/// Makes sure that an op, which holds one call's state, runs once.
#[derive(Debug, Default)]
struct Once(AtomicBool);

impl Once {
    fn claim(&self, op: &'static str) -> Result<()> {
        match self.0.swap(true, Ordering::Relaxed) {
            false => Ok(()),
            true => refuse(op, "op", "a new op for each call", "one that has already run"),
        }
    }
}
