//! Fits a level that wanders under noisy measurements, by maximum likelihood.
//!
//! The level takes steps of variance q, and each measurement adds noise of variance r. The series'
//! first differences are then Gaussian, with q + 2r on the diagonal of their covariance and -r beside
//! it. Their likelihood is one `solve` and one `slogdet`.

mod support;

use std::f64::consts::TAU;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use batchlin::candle::Tridiagonal;
use candle_core::{Tensor, Var};
use clap::Parser;
use plotters::prelude::*;

use crate::support::descent::minimize;
use crate::support::{axis, significant, table};

/// Learns the noise r and the drift q of a yearly series, and plots its smoothed level.
#[derive(Parser)]
struct Options {
    /// A CSV file with the columns year and volume [default: the Nile's flow at Aswan]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Use the CPU even in a build with CUDA
    #[arg(long)]
    cpu: bool,
}

/// `(year, volume)`, in order of time.
fn read_series(options: &Options) -> Result<Vec<(f64, f64)>> {
    let rows =
        table::read(options.data.as_deref(), include_str!("data/nile.csv"), &["year", "volume"])?;
    let mut series =
        rows.iter().map(|row| Ok((row.number(0)?, row.number(1)?))).collect::<Result<Vec<_>>>()?;
    ensure!(
        series.len() >= 3,
        "expected at least 3 rows with a year and a volume, got {}",
        series.len()
    );
    series.sort_by(|a, b| a.0.total_cmp(&b.0));
    for pair in series.windows(2) {
        ensure!(pair[0].0 < pair[1].0, "the year {} comes twice", pair[0].0);
    }
    Ok(series)
}

/// The first differences of a series.
struct Differences {
    /// In units of `scale`, so that descent converges on data of any size.
    values: Tensor,
    scale: f64,
    /// How many steps of the level each one spans: more than 1 where rows are missing.
    steps: Tensor,
}

impl Differences {
    fn new(series: &[(f64, f64)], device: &candle_core::Device) -> Result<Self> {
        let (gaps, changes): (Vec<f64>, Vec<f64>) =
            series.windows(2).map(|pair| (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1)).unzip();
        let scale = changes.iter().fold(0f64, |size, change| size.hypot(*change))
            / (changes.len() as f64).sqrt();
        ensure!(scale > 0.0, "the volume never changes, so the likelihood has no maximum");
        ensure!(
            (scale * scale).is_normal(),
            "changes of about {scale:e} have a variance that f64 cannot hold"
        );
        let shortest = gaps.iter().copied().fold(f64::INFINITY, f64::min);
        Ok(Self {
            values: (Tensor::new(changes, device)? / scale)?,
            scale,
            steps: (Tensor::new(gaps, device)? / shortest)?,
        })
    }

    /// The parameters are the square roots of r and q, so that either variance may reach zero.
    fn covariance(&self, parameters: &Tensor) -> Result<Tridiagonal> {
        let variances = parameters.sqr()?;
        let (r, q) = (variances.narrow(0, 0, 1)?, variances.narrow(0, 1, 1)?);
        let (diag, beside) = (self.steps.broadcast_mul(&q)?.broadcast_add(&(&r * 2.0)?)?, r.neg()?);
        Ok(Tridiagonal::new(&beside, &diag, &beside))
    }

    /// The negative log-likelihood a difference, without its constant.
    fn loss(&self, parameters: &Tensor) -> Result<Tensor> {
        let covariance = self.covariance(parameters)?;
        let squares = (covariance.solve(&self.values)? * &self.values)?.sum(0)?;
        Ok(((squares + covariance.slogdet()?.1)? * (0.5 / self.values.elem_count() as f64))?)
    }

    /// The negative log-likelihood of all differences, in the data's units.
    fn nll(&self, loss: f64) -> f64 {
        self.values.elem_count() as f64 * (loss + 0.5 * TAU.ln() + self.scale.ln())
    }

    /// The expected noise in each measurement: its covariance with the differences, times their weights.
    fn noise(&self, parameters: &Tensor) -> Result<Vec<f64>> {
        let weights = self.covariance(parameters)?.solve(&self.values)?;
        let change = (weights.pad_with_zeros(0, 1, 0)? - weights.pad_with_zeros(0, 0, 1)?)?;
        Ok((change.broadcast_mul(&parameters.get(0)?.sqr()?)? * self.scale)?.to_vec1()?)
    }
}

fn plot(series: &[(f64, f64)], noise: &[f64]) -> Result<PathBuf> {
    let path = support::plot_path("nile")?;
    let page = SVGBackend::new(&path, (900, 500)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .caption("Measurements and their smoothed level", ("sans-serif", 20))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(70)
        .build_cartesian_2d(
            axis(series.iter().map(|point| point.0)),
            axis(series.iter().map(|point| point.1)),
        )?;
    chart.configure_mesh().max_light_lines(0).x_desc("year").y_desc("volume").draw()?;
    chart.draw_series(series.iter().map(|&point| Circle::new(point, 3, BLUE.mix(0.5).filled())))?;
    let level = series.iter().zip(noise).map(|(&(year, volume), noise)| (year, volume - noise));
    chart.draw_series(LineSeries::new(level, RED.stroke_width(2)))?;
    page.present()?;
    Ok(path.clone())
}

fn main() -> Result<()> {
    let options = Options::parse();
    let series = read_series(&options)?;
    let device = support::device(options.cpu)?;
    let data = Differences::new(&series, &device)?;

    let parameters = Var::new(&[0.5f64, 0.5], &device)?;
    let loss = minimize(
        &parameters,
        1e-9,
        |parameters| data.loss(parameters),
        |loss| format!("nll {:.4}", data.nll(loss)),
    )?;

    println!("plot: {}", plot(&series, &data.noise(&parameters)?)?.display());
    let variance = |at| {
        Ok::<_, anyhow::Error>(significant(
            (parameters.get(at)?.to_scalar::<f64>()? * data.scale).powi(2),
            6,
        ))
    };
    println!("r={} q={} nll={:.4}", variance(0)?, variance(1)?, data.nll(loss));
    Ok(())
}
