//! One table of cases an operation, through both frameworks on every device.
//!
//! An operation's file says how each framework writes it, and lists its cases. `checks.rs` has what
//! must hold for each.

/// Runs every check on an operation's `cases`, on each device. GPUs run with `--ignored`.
macro_rules! check_everywhere {
    ($cases:path) => {
        check_everywhere!($cases, cpu, all(), candle_core::Device::Cpu, second);
        check_everywhere!($cases, cuda, all(), candle_core::Device::new_cuda(0)?, second, "needs a GPU and the `cuda` feature");
        check_everywhere!($cases, flex, feature = "burn", burn::tensor::Device::flex(), first);
        check_everywhere!($cases, wgpu, feature = "burn-wgpu", burn::tensor::Device::wgpu(burn::tensor::DeviceKind::DefaultDevice), first, "needs a GPU or a software Vulkan driver");
        check_everywhere!($cases, burn_cuda, feature = "burn-cuda", burn::tensor::Device::cuda(0), first, "needs a GPU");
        check_everywhere!($cases, rocm, feature = "burn-rocm", burn::tensor::Device::rocm(0), first, "needs a GPU");
        check_everywhere!($cases, metal, feature = "burn-metal", burn::tensor::Device::metal(burn::tensor::DeviceKind::DefaultDevice), first, "needs a GPU");
    };
    ($cases:path, $name:ident, $built:meta, $device:expr, $order:ident $(, $reason:literal)?) => {
        #[cfg($built)]
        mod $name {
            use super::*;
            check_everywhere!(@$order $cases, $device, [$(ignore = $reason)?]);
        }
    };
    (@first $($all:tt)+) => {
        check_everywhere!(@test gradients_match_finite_differences, $($all)+);
        check_everywhere!(@test drawn_shapes_agree_with_double_precision, $($all)+);
        check_everywhere!(@test masked_bad_items_get_zero, $($all)+);
    };
    (@second $($all:tt)+) => {
        check_everywhere!(@first $($all)+);
        check_everywhere!(@test second_derivatives_match_finite_differences, $($all)+);
        check_everywhere!(@test masked_bad_items_get_zero_second_derivatives, $($all)+);
    };
    (@test $check:ident, $cases:path, $device:expr, [$($ignore:meta)?]) => {
        #[test]
        $(#[$ignore])?
        fn $check() -> anyhow::Result<()> {
            crate::checks::$check($cases, &$device)
        }
    };
}

mod checks;
mod frameworks;
mod lu;
mod tridiagonal;

#[allow(dead_code)]
#[path = "../dense/kit.rs"]
mod kit;
#[allow(dead_code)]
#[path = "../dense/reference.rs"]
mod reference;
#[allow(unused_macros)]
#[path = "../support/mod.rs"]
mod support;
