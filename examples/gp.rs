//! Fits a Gaussian process to a series by maximum likelihood.
//!
//! The series is cut into blocks of 64 rows. Less its mean, each is Gaussian with the covariance
//! `s² exp(-Δt² / 2l²) + e² I`. All the blocks are one batch, and `s`, `l` and `e` are trained through
//! its Cholesky factors.

mod support;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use batchlin::candle::{LinalgExt, Product};
use candle_core::{D, DType, IndexOp, Tensor, Var};
use clap::Parser;
use plotters::prelude::*;

use crate::support::co2::read_series;
use crate::support::descent::minimize;
use crate::support::{axis, plot_path, significant};

const BLOCK: usize = 64;

/// Fits a Gaussian process to a series.
#[derive(Parser)]
struct Options {
    /// A CSV file with the columns `date` and `co2` [default: weekly CO2 at Mauna Loa]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Use the CPU even in a build with CUDA
    #[arg(long)]
    cpu: bool,
}

/// The covariance of the signal between times `(.., m)` and `(.., n)`. `logs` are those of s, l and e.
fn signal(logs: &Tensor, rows: &Tensor, cols: &Tensor) -> Result<Tensor> {
    let gaps = rows.unsqueeze(D::Minus1)?.broadcast_sub(&cols.unsqueeze(D::Minus2)?)?;
    let decay = gaps.sqr()?.broadcast_mul(&((logs.i(1)? * -2.0)?.exp()? * -0.5)?)?;
    Ok(decay.broadcast_add(&(logs.i(0)? * 2.0)?)?.exp()?)
}

/// That of the values at `times`, with their noise.
fn covariance(logs: &Tensor, times: &Tensor) -> Result<Tensor> {
    let identity = Tensor::eye(BLOCK, DType::F64, times.device())?;
    Ok(signal(logs, times, times)?
        .broadcast_add(&identity.broadcast_mul(&(logs.i(2)? * 2.0)?.exp()?)?)?)
}

/// The signal at `grid`, given one block: its mean, its deviation, and three samples.
fn posterior(
    logs: &Tensor,
    times: &Tensor,
    values: &Tensor,
    grid: &Tensor,
) -> Result<Vec<Vec<f64>>> {
    let (factors, cross) = (covariance(logs, times)?.cholesky()?, signal(logs, times, grid)?);
    factors.check()?;
    let weights = factors.solve(&cross)?;
    let mean = Product::new(&weights, &values.unsqueeze(1)?).transpose_a().compute()?;
    // On a fine grid the prior is singular to rounding, so it gets a little noise of its own.
    let (len, device) = (grid.dim(0)?, grid.device());
    let identity = Tensor::eye(len, DType::F64, device)?;
    let prior = signal(logs, grid, grid)?.mul(&((&identity * 1e-8)? + 1.0)?)?;
    let spread = Product::new(&cross, &weights).transpose_a().scale(-1.0).plus(&prior).compute()?;
    let noise = Tensor::randn(0f64, 1., (len, 3), device)?;
    let samples = Product::new(spread.cholesky()?.l(), &noise).plus(&mean).compute()?;
    let deviation = (spread * identity)?.sum_keepdim(1)?.sqrt()?;
    Ok(Tensor::cat(&[mean, deviation, samples], 1)?.t()?.to_vec2()?)
}

fn plot(rows: &[(f64, f64)], grid: &[f64], curves: &[Vec<f64>], level: f64) -> Result<PathBuf> {
    let line = |curve: &Vec<f64>, deviations: f64| -> Vec<_> {
        (0..grid.len())
            .map(|at| (grid[at], level + curve[at] + deviations * curves[1][at]))
            .collect()
    };
    let band: Vec<_> =
        line(&curves[0], 2.0).into_iter().chain(line(&curves[0], -2.0).into_iter().rev()).collect();
    let path = plot_path("gp")?;
    let page = SVGBackend::new(&path, (1000, 600)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .caption(
            "The last block: data (grey), posterior with two deviations (blue) and samples (red)",
            ("sans-serif", 20),
        )
        .margin(12)
        .x_label_area_size(30)
        .y_label_area_size(60)
        .build_cartesian_2d(
            axis(grid.iter().copied()),
            axis(band.iter().chain(rows).map(|point| point.1)),
        )?;
    chart.configure_mesh().max_light_lines(0).draw()?;
    chart.draw_series([Polygon::new(band, BLUE.mix(0.15))])?;
    for sample in &curves[2..] {
        chart.draw_series(LineSeries::new(line(sample, 0.0), RED.mix(0.6)))?;
    }
    chart.draw_series(LineSeries::new(line(&curves[0], 0.0), BLUE.stroke_width(2)))?;
    chart.draw_series(rows.iter().map(|&row| Circle::new(row, 3, BLACK.mix(0.5).filled())))?;
    page.present()?;
    Ok(path.clone())
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut series = read_series(options.data.as_deref(), BLOCK)?;
    let (device, blocks) = (&support::device(options.cpu)?, series.len() / BLOCK);
    series.truncate(blocks * BLOCK);
    println!("{blocks} covariances of {BLOCK}×{BLOCK}");
    let column = |of: fn(&(f64, f64)) -> f64| {
        Tensor::from_iter(series.iter().map(of), device)?.reshape((blocks, BLOCK))
    };
    let (times, values) = (column(|row| row.0)?, column(|row| row.1)?);
    let levels = values.mean_keepdim(1)?;
    let values = values.broadcast_sub(&levels)?;

    let deviation = values.sqr()?.mean_all()?.to_scalar::<f64>()?.sqrt();
    let mut spacings: Vec<_> = series.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    spacings.sort_by(f64::total_cmp);
    let spacing = spacings[spacings.len() / 2];
    ensure!(spacing > 0.0, "most rows repeat the date before them");
    let varies = |block: &[(f64, f64)]| block.iter().any(|row| row.1 != block[0].1);
    ensure!(series.chunks(BLOCK).any(varies), "the values are constant in every block");
    let logs = Var::new(&[deviation, 4.0 * spacing, deviation / 4.0].map(f64::ln), device)?;
    let nll = |logs: &Tensor| {
        Ok((covariance(logs, &times)?.gaussian_log_prob(&values)?.mean(0)? / -(BLOCK as f64))?)
    };
    let nll = minimize(&logs, 1e-8, nll, |nll| format!("nll {nll:.5}"))?;

    // The picture goes a little beyond the block, where the posterior returns to the prior.
    let (rows, last) = (&series[series.len() - BLOCK..], blocks - 1);
    let grid: Vec<_> = (0..240)
        .map(|at| rows[0].0 + (rows[BLOCK - 1].0 - rows[0].0) * f64::from(at) / 200.0)
        .collect();
    let curves = posterior(
        &logs.detach(),
        &times.i(last)?,
        &values.i(last)?,
        &Tensor::new(&grid[..], device)?,
    )?;
    println!("plot: {}", plot(rows, &grid, &curves, levels.i((last, 0))?.to_scalar()?)?.display());
    let learned: Vec<_> = logs.exp()?.to_vec1()?.into_iter().map(|x| significant(x, 5)).collect();
    println!("s={} l={} e={} nll={nll:.5}", learned[0], learned[1], learned[2]);
    Ok(())
}
