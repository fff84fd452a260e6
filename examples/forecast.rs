//! Forecasts a series one row ahead by local regression, and learns how fast to forget.
//!
//! Each row is predicted from the 156 before it by a trend and two harmonics of the year, fitted with
//! weights `exp(s / tau)`. All the fits are one batch of 6×6 systems, and `tau` is trained through
//! their LU.

mod support;

use std::f64::consts::TAU;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use batchlin::candle::LinalgExt;
use candle_core::{D, Device, Tensor, Var};
use clap::Parser;
use jiff::civil::Date;
use plotters::prelude::*;

use crate::support::descent::minimize;
use crate::support::{axis, significant, table};

const WINDOW: usize = 156;
const TERMS: usize = 6;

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

/// `(year, value)` in order of time.
fn read_series(options: &Options) -> Result<Vec<(f64, f64)>> {
    let mut series = Vec::new();
    for row in table::read(options.data.as_deref(), include_str!("data/co2.csv"), &["date", "co2"])?
    {
        let date: Date = row.parse(0, "a date such as 1958-03-29", |text| text.parse().ok())?;
        let days = date.duration_since(Date::constant(2000, 1, 1)).as_hours() / 24;
        series.push((2000.0 + days as f64 / 365.25, row.number(1)?));
    }
    ensure!(
        series.len() > WINDOW,
        "expected more than {WINDOW} rows with a value, got {}",
        series.len()
    );
    series.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(series)
}

/// One regression for each predicted row. Values count from the row before it, in units of `scale`,
/// which changes no forecast and makes training independent of the data's level and scale.
struct Windows {
    /// `(fits, WINDOW, TERMS)`.
    terms: Tensor,
    /// `(fits, WINDOW, 1)`: `s`, less its largest value, so that no fit's weights all underflow.
    ages: Tensor,
    /// `(fits, WINDOW, 1)`.
    values: Tensor,
    /// `(fits)`.
    targets: Tensor,
    scale: f64,
}

impl Windows {
    fn new(series: &[(f64, f64)], device: &Device) -> Result<Self> {
        let largest_change =
            series.windows(2).map(|pair| (pair[1].1 - pair[0].1).abs()).fold(0.0, f64::max);
        let scale = if largest_change > 0.0 { largest_change } else { 1.0 };
        let (mut terms, mut ages, mut values, mut targets) = (vec![], vec![], vec![], vec![]);
        for rows in series.windows(WINDOW + 1) {
            let ((last_time, last_value), (now, target)) = (rows[WINDOW - 1], rows[WINDOW]);
            for &(time, value) in &rows[..WINDOW] {
                let s = time - now;
                let angle = TAU * s;
                terms.extend([
                    1.0,
                    s,
                    angle.sin(),
                    angle.cos(),
                    (2.0 * angle).sin(),
                    (2.0 * angle).cos(),
                ]);
                ages.push(time - last_time);
                values.push((value - last_value) / scale);
            }
            targets.push((target - last_value) / scale);
        }
        let fits = targets.len();
        Ok(Self {
            terms: Tensor::from_vec(terms, (fits, WINDOW, TERMS), device)?,
            ages: Tensor::from_vec(ages, (fits, WINDOW, 1), device)?,
            values: Tensor::from_vec(values, (fits, WINDOW, 1), device)?,
            targets: Tensor::from_vec(targets, fits, device)?,
            scale,
        })
    }

    /// Forecast minus target, for each fit.
    fn errors(&self, log_tau: &Tensor) -> Result<Tensor> {
        let weights = self.ages.broadcast_mul(&log_tau.neg()?.exp()?)?.exp()?;
        let weighted = self.terms.broadcast_mul(&weights)?.t()?;
        let coefficients =
            weighted.matmul(&self.terms)?.lu()?.solve(&weighted.matmul(&self.values)?)?;
        let at_zero = Tensor::new(&[1f64, 0., 0., 1., 0., 1.], log_tau.device())?;
        Ok((coefficients.squeeze(D::Minus1)?.broadcast_mul(&at_zero)?.sum(1)? - &self.targets)?)
    }
}

fn plot(series: &[(f64, f64)], errors: &[f64]) -> Result<PathBuf> {
    let path = support::plot_path("forecast")?;
    let page = SVGBackend::new(&path, (1000, 700)).into_drawing_area();
    page.fill(&WHITE)?;
    let (top, bottom) = page.split_vertically(450);
    let predicted = || series[WINDOW..].iter().zip(errors);
    let panels = [
        (
            &top,
            "Data (grey) and forecasts (blue)",
            predicted().map(|(row, error)| (row.0, row.1 + error)).collect::<Vec<_>>(),
            series,
        ),
        (
            &bottom,
            "Forecast errors",
            predicted().map(|(row, &error)| (row.0, error)).collect(),
            &[],
        ),
    ];
    for (area, title, line, dots) in panels {
        let values = axis(line.iter().chain(dots).map(|point| point.1));
        let mut chart = ChartBuilder::on(area)
            .caption(title, ("sans-serif", 20))
            .margin(12)
            .x_label_area_size(30)
            .y_label_area_size(60)
            .build_cartesian_2d(axis(series.iter().map(|row| row.0)), values)?;
        chart.configure_mesh().max_light_lines(0).draw()?;
        chart.draw_series(dots.iter().map(|&dot| Circle::new(dot, 2, BLACK.mix(0.25).filled())))?;
        chart.draw_series(LineSeries::new(line, BLUE))?;
    }
    page.present()?;
    Ok(path.clone())
}

fn main() -> Result<()> {
    let options = Options::parse();
    let series = read_series(&options)?;
    let device = support::device(options.cpu)?;
    let windows = Windows::new(&series, &device)?;
    println!("{} systems of {TERMS}×{TERMS}", series.len() - WINDOW);

    // The logarithm has the RMSE's minimum, and a slope that does not depend on its size.
    let log_tau = Var::new(0f64, &device)?;
    let log_rmse =
        |log_tau: &Tensor| Ok(((windows.errors(log_tau)?.sqr()?.mean(0)? + 1e-24)?.log()? * 0.5)?);
    let describe = |log: f64| format!("rmse {}", significant(log.exp() * windows.scale, 5));
    minimize(&log_tau, 1e-7, log_rmse, describe)?;

    let errors = windows.errors(&log_tau)?;
    let rmse = errors.sqr()?.mean(0)?.sqrt()?.to_scalar::<f64>()? * windows.scale;
    let errors = (errors * windows.scale)?.to_vec1()?;
    println!("plot: {}", plot(&series, &errors)?.display());
    println!(
        "tau={} rmse={}",
        significant(log_tau.to_scalar::<f64>()?.exp(), 4),
        significant(rmse, 5)
    );
    Ok(())
}
