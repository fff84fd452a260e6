//! The benchmark grid: batchlin through Candle, beside every peer that this machine has.
//!
//! Run it with `cargo bench --bench grid -- --help`. `docs/performance.md` has the method.

mod banded;
mod case;
mod dense;
mod memory;
mod orthogonal;
mod peers;
mod plot;
mod timing;
mod tridiagonal;

use std::time::Instant;

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use clap::Parser;

use crate::case::Case;
use crate::peers::Peers;

/// Times batchlin beside its peers, and prints a Markdown table. Lists are separated by commas.
#[derive(Parser)]
struct Options {
    /// Use the CPU even in a build with CUDA
    #[arg(long)]
    cpu: bool,
    /// Only these operations; a trailing * matches any ending
    #[arg(long, value_delimiter = ',')]
    op: Vec<String>,
    /// Only these dtypes
    #[arg(long, value_delimiter = ',')]
    dtype: Vec<DType>,
    /// These sizes instead of the grid's; they need not be on it
    #[arg(long, value_delimiter = ',')]
    size: Vec<usize>,
    /// These batches instead of the grid's
    #[arg(long, value_delimiter = ',')]
    batch: Vec<usize>,
    /// The grid's batch times each of these
    #[arg(long, value_delimiter = ',', default_value = "1", conflicts_with = "batch")]
    scale: Vec<usize>,
    /// Only these peers, or `none`
    #[arg(long, value_delimiter = ',')]
    peers: Vec<String>,
    /// Time nothing, and print an SVG of these saved runs
    #[arg(long, value_delimiter = ',')]
    plot: Vec<std::path::PathBuf>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, case: &Case) -> bool {
        let matches = |op: &String| {
            op.strip_suffix('*').map_or(op == case.op, |start| case.op.starts_with(start))
        };
        (self.op.is_empty() || self.op.iter().any(matches))
            && (self.dtype.is_empty() || self.dtype.contains(&case.dtype))
    }
}

fn bytes(tensors: &[Tensor]) -> usize {
    tensors.iter().map(|tensor| tensor.elem_count() * tensor.dtype().size_in_bytes()).sum()
}

fn run(case: &Case, device: &Device, peers: &mut Peers, bandwidth: f64) -> Result<()> {
    let work = (case.prepare)(case, device)?;
    let start = Instant::now();
    let (outputs, peak) = memory::peak(device, || (work.run)())?;
    let first_call = start.elapsed().as_secs_f64();
    (work.verify)(&outputs).context("wrong result")?;
    let (read, written) = (bytes(&work.inputs), bytes(&outputs));
    drop(outputs);
    let ours = timing::median(device, || (work.run)())?;

    let mut times = peers.time(case)?;
    for (name, run) in work.native_peers.iter().filter(|(name, _)| peers.wants(name)) {
        times.push((name.to_string(), timing::median(device, run)?));
    }
    let best = times.iter().map(|&(_, time)| time).reduce(f64::min);
    let listed: Vec<_> =
        times.iter().map(|(name, time)| format!("{name} {}", timing::micros(*time))).collect();
    println!(
        "| {} | {} | {} | {} | {} | {} | {} | {} | {:.2} | {:.2} | {first_call:.2} |",
        case.op,
        case.dtype.as_str(),
        case.size,
        case.batch,
        timing::micros(ours),
        listed.join(", "),
        best.map_or(String::new(), |best| format!("{:.2}", best / ours)),
        case.target.map_or(String::new(), |target| target.to_string()),
        ours * bandwidth / (read + written) as f64,
        peak.saturating_sub(written) as f64 / read as f64,
    );
    Ok(())
}

fn main() -> Result<()> {
    let options = Options::parse();
    if !options.plot.is_empty() {
        print!("{}", plot::draw(&options.plot)?);
        return Ok(());
    }
    let device =
        if cfg!(feature = "cuda") && !options.cpu { Device::new_cuda(0)? } else { Device::Cpu };
    let mut cases = dense::cases(&device, &options.size);
    cases.extend(orthogonal::cases(&device, &options.size));
    cases.extend(tridiagonal::cases(&device, &options.size));
    cases.extend(banded::cases(&device, &options.size));
    cases.retain(|case| options.wants(case));
    anyhow::ensure!(!cases.is_empty(), "no case on this device matches the options");

    let bandwidth = timing::copy_bandwidth(&device)?;
    println!("{}; copy {:.0} GB/s\n", timing::hardware(&device)?, bandwidth / 1e3);
    println!(
        "| op | dtype | size | batch | µs | peers, µs | best peer / ours | target | ours / floor | workspace / input | first call, s |"
    );
    println!("|---|---|--:|--:|--:|---|--:|--:|--:|--:|--:|");
    let mut peers = Peers::new(&device, options.peers)?;
    for case in cases {
        let scaled: Vec<_> = options.scale.iter().map(|scale| scale * case.batch).collect();
        for &batch in if options.batch.is_empty() { &scaled } else { &options.batch } {
            let case = Case { batch, target: case.target.filter(|_| batch == case.batch), ..case };
            run(&case, &device, &mut peers, bandwidth).with_context(|| case.request())?;
        }
    }
    Ok(())
}
