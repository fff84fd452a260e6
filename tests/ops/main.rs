//! One table of cases an operation, through both frameworks on every device.
//!
//! An operation's file says how each framework writes it, and lists its cases. `checks.rs` has what
//! must hold for each.

/// Runs every check on an operation's `cases`, and its own tests, on each device. GPUs run with
/// `--ignored`.
macro_rules! check_everywhere {
    ($cases:path $(, $own:ident)* $(,)?) => {
        check_everywhere!(@on cpu, all(), second [$($own)*] $cases, candle_core::Device::Cpu, []);
        check_everywhere!(@on cuda, all(), second [$($own)*] $cases, candle_core::Device::new_cuda(0)?, [ignore = "needs a GPU and the `cuda` feature"]);
        check_everywhere!(@on flex, feature = "burn", first [$($own)*] $cases, burn::tensor::Device::flex(), []);
        check_everywhere!(@on wgpu, feature = "burn-wgpu", first [$($own)*] $cases, burn::tensor::Device::wgpu(burn::tensor::DeviceKind::DefaultDevice), [ignore = "needs a GPU or a software Vulkan driver"]);
        check_everywhere!(@on burn_cuda, feature = "burn-cuda", first [$($own)*] $cases, burn::tensor::Device::cuda(0), [ignore = "needs a GPU"]);
        check_everywhere!(@on rocm, feature = "burn-rocm", first [$($own)*] $cases, burn::tensor::Device::rocm(0), [ignore = "needs a GPU"]);
        check_everywhere!(@on metal, feature = "burn-metal", first [$($own)*] $cases, burn::tensor::Device::metal(burn::tensor::DeviceKind::DefaultDevice), [ignore = "needs a GPU"]);
    };
    (@on $name:ident, $built:meta, $order:ident [$($own:ident)*] $cases:path, $device:expr, $ignore:tt) => {
        #[cfg($built)]
        mod $name {
            use super::*;
            check_everywhere!(@$order $cases, $device, $ignore);
            $(check_everywhere!(@test $own, super::$own(&$device), $ignore);)*
        }
    };
    (@first $($all:tt)+) => {
        check_everywhere!(@check gradients_match_finite_differences, $($all)+);
        check_everywhere!(@check drawn_shapes_agree_with_double_precision, $($all)+);
        check_everywhere!(@check masked_bad_items_get_zero, $($all)+);
    };
    (@second $($all:tt)+) => {
        check_everywhere!(@first $($all)+);
        check_everywhere!(@check second_derivatives_match_finite_differences, $($all)+);
        check_everywhere!(@check masked_bad_items_get_zero_second_derivatives, $($all)+);
    };
    (@check $check:ident, $cases:path, $device:expr, $ignore:tt) => {
        check_everywhere!(@test $check, crate::checks::$check($cases, &$device), $ignore);
    };
    (@test $name:ident, $body:expr, [$($ignore:meta)?]) => {
        #[test]
        $(#[$ignore])?
        fn $name() -> anyhow::Result<()> {
            $body
        }
    };
}

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod banded;
mod bands;
mod checks;
mod cholesky;
mod frameworks;
mod least_squares;
mod lu;
mod norm;
mod orthogonal;
mod product;
mod spectra;
mod spectral;
mod tridiagonal;

#[allow(dead_code)]
#[path = "../dense/kit.rs"]
mod kit;
#[allow(dead_code)]
#[path = "../dense/reference.rs"]
mod reference;
