//! Tridiagonal systems through the facade: the same cases on every device.

/// Makes each function of a device a test on the CPU, and an ignored one on CUDA.
macro_rules! on_every_device {
    ($($test:ident),* $(,)?) => {
        mod cpu {
            $(#[test] fn $test() -> anyhow::Result<()> { super::$test(&candle_core::Device::Cpu) })*
        }
        #[cfg(feature = "cuda")]
        mod cuda {
            $(#[test] #[ignore = "needs a GPU"]
            fn $test() -> anyhow::Result<()> { super::$test(&candle_core::Device::new_cuda(0)?) })*
        }
    };
}

mod accuracy;
mod buffers;
mod cases;
mod determinants;
mod families;
mod gradients;
mod independence;
mod layouts;
mod reference;
