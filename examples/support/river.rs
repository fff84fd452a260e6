//! What the two Nile examples share: the series, its differences and the report.

use std::f64::consts::TAU;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use plotters::prelude::*;

use super::{axis, plot_path, significant, table};

/// `(year, volume)`, in order of time.
pub fn read_series(file: Option<&Path>) -> Result<Vec<(f64, f64)>> {
    let rows = table::read(file, include_str!("../data/nile.csv"), &["year", "volume"])?;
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
pub struct Differences {
    /// In units of `scale`, so that descent converges on data of any size.
    pub values: Vec<f64>,
    /// How many steps of the level each one spans: more than 1 where rows are missing.
    pub steps: Vec<f64>,
    scale: f64,
}

impl Differences {
    pub fn new(series: &[(f64, f64)]) -> Result<Self> {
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
            values: changes.iter().map(|change| change / scale).collect(),
            steps: gaps.iter().map(|gap| gap / shortest).collect(),
            scale,
        })
    }

    /// The negative log-likelihood of all differences in the data's units, from the loss: that of
    /// one difference, without its constant.
    pub fn nll(&self, loss: f64) -> f64 {
        self.values.len() as f64 * (loss + 0.5 * TAU.ln() + self.scale.ln())
    }

    /// Plots the smoothed level and prints the last line, from the square roots of r and q and
    /// from the `weights`, which are the differences solved by their covariance.
    pub fn report(
        &self,
        example: &str,
        series: &[(f64, f64)],
        roots: &[f64],
        weights: &[f64],
        loss: f64,
    ) -> Result<()> {
        // The expected noise in a measurement is its covariance with the differences, times those.
        let padded = [&[0.0], weights, &[0.0]].concat();
        let gain = roots[0].powi(2) * self.scale;
        let noise: Vec<_> = padded.windows(2).map(|pair| (pair[0] - pair[1]) * gain).collect();
        println!("plot: {}", plot(example, series, &noise)?.display());
        let [r, q] = [0, 1].map(|at| significant((roots[at] * self.scale).powi(2), 6));
        println!("r={r} q={q} nll={:.4}", self.nll(loss));
        Ok(())
    }
}

fn plot(example: &str, series: &[(f64, f64)], noise: &[f64]) -> Result<PathBuf> {
    let path = plot_path(example)?;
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
