//! The custom ops, whose forward and backward passes are those of the tensor methods.

mod interleaved;
mod lu;
mod once;
mod permutation;

pub use self::interleaved::GtsvInterleavedOp;
pub use self::lu::LuOp;
pub use self::permutation::PivotsToPermutationOp;
