//! Whole training steps, loss and gradient, through Candle beside PyTorch and JAX.
//!
//! Run it with `cargo bench --bench steps -- --help`. `docs/training.md` has the method.

#[cfg(feature = "cuda")]
mod graph;
mod models;
#[allow(dead_code)]
#[path = "../grid/timing.rs"]
mod timing;

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use candle_core::{Device, Tensor};
use clap::Parser;

use crate::models::{MODELS, Model, Results, TOLERANCE, difference};

// The allocator that the README advises.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PEER: [(&str, &str); 2] = [
    ("models.py", include_str!("../peers/models.py")),
    ("serve.py", include_str!("../peers/serve.py")),
];

/// Times whole steps beside the peers, and prints a Markdown table. Lists are separated by commas.
#[derive(Parser)]
struct Options {
    /// Use the CPU even in a build with CUDA
    #[arg(long)]
    cpu: bool,
    /// Only these models
    #[arg(long, value_delimiter = ',', value_parser = MODELS.map(|model| model.name))]
    model: Vec<String>,
    /// Only these peers. With `none`, nothing is verified
    #[arg(long, value_delimiter = ',', default_value = "torch,jax", value_parser = ["torch", "jax", "none"])]
    peers: Vec<String>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

/// A model's microseconds and results, in one way to run it.
type Run = (f64, Results);

/// Times our step, and on a GPU also its replay. The inputs go to `folder`, for the peers.
fn ours(model: &Model, device: &Device, folder: Option<&Path>) -> Result<Vec<Run>> {
    let inputs = model.draw(device, !device.is_cpu())?;
    if let Some(folder) = folder {
        Tensor::write_npz(&inputs, folder.join(format!("{}.npz", model.name)))?;
    }
    let step = model.step(&inputs, device)?;
    let eager = (timing::median(device, &step)?, step()?);
    #[cfg(feature = "cuda")]
    if device.is_cuda() {
        return Ok(vec![eager, graph::replay(model, &inputs)?]);
    }
    Ok(vec![eager])
}

fn verify(ours: &Results, theirs: &Path) -> Result<()> {
    for (name, theirs) in Tensor::read_npz(theirs)? {
        let error = difference(ours.get(&name).with_context(|| format!("no {name}"))?, &theirs)?;
        ensure!(error < TOLERANCE, "{name} differs by {error:.1e}");
    }
    Ok(())
}

/// A peer's microseconds for each of the models that it has.
fn theirs(
    peer: &str,
    device: &Device,
    folder: &Path,
    models: &[&Model],
) -> Result<HashMap<String, f64>> {
    let output = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()))
        .current_dir(folder)
        .args([PEER[0].0, peer, if device.is_cpu() { "cpu" } else { "cuda" }])
        .args(models.iter().map(|model| model.name))
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = String::from_utf8(output.stdout)?;
    lines
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, time)| Ok((name.to_owned(), time.parse()?)))
        .collect()
}

fn main() -> Result<()> {
    let mut options = Options::parse();
    options.peers.retain(|peer| peer != "none");
    let device =
        &if cfg!(feature = "cuda") && !options.cpu { Device::new_cuda(0)? } else { Device::Cpu };
    let is_wanted = |model: &&Model| {
        options.model.is_empty() || options.model.iter().any(|name| name == model.name)
    };
    let (models, folder) =
        (MODELS.iter().filter(is_wanted).collect::<Vec<_>>(), tempfile::tempdir()?);
    let (folder, has_peers) = (folder.path(), !options.peers.is_empty());
    for (file, source) in PEER {
        std::fs::write(folder.join(file), source)?;
    }
    let own = models
        .iter()
        .map(|model| ours(model, device, has_peers.then_some(folder)))
        .collect::<Result<Vec<_>>>()?;
    let run = |peer: &String| {
        theirs(peer, device, folder, &models).with_context(|| format!("peer {peer}"))
    };
    let times = options.peers.iter().map(run).collect::<Result<Vec<_>>>()?;

    println!("{}\n", timing::hardware(device)?);
    let mut logs = vec![0.0; own[0].len()];
    let titles = ["µs (best peer / ours)", "as a CUDA graph"][..logs.len()].join(" | ");
    println!("| model | peers, µs | {titles} |\n|---|---|{}", "--:|".repeat(logs.len()));
    for (Model { name, .. }, runs) in models.iter().zip(&own) {
        let (mut listed, mut best) = (Vec::new(), f64::NAN);
        for (peer, times) in options.peers.iter().zip(&times) {
            let Some(&time) = times.get(*name) else { continue };
            let file = folder.join(format!("{name}.{peer}.npz"));
            let checked = runs.iter().try_for_each(|run| verify(&run.1, &file));
            checked.with_context(|| format!("{name}, beside {peer}"))?;
            listed.push(format!("{peer} {time:.0}"));
            best = best.min(time);
        }
        let ratio = |time| if has_peers { format!(" ({:.2})", best / time) } else { String::new() };
        let cells: Vec<_> =
            runs.iter().map(|run| format!("{:.0}{}", run.0, ratio(run.0))).collect();
        println!("| {name} | {} | {} |", listed.join(", "), cells.join(" | "));
        logs.iter_mut().zip(runs).for_each(|(log, run)| *log += (best / run.0).ln());
    }
    let means: Vec<_> =
        logs.iter().map(|log| format!("{:.2}", (log / models.len() as f64).exp())).collect();
    if has_peers {
        println!("| geometric mean | | {} |", means.join(" | "));
    }
    Ok(())
}
