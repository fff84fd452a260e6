//! Forecasts a series one row ahead by local regression, and learns how fast to forget.
//!
//! Each row is predicted from the 156 before it by a trend and two harmonics of the year, fitted with
//! weights `exp(s / tau)`. All the fits are one batch of 6×6 systems, and `tau` is trained through
//! their LU.

mod support;

use std::path::PathBuf;

use anyhow::Result;
use batchlin::candle::{LinalgExt, Product};
use candle_core::{D, Device, Tensor, Var};
use clap::Parser;

use crate::support::co2::{AT_ZERO, Regressions, TERMS, WINDOW, read_series};
use crate::support::descent::minimize;

/// Forecasts a series one row ahead, and learns how fast to forget.
#[derive(Parser)]
struct Options {
    /// A CSV file with the columns `date` and `co2` [default: weekly CO2 at Mauna Loa]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Use the CPU even in a build with CUDA
    #[arg(long)]
    cpu: bool,
}

/// The [`Regressions`] on the device.
struct Windows {
    terms: Tensor,
    ages: Tensor,
    values: Tensor,
    targets: Tensor,
}

impl Windows {
    fn new(data: &Regressions, device: &Device) -> Result<Self> {
        let fits = data.targets.len();
        Ok(Self {
            terms: Tensor::from_slice(&data.terms, (fits, WINDOW, TERMS), device)?,
            ages: Tensor::from_slice(&data.ages, (fits, WINDOW, 1), device)?,
            values: Tensor::from_slice(&data.values, (fits, WINDOW, 1), device)?,
            targets: Tensor::from_slice(&data.targets, fits, device)?,
        })
    }

    /// Forecast minus target, for each fit.
    fn errors(&self, log_tau: &Tensor) -> Result<Tensor> {
        let weights = self.ages.broadcast_mul(&log_tau.neg()?.exp()?)?.exp()?;
        let weighted = self.terms.broadcast_mul(&weights)?;
        let moments = |of: &Tensor| Product::new(&weighted, of).transpose_a().compute();
        let coefficients = moments(&self.terms)?.lu()?.solve(&moments(&self.values)?)?;
        let at_zero = Tensor::new(&AT_ZERO, log_tau.device())?;
        Ok((coefficients.squeeze(D::Minus1)?.broadcast_mul(&at_zero)?.sum(1)? - &self.targets)?)
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let series = read_series(options.data.as_deref(), WINDOW + 1)?;
    let device = support::device(options.cpu)?;
    let data = Regressions::new(&series);
    let windows = Windows::new(&data, &device)?;

    // The logarithm has the RMSE's minimum, and a slope that does not depend on its size.
    let log_tau = Var::new(0f64, &device)?;
    let log_rmse =
        |log_tau: &Tensor| Ok(((windows.errors(log_tau)?.sqr()?.mean(0)? + 1e-24)?.log()? * 0.5)?);
    minimize(&log_tau, 1e-7, log_rmse, |loss| data.describe(loss))?;

    data.report("forecast", &series, log_tau.to_scalar()?, &windows.errors(&log_tau)?.to_vec1()?)
}
