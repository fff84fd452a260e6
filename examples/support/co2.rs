//! The CO2 series, and the two forecast examples' regression windows and report.

use std::f64::consts::TAU;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::civil::Date;
use plotters::prelude::*;

use super::{axis, dates, plot_path, significant, table};

pub const WINDOW: usize = 156;
pub const TERMS: usize = 6;
/// The terms at the time that is predicted.
pub const AT_ZERO: [f64; TERMS] = [1., 0., 0., 1., 0., 1.];

/// `(year, value)` in order of time, for at least `least` rows.
pub fn read_series(file: Option<&Path>, least: usize) -> Result<Vec<(f64, f64)>> {
    read(file, least, 2)
}

/// The same, with NaN for each row that has a date and no value.
pub fn read_with_gaps(file: Option<&Path>, least: usize) -> Result<Vec<(f64, f64)>> {
    read(file, least, 1)
}

fn read(file: Option<&Path>, least: usize, needed: usize) -> Result<Vec<(f64, f64)>> {
    let mut series = Vec::new();
    let rows =
        table::read_with_gaps(file, include_str!("../data/co2.csv"), &["date", "co2"], needed)?;
    for (row, date) in rows.iter().zip(dates::read(&rows, 0)?) {
        let days = date.duration_since(Date::constant(2000, 1, 1)).as_hours() / 24;
        let value = if row.is_missing(1) { f64::NAN } else { row.number(1)? };
        series.push((2000.0 + days as f64 / 365.25, value));
    }
    let known = series.iter().filter(|row| !row.1.is_nan()).count();
    ensure!(known >= least, "expected at least {least} rows with a value, got {known}");
    series.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(series)
}

/// One regression for each predicted row. Values count from the row before it, in units of `scale`,
/// which changes no forecast and makes training independent of the data's level and scale.
pub struct Regressions {
    /// `(fits, WINDOW, TERMS)`.
    pub terms: Vec<f64>,
    /// `(fits, WINDOW)`: `s`, less its largest value, so that no fit's weights all underflow.
    pub ages: Vec<f64>,
    /// `(fits, WINDOW)`.
    pub values: Vec<f64>,
    /// `(fits)`.
    pub targets: Vec<f64>,
    pub scale: f64,
}

impl Regressions {
    pub fn new(series: &[(f64, f64)]) -> Self {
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
        println!("{} systems of {TERMS}×{TERMS}", targets.len());
        Self { terms, ages, values, targets, scale }
    }

    /// Shows the logarithm of the RMSE in the data's units.
    pub fn describe(&self, log_rmse: f64) -> String {
        format!("rmse {}", significant(log_rmse.exp() * self.scale, 5))
    }

    /// Plots the forecasts that have these errors, and prints the last line.
    pub fn report(
        &self,
        example: &str,
        series: &[(f64, f64)],
        log_tau: f64,
        errors: &[f64],
    ) -> Result<()> {
        let squares = errors.iter().map(|error| error * error).sum::<f64>();
        let rmse = (squares / errors.len() as f64).sqrt() * self.scale;
        let errors: Vec<_> = errors.iter().map(|error| error * self.scale).collect();
        println!("plot: {}", plot(example, series, &errors)?.display());
        println!("tau={} rmse={}", significant(log_tau.exp(), 4), significant(rmse, 5));
        Ok(())
    }
}

fn plot(example: &str, series: &[(f64, f64)], errors: &[f64]) -> Result<PathBuf> {
    let path = plot_path(example)?;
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
