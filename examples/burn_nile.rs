//! The model of `nile`, as a Burn module.
//!
//! A level takes steps of variance q, and each measurement adds noise of variance r. The covariance
//! of the series' first differences is tridiagonal, so their likelihood is one `solve` and one
//! `slogdet`.

mod support;

use std::path::PathBuf;

use anyhow::Result;
use batchlin::burn::Tridiagonal;
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use clap::Parser;

use crate::support::burn_training::{device, doubles, minimize, numbers};
use crate::support::river::{Differences, read_series};

/// Learns the noise r and the drift q of a yearly series, and plots its smoothed level.
#[derive(Parser)]
struct Options {
    /// A CSV file with the columns year and volume [default: the Nile's flow at Aswan]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Use the CPU even in a build with burn-cuda or burn-rocm
    #[arg(long)]
    cpu: bool,
}

#[derive(Module, Debug)]
struct LocalLevel {
    /// The square roots of r and q, so that either variance may reach zero.
    roots: Param<Tensor<1>>,
}

impl LocalLevel {
    /// That of differences which span these `steps` of the level.
    fn covariance(&self, steps: Tensor<1>) -> Tridiagonal<1> {
        let variances = self.roots.val().square();
        let (r, q) = (variances.clone().narrow(0, 0, 1), variances.narrow(0, 1, 1));
        Tridiagonal::new(-r.clone(), steps * q + r.clone() * 2.0, -r)
    }

    /// The negative log-likelihood a difference, without its constant.
    fn loss(&self, values: Tensor<1>, steps: Tensor<1>) -> Tensor<1> {
        let (covariance, [count]) = (self.covariance(steps), values.dims());
        let squares = (covariance.solve(values.clone()) * values).sum();
        (squares + covariance.slogdet().1) * (0.5 / count as f64)
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let series = read_series(options.data.as_deref())?;
    let device = device(options.cpu);
    let data = Differences::new(&series)?;
    let [values, steps] = [&data.values, &data.steps].map(|x| doubles(x, [x.len()], &device));

    let (model, loss) = minimize(
        LocalLevel { roots: Param::from_tensor(doubles(&[0.5, 0.5], [2], &device)) },
        1e-9,
        |model| model.loss(values.clone(), steps.clone()),
        |loss| format!("nll {:.4}", data.nll(loss)),
    )?;

    let weights = numbers(model.covariance(steps).solve(values));
    data.report("burn_nile", &series, &numbers(model.roots.val()), &weights, loss)
}
