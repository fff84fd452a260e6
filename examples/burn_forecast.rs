//! The model of `forecast`, as a Burn module.
//!
//! Each row is predicted from the 156 before it by a weighted regression. All the fits are one batch
//! of 6×6 systems, and the time `tau` in which the weights fade is trained through their LU.

mod support;

use std::path::PathBuf;

use anyhow::Result;
use batchlin::burn::LinalgExt;
use burn::module::{Module, Param};
use burn::tensor::{Device, Tensor};
use clap::Parser;

use crate::support::burn_training::{device, doubles, minimize, numbers};
use crate::support::co2::{AT_ZERO, Regressions, TERMS, WINDOW, read_series};

/// Forecasts a series one row ahead, and learns how fast to forget.
#[derive(Parser)]
struct Options {
    /// A CSV file with the columns `date` and `co2` [default: weekly CO2 at Mauna Loa]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Use the CPU even in a build with burn-cuda or burn-rocm
    #[arg(long)]
    cpu: bool,
}

/// The [`Regressions`] on the device.
struct Windows {
    terms: Tensor<3>,
    ages: Tensor<3>,
    values: Tensor<3>,
    targets: Tensor<3>,
}

impl Windows {
    fn new(data: &Regressions, device: &Device) -> Self {
        let fits = data.targets.len();
        Self {
            terms: doubles(&data.terms, [fits, WINDOW, TERMS], device),
            ages: doubles(&data.ages, [fits, WINDOW, 1], device),
            values: doubles(&data.values, [fits, WINDOW, 1], device),
            targets: doubles(&data.targets, [fits, 1, 1], device),
        }
    }
}

#[derive(Module, Debug)]
struct Forecaster {
    log_tau: Param<Tensor<3>>,
}

impl Forecaster {
    /// Forecast minus target, for each fit.
    fn errors(&self, windows: &Windows) -> Tensor<3> {
        let weights = (windows.ages.clone() * self.log_tau.val().neg().exp()).exp();
        let weighted = (windows.terms.clone() * weights).transpose();
        let normal = weighted.clone().matmul(windows.terms.clone());
        let coefficients = normal.lu().solve(weighted.matmul(windows.values.clone()));
        let at_zero = doubles(&AT_ZERO, [1, TERMS, 1], &coefficients.device());
        (coefficients * at_zero).sum_dim(1) - windows.targets.clone()
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let series = read_series(options.data.as_deref(), WINDOW + 1)?;
    let device = device(options.cpu);
    let data = Regressions::new(&series);
    let windows = Windows::new(&data, &device);

    // The logarithm has the RMSE's minimum, and a slope that does not depend on its size.
    let log_rmse =
        |model: &Forecaster| (model.errors(&windows).square().mean() + 1e-24).log() * 0.5;
    let start = Forecaster { log_tau: Param::from_tensor(doubles(&[0.0], [1, 1, 1], &device)) };
    let (model, _) = minimize(start, 1e-7, log_rmse, |loss| data.describe(loss))?;

    let (log_tau, errors) = (model.log_tau.val().into_scalar(), numbers(model.errors(&windows)));
    data.report("burn_forecast", &series, log_tau, &errors)
}
