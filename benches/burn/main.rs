//! batchlin through Burn: on Flex beside batchlin through Candle, on a GPU beside cuBLAS and
//! cuSPARSE, and on both beside burn-linalg.
//!
//! Run it with `cargo bench --features burn,burn/linalg --bench burn -- --help`. `docs/burn.md` has
//! the method.

#[allow(dead_code)]
#[path = "../grid/case.rs"]
mod case;
#[path = "../steps/models.rs"]
mod models;
mod orthogonal;
#[allow(dead_code)]
#[path = "../grid/peers.rs"]
mod peers;
mod steps;
#[allow(dead_code)]
#[path = "../grid/timing.rs"]
mod timing;
mod vendors;
mod work;

use anyhow::{Context, Result, bail};
use burn::tensor::{DType, Device, Distribution, Tensor};
use clap::{Parser, ValueEnum};

use crate::timing::micros;
use crate::vendors::Vendors;
use crate::work::{Op, Work};

/// The calls that share one wait, which hides the latency of Burn's runtime as a training step does.
const QUEUED: usize = 16;

/// Times batchlin beside its peers, and prints a Markdown table. Lists are separated by commas.
#[derive(Parser)]
struct Options {
    /// flex, or with that feature wgpu, cuda, rocm or metal
    #[arg(long, default_value = "flex")]
    device: String,
    /// Only these operations
    #[arg(long, value_delimiter = ',')]
    op: Vec<Op>,
    /// Only these dtypes
    #[arg(long, value_delimiter = ',', default_value = "f32,f64")]
    dtype: Vec<candle_core::DType>,
    /// These sizes instead of the grid's
    #[arg(long, value_delimiter = ',')]
    size: Vec<usize>,
    /// Time whole training steps instead, with our products and with Burn's `matmul`: all, or these
    #[arg(long, value_delimiter = ',', num_args = 0.., value_parser = models::MODELS.map(|model| model.name))]
    steps: Option<Vec<String>>,
    /// Time QR, eigh and the SVD instead
    #[arg(long)]
    orthogonal: bool,
    /// Time no peer
    #[arg(long)]
    alone: bool,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

fn device(name: &str) -> Result<Device> {
    Ok(match name {
        "flex" => Device::flex(),
        #[cfg(feature = "burn-wgpu")]
        "wgpu" => Device::wgpu(burn::tensor::DeviceKind::DefaultDevice),
        #[cfg(feature = "burn-metal")]
        "metal" => Device::metal(burn::tensor::DeviceKind::DefaultDevice),
        #[cfg(feature = "burn-cuda")]
        "cuda" => Device::cuda(0),
        #[cfg(feature = "burn-rocm")]
        "rocm" => Device::rocm(0),
        _ => bail!("this build has no device {name:?}"),
    })
}

/// The median microseconds of warm calls, each with its wait.
fn median<T>(device: &Device, mut run: impl FnMut() -> Result<T>) -> Result<f64> {
    timing::median(&candle_core::Device::Cpu, || {
        let result = run()?;
        device.sync()?;
        Ok(result)
    })
}

/// The same for one call among several that share a wait.
fn queued<T>(device: &Device, run: impl Fn() -> T) -> Result<f64> {
    Ok(median(device, || Ok((1..QUEUED).fold(run(), |_, _| run())))? / QUEUED as f64)
}

fn main() -> Result<()> {
    let options = Options::parse();
    let (device, gpu) = (device(&options.device)?, options.device != "flex");
    let mut vendors = (gpu && !options.alone).then(Vendors::new).transpose()?;
    let hardware = timing::hardware(&candle_core::Device::Cpu)?;
    println!("{}\n", if gpu { format!("{:?}", device.identity()) } else { hardware });
    if let Some(names) = &options.steps {
        return steps::run(&device, gpu, names);
    }
    if options.orthogonal {
        return orthogonal::run(&device, gpu, &options.size, options.alone);
    }
    // What any call costs in this runtime, and any that reads and writes a dense batch of the grid.
    let dense = Op::Lu.batch(1, gpu);
    for (len, dtype) in [(1, DType::F32), (dense, DType::F32), (dense, DType::F64)] {
        if device.supports_dtype(dtype) {
            let x = Tensor::<1>::random([len], Distribution::Default, &device).cast(dtype);
            let time = micros(median(&device, || Ok(x.clone().neg()))?);
            println!("Burn's own `neg` of {len} {dtype:?}, with its wait: {time} µs\n");
        }
    }
    println!("| op | dtype | size | batch | µs | queued, µs | peers, µs | best peer / ours |");
    println!("|---|---|--:|--:|--:|--:|---|--:|");
    for &op in if options.op.is_empty() { Op::value_variants() } else { &options.op } {
        for &precision in &options.dtype {
            let dtype = if precision == candle_core::DType::F64 { DType::F64 } else { DType::F32 };
            if !device.supports_dtype(dtype) {
                continue;
            }
            for &size in if options.size.is_empty() { op.sizes() } else { &options.size } {
                let (batch, name) = (op.batch(size, gpu), op.name());
                let work = Work::new(op, size, batch, dtype, &device);
                work.verify().with_context(|| format!("wrong result of {name} at {size}"))?;
                let ours = median(&device, || Ok(work.run()))?;
                let queued = micros(queued(&device, || work.run())?);
                let times = match &mut vendors {
                    _ if options.alone => Vec::new(),
                    _ if op == Op::LuUnpacked => {
                        vec![(
                            "burn-linalg".to_owned(),
                            median(&device, || Ok(work.burn_linalg()))?,
                        )]
                    }
                    _ if op == Op::Bmm && gpu => {
                        vec![("matmul".to_owned(), median(&device, || Ok(work.matmul()))?)]
                    }
                    Some(vendors) => vendors.time(name, precision, size, batch)?,
                    None => vec![(
                        "candle".to_owned(),
                        median(&device, work.through_candle(precision)?)?,
                    )],
                };
                let best = times.iter().map(|&(_, time)| time).reduce(f64::min);
                let listed: Vec<_> =
                    times.iter().map(|(name, time)| format!("{name} {}", micros(*time))).collect();
                let ratio = best.map_or(String::new(), |best| format!("{:.2}", best / ours));
                let (dtype, ours, listed) = (precision.as_str(), micros(ours), listed.join(", "));
                println!(
                    "| {name} | {dtype} | {size} | {batch} | {ours} | {queued} | {listed} | {ratio} |"
                );
            }
        }
    }
    Ok(())
}
