//! The Burn adapter, through the facade: the same cases on Flex and on each GPU runtime of the build.
//!
//! Results are checked against known values, and against LAPACK's ratios on the Candle suites' families
//! of matrices.

/// Makes each function of a device a test on Flex, and on each GPU runtime one that runs with
/// `--ignored`.
macro_rules! on_every_device {
    ($($test:ident),* $(,)?) => {
        mod flex {
            $(#[test] fn $test() -> anyhow::Result<()> { super::$test(&burn::tensor::Device::flex()) })*
        }
        on_every_device!(@gpu wgpu, "burn-wgpu", burn::tensor::DeviceKind::DefaultDevice, $($test)*);
        on_every_device!(@gpu metal, "burn-metal", burn::tensor::DeviceKind::DefaultDevice, $($test)*);
        on_every_device!(@gpu cuda, "burn-cuda", 0, $($test)*);
        on_every_device!(@gpu rocm, "burn-rocm", 0, $($test)*);
    };
    (@gpu $runtime:ident, $feature:literal, $which:expr, $($test:ident)*) => {
        #[cfg(feature = $feature)]
        mod $runtime {
            $(#[test] #[ignore = "needs a GPU, or for wgpu a software Vulkan driver"]
            fn $test() -> anyhow::Result<()> { super::$test(&burn::tensor::Device::$runtime($which)) })*
        }
    };
}

mod arrays;
mod dense_accuracy;
mod dense_cases;
mod errors;
mod extremes;
mod load;
mod sharing;
mod tridiagonal_accuracy;
mod tridiagonal_cases;
mod views;

#[path = "../dense/families.rs"]
mod dense_families;
#[allow(dead_code)]
#[path = "../dense/reference.rs"]
mod dense_reference;
#[path = "../dense/extreme_determinants.rs"]
mod extreme_determinants;
#[allow(dead_code)]
#[path = "../dense/kit.rs"]
mod kit;
#[path = "../tridiagonal/families.rs"]
mod tridiagonal_families;
#[allow(dead_code)]
#[path = "../tridiagonal/reference.rs"]
mod tridiagonal_reference;
#[path = "../tridiagonal/stability.rs"]
mod tridiagonal_stability;

/// Each of those suites knows its own definitions by this name.
mod reference {
    pub use crate::dense_reference::{Matrix, permutation};
    pub use crate::tridiagonal_reference::{
        LIMIT, METHODS, STABLE, Setup, Solver, System, entries,
    };
}
