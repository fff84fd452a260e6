//! batchlin's CUDA C++ sources, embedded as text for NVRTC.
//!
//! This crate is internal. Depend on `batchlin`, whose re-exports are the stable API.

/// Embeds a file of the `cuda` folder, under the name that `#include` finds it by.
macro_rules! source {
    ($name:literal) => {
        $crate::Source {
            name: $name,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/cuda/", $name)),
        }
    };
}

pub mod banded;
pub mod cholesky;
pub mod lu;
pub mod orthogonal;
pub mod product;
pub mod tridiagonal;
pub mod weigh;

/// One source file.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// Its path within the `cuda` folder.
    pub name: &'static str,
    /// Its contents.
    pub text: &'static str,
}

/// One kernel, which macros specialise.
#[derive(Debug)]
pub struct Kernel {
    /// The `extern "C"` function to launch, unique among all kernels.
    pub entry: &'static str,
    /// The file that defines it.
    pub source: Source,
    /// Every file that it includes, directly or not.
    pub headers: &'static [Source],
}

/// Element types and batch offsets, for all kernels.
pub const COMMON: Source = source!("common.cuh");

/// Does nothing. It is for questions to the driver that need a kernel.
pub static IDLE: Kernel = Kernel { entry: "idle", source: source!("idle.cu"), headers: &[] };
