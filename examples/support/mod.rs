//! What the examples share: input, the choice of device, training and reporting.
#![allow(dead_code)] // each example uses a part

#[cfg(feature = "burn")]
pub mod burn_training;
pub mod co2;
pub mod dates;
pub mod descent;
pub mod river;
pub mod table;

use std::path::PathBuf;

use anyhow::Result;
use candle_core::Device;

// The system's allocator hands a large tensor's pages back, and each step would fault them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The first CUDA device if the build has that feature and `cpu` is not set. Says which it is.
pub fn device(cpu: bool) -> Result<Device> {
    if cfg!(feature = "cuda") && !cpu {
        let device = Device::new_cuda(0)
            .map_err(|error| anyhow::anyhow!("no CUDA device ({error}); pass --cpu"))?;
        println!("device: CUDA");
        return Ok(device);
    }
    println!("device: CPU ({})", batchlin::cpu::simd_level());
    Ok(Device::Cpu)
}

/// Where an example's picture goes: into the working directory.
pub fn plot_path(example: &str) -> Result<PathBuf> {
    Ok(std::env::current_dir()?.join(format!("{example}.svg")))
}

/// The range of some values, with a margin, for a plot's axis.
pub fn axis(values: impl IntoIterator<Item = f64>) -> std::ops::Range<f64> {
    let (low, high) =
        values.into_iter().fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
    let margin = if high > low { 0.04 * (high - low) } else { 1.0 };
    low - margin..high + margin
}

/// `value` to `digits` significant digits, whatever its scale.
pub fn significant(value: f64, digits: usize) -> String {
    match value.abs().log10().floor() {
        magnitude if (-5.0..digits as f64).contains(&magnitude) => {
            format!("{value:.*}", (digits as f64 - 1.0 - magnitude) as usize)
        }
        _ => format!("{value:.*e}", digits - 1),
    }
}
