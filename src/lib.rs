//! Batched, differentiable LU factorization and tridiagonal solves, on CPU and GPU.

pub use batchlin_core::tridiagonal::api::*;
pub use batchlin_core::{
    Error, Index, LuProblem, PermutationProblem, Pivoting, Real, Result, SolveProblem, Triangle,
};

/// Tensor methods for Candle.
#[cfg(feature = "candle")]
pub mod candle {
    pub use batchlin_candle::tridiagonal::api::*;
    pub use batchlin_candle::{LinalgExt, Lu, identity_permutation};

    /// The custom ops behind the tensor methods.
    pub mod ops {
        pub use batchlin_candle::ops::{LuOp, PivotsToPermutationOp};
        pub use batchlin_candle::tridiagonal::ops::*;
    }
}

/// Routines on slices, without a framework.
pub mod cpu {
    pub use batchlin_cpu::api::*;
    pub use batchlin_cpu::simd_level;
    pub use batchlin_cpu::tridiagonal::api::*;
}

/// Routines on CUDA buffers, without a framework.
#[cfg(feature = "cuda")]
pub mod cuda {
    pub use batchlin_cuda::api::*;
    pub use batchlin_cuda::tridiagonal::api::*;
    pub use batchlin_cuda::{cudarc, trim_memory};
}
