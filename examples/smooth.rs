//! Smooths a series and fills its gaps, with a penalty that is learned from the data.
//!
//! Whittaker's smoother is `z = (W + λ DᵀD)⁻¹ W y`, where `W` is 1 for the rows with a value and `D` takes
//! second differences. The matrix has five diagonals, and `λ` is trained by restricted likelihood through
//! its solve and its determinant.

mod support;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use batchlin::candle::Banded;
use candle_core::{DType, Tensor, Var};
use clap::Parser;
use plotters::prelude::*;

use crate::support::co2::read_with_gaps;
use crate::support::descent::minimize;
use crate::support::{axis, plot_path, significant};

const STENCIL: [f64; 3] = [1.0, -2.0, 1.0];

/// Smooths a series of evenly spaced rows.
#[derive(Parser)]
struct Options {
    /// A CSV file with the columns `date` and `co2`, which may have gaps [default: weekly CO2 at Mauna Loa]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// Use the CPU even in a build with CUDA
    #[arg(long)]
    cpu: bool,
}

/// The five bands of `DᵀD`, row by row.
fn roughness(m: usize) -> Vec<f64> {
    let mut bands = vec![0.0; 5 * m];
    for first in 0..m - 2 {
        for (i, j) in (0..9).map(|at| (at / 3, at % 3)) {
            bands[5 * (first + i) + 2 + j - i] += STENCIL[i] * STENCIL[j];
        }
    }
    bands
}

/// Rows count as evenly spaced if no step is nearer to none or to two usual ones than to one.
fn require_even(series: &[(f64, f64)]) -> Result<()> {
    let mut steps: Vec<_> =
        series.windows(2).map(|pair| (pair[1].0 - pair[0].0) * 365.25).collect();
    steps.sort_by(f64::total_cmp);
    let (least, usual, most) = (steps[0], steps[steps.len() / 2], steps[steps.len() - 1]);
    ensure!(
        least > 0.5 * usual && most < 1.5 * usual,
        "expected evenly spaced dates, got steps of {least:.0} to {most:.0} days; give each date one row, \
         with an empty value for a gap"
    );
    Ok(())
}

/// The line through the first and the last value. The smoother passes any line unchanged, so taking it out
/// changes nothing but the rounding.
fn chord(series: &[(f64, f64)]) -> Vec<f64> {
    let known: Vec<_> = (0..series.len()).filter(|&at| !series[at].1.is_nan()).collect();
    let (first, last) = (known[0], known[known.len() - 1]);
    let slope = (series[last].1 - series[first].1) / (last - first) as f64;
    (0..series.len()).map(|at| series[first].1 + slope * (at as f64 - first as f64)).collect()
}

fn plot(series: &[(f64, f64)], smooth: &[f64]) -> Result<PathBuf> {
    let path = plot_path("smooth")?;
    let page = SVGBackend::new(&path, (1000, 750)).into_drawing_area();
    page.fill(&WHITE)?;
    let (m, len) = (series.len(), series.len().min(120));
    let gaps = |start: &usize| series[*start..][..len].iter().filter(|row| row.1.is_nan()).count();
    let start = (0..=m - len).step_by(10).max_by_key(gaps).unwrap_or(0);
    let panels = [
        ("Data (grey), smoothed (blue) and filled gaps (red)", 0..m, 1),
        ("The stretch with the most gaps", start..start + len, 3),
    ];
    for (area, (title, rows, radius)) in page.split_evenly((2, 1)).iter().zip(panels) {
        let line: Vec<_> = rows.clone().map(|at| (series[at].0, smooth[at])).collect();
        let dots = series[rows].iter().zip(&line).map(|(&row, &filled)| match row.1.is_nan() {
            true => (filled, RED.mix(1.0)),
            false => (row, BLACK.mix(0.4)),
        });
        let values = line.iter().map(|point| point.1).chain(dots.clone().map(|dot| dot.0.1));
        let mut chart = ChartBuilder::on(area)
            .caption(title, ("sans-serif", 20))
            .margin(12)
            .x_label_area_size(30)
            .y_label_area_size(60)
            .build_cartesian_2d(axis(line.iter().map(|point| point.0)), axis(values))?;
        chart.configure_mesh().max_light_lines(0).draw()?;
        chart.draw_series(LineSeries::new(line.iter().copied(), BLUE))?;
        chart.draw_series(dots.map(|(dot, color)| Circle::new(dot, radius, color.filled())))?;
    }
    page.present()?;
    Ok(path.clone())
}

fn main() -> Result<()> {
    let options = Options::parse();
    let series = read_with_gaps(options.data.as_deref(), 4)?;
    require_even(&series)?;
    let (device, m, chord) = (&support::device(options.cpu)?, series.len(), chord(&series));
    let rest: Vec<_> = series.iter().zip(&chord).map(|(row, line)| row.1 - line).collect();
    let largest = |values: &[f64]| values.iter().fold(0.0, |most, x| x.abs().max(most));
    let scale = largest(&rest);
    ensure!(scale > 1e-12 * largest(&chord), "the values lie on a line, which every lambda fits");
    let y = rest.iter().map(|x| if x.is_nan() { 0.0 } else { x / scale });
    let y = Tensor::from_iter(y, device)?.unsqueeze(1)?;
    let w = Tensor::from_iter(rest.iter().map(|x| f64::from(!x.is_nan())), device)?.unsqueeze(1)?;
    let n = w.sum_all()?.to_scalar::<f64>()?;
    println!("one system of {m} rows, {n} of them with a value");

    let (weights, roughness) =
        (w.pad_with_zeros(1, 2, 2)?, Tensor::from_vec(roughness(m), (m, 5), device)?);
    let matrix = |log: &Tensor| {
        anyhow::Ok(Banded::new(&(roughness.broadcast_mul(&log.exp()?)? + &weights)?, 2, 2))
    };
    let loss = |log: &Tensor| {
        let (matrix, differences) = (matrix(log)?, |x: &Tensor| {
            x.narrow(0, 1, x.dim(0)? - 1)? - x.narrow(0, 0, x.dim(0)? - 1)?
        });
        let z = matrix.solve(&y)?;
        let misfit = ((&y - &z)?.sqr()? * &w)?.sum_all()?;
        let penalty = (differences(&differences(&z)?)?.sqr()?.sum_all()? * log.exp()?)?;
        let fit = ((misfit + penalty)?.log()? * (n - 2.0))?;
        Ok((((fit + matrix.slogdet()?.1)? - (log * (m as f64 - 2.0))?)? / n)?)
    };
    let log = Var::zeros((), DType::F64, device)?;
    minimize(&log, 1e-9, loss, |loss| format!("loss {loss:.6}"))?;

    let z: Vec<f64> = matrix(&log)?.solve(&y)?.squeeze(1)?.to_vec1()?;
    let smooth: Vec<_> = z.iter().zip(&chord).map(|(z, line)| z * scale + line).collect();
    println!("plot: {}", plot(&series, &smooth)?.display());
    println!("lambda={}", significant(log.exp()?.to_scalar()?, 5));
    Ok(())
}
