//! Fits a level that wanders under noisy measurements, by maximum likelihood.
//!
//! The level takes steps of variance q, and each measurement adds noise of variance r. The series'
//! first differences are then Gaussian, with q + 2r on the diagonal of their covariance and -r beside
//! it. Their likelihood is one `solve` and one `slogdet`.

mod support;

use std::path::PathBuf;

use anyhow::Result;
use batchlin::candle::Tridiagonal;
use candle_core::{Tensor, Var};
use clap::Parser;

use crate::support::descent::minimize;
use crate::support::river::{Differences, read_series};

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

/// The [`Differences`] on the device.
struct Likelihood {
    values: Tensor,
    steps: Tensor,
}

impl Likelihood {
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
}

fn main() -> Result<()> {
    let options = Options::parse();
    let series = read_series(options.data.as_deref())?;
    let device = support::device(options.cpu)?;
    let data = Differences::new(&series)?;
    let likelihood = Likelihood {
        values: Tensor::new(&data.values[..], &device)?,
        steps: Tensor::new(&data.steps[..], &device)?,
    };

    let parameters = Var::new(&[0.5f64, 0.5], &device)?;
    let loss = minimize(
        &parameters,
        1e-9,
        |parameters| likelihood.loss(parameters),
        |loss| format!("nll {:.4}", data.nll(loss)),
    )?;

    let weights = likelihood.covariance(&parameters)?.solve(&likelihood.values)?;
    data.report("nile", &series, &parameters.to_vec1()?, &weights.to_vec1()?, loss)
}
