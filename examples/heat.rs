//! Recovers the conductivity of a plate from how its temperatures change.
//!
//! The simulation takes alternating-direction implicit steps: a tridiagonal solve along the rows, then
//! one along the columns. All experiments share the bands, and the gradient of the misfit flows back
//! through every solve to the conductivity.

mod support;

use std::f32::consts::PI;
use std::path::PathBuf;

use anyhow::{Context, Result};
use batchlin::candle::Tridiagonal;
use candle_core::{D, DType, Device, Tensor, Var};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use plotters::prelude::*;

/// The cells on a side of the plate.
const CELLS: usize = 40;
/// The half waves across and down the plate in each experiment's first temperatures.
const WAVES: [(f32, f32); 6] = [(7., 0.), (0., 7.), (5., 6.), (10., 3.), (3., 10.), (9., 9.)];
const TIME_STEPS: usize = 3;
/// Half a time step, in units of a cell's width squared.
const HALF_STEP: f64 = 0.5;
const ITERATIONS: i32 = 300;
const RATE: f64 = 0.05;

/// Recovers a conductivity field from simulated temperatures.
#[derive(Parser)]
struct Options {
    /// Use the CPU even in a build with CUDA
    #[arg(long)]
    cpu: bool,
}

/// A function of `(x, y)` in the unit square, at the centres of the cells.
fn field(value: impl Fn(f32, f32) -> f32, device: &Device) -> Result<Tensor> {
    let centre = |cell: usize| (cell as f32 + 0.5) / CELLS as f32;
    let values = (0..CELLS * CELLS).map(|cell| value(centre(cell % CELLS), centre(cell / CELLS)));
    Ok(Tensor::from_iter(values, device)?.reshape((CELLS, CELLS))?)
}

/// A conducting disc and an insulating ridge.
fn true_log_conductivity(x: f32, y: f32) -> f32 {
    let disc = 0.5 - 0.5 * (30.0 * ((x - 0.32).hypot(y - 0.35) - 0.18)).tanh();
    let ridge = (-((x + y - 1.35) / 0.12).powi(2)).exp();
    disc - ridge
}

/// The matrices `I + time L`, where L conducts heat along `dim`, and not across the plate's edge.
fn conduction(log_conductivity: &Tensor, dim: D, time: f64) -> Result<Tridiagonal> {
    let cells = |start| log_conductivity.narrow(dim, start, CELLS - 1);
    let faces = (((cells(0)? + cells(1)?)? * 0.5)?.exp()? * time)?;
    let outflow = (faces.pad_with_zeros(dim, 1, 0)? + faces.pad_with_zeros(dim, 0, 1)?)?;
    Ok(Tridiagonal::new(&faces, &(1.0 - outflow)?, &faces).along(dim))
}

/// The temperatures after each step, as `(step, experiment, y, x)`, by Peaceman and Rachford's scheme.
fn simulate(log_conductivity: &Tensor, start: &Tensor) -> Result<Tensor> {
    let halves = |dim, other| {
        Ok::<_, anyhow::Error>((
            conduction(log_conductivity, dim, -HALF_STEP)?,
            conduction(log_conductivity, other, HALF_STEP)?,
        ))
    };
    let sweeps = [halves(D::Minus1, D::Minus2)?, halves(D::Minus2, D::Minus1)?];
    let (mut temperatures, mut history) = (start.clone(), Vec::new());
    for _ in 0..TIME_STEPS {
        for (implicit, explicit) in &sweeps {
            temperatures = implicit.solve(&explicit.matvec(&temperatures)?)?;
        }
        history.push(temperatures.clone());
    }
    Ok(Tensor::stack(&history, 0)?)
}

/// Starts from a uniform plate, and follows the gradient of the misfit with Adam.
fn recover(start: &Tensor, observed: &Tensor) -> Result<Tensor> {
    let estimate = Var::zeros((CELLS, CELLS), DType::F32, start.device())?;
    let (mut mean, mut square) = (estimate.zeros_like()?, estimate.zeros_like()?);
    let progress = ProgressBar::new(ITERATIONS as u64)
        .with_style(ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}")?);
    for iteration in 1..=ITERATIONS {
        let misfit = (simulate(&estimate, start)? - observed)?.sqr()?.sum_all()?;
        let gradient = misfit.backward()?.remove(&estimate).context("no gradient")?.detach();
        mean = ((mean * 0.9)? + (&gradient * 0.1)?)?;
        square = ((square * 0.999)? + (gradient.sqr()? * 0.001)?)?;
        let spread = ((&square / (1.0 - 0.999f64.powi(iteration)))?.sqrt()? + 1e-8)?;
        let step = ((&mean / spread)? * (RATE / (1.0 - 0.9f64.powi(iteration))))?;
        estimate.set(&(estimate.detach() - step)?)?;

        let report = format!("misfit {:.2e}", misfit.to_scalar::<f32>()?);
        if iteration == 1 || iteration % 50 == 0 {
            progress.suspend(|| println!("iteration {iteration}: {report}"));
        }
        progress.set_message(report);
        progress.inc(1);
    }
    progress.finish_and_clear();
    Ok(estimate.detach())
}

fn plot(fields: [(&str, &Tensor); 2]) -> Result<PathBuf> {
    let path = support::plot_path("heat")?;
    let page = SVGBackend::new(&path, (1000, 560)).into_drawing_area();
    page.fill(&WHITE)?;
    let below = page
        .titled("Conductivity, from 1/e (blue) through 1 (white) to e (red)", ("sans-serif", 20))?;
    for (area, (name, log_conductivity)) in below.split_evenly((1, 2)).iter().zip(fields) {
        let mut chart = ChartBuilder::on(area)
            .caption(name, ("sans-serif", 18))
            .margin(12)
            .build_cartesian_2d(0..CELLS, 0..CELLS)?;
        let values = log_conductivity.flatten_all()?.to_vec1::<f32>()?;
        chart.draw_series(values.iter().enumerate().map(|(cell, value)| {
            let (x, y, pale) = (cell % CELLS, cell / CELLS, (255.0 * (1.0 - value.abs())) as u8);
            let color =
                if *value > 0.0 { RGBColor(255, pale, pale) } else { RGBColor(pale, pale, 255) };
            Rectangle::new([(x, y), (x + 1, y + 1)], color.filled())
        }))?;
    }
    page.present()?;
    Ok(path.clone())
}

fn main() -> Result<()> {
    let device = support::device(Options::parse().cpu)?;
    let truth = field(true_log_conductivity, &device)?;
    let wave = |&(across, down): &(f32, f32)| {
        field(|x, y| (PI * across * x).cos() * (PI * down * y).cos(), &device)
    };
    let start = Tensor::stack(&WAVES.iter().map(wave).collect::<Result<Vec<_>>>()?, 0)?;

    let recovered = recover(&start, &simulate(&truth, &start)?)?;

    println!("plot: {}", plot([("true", &truth), ("recovered", &recovered)])?.display());
    let error = ((recovered - truth)?.exp()? - 1.0)?.sqr()?.mean_all()?.to_scalar::<f32>()?.sqrt();
    println!("error={error:.4} (root mean square, relative to the true conductivity)");
    Ok(())
}
