//! Trains one linear normalizing flow `z = W (x - mu)` for each group of rows, all as one batch.
//!
//! The likelihood needs `log|det W|`, which is `slogdet`, and sampling needs `W⁻¹ z`, which is `solve`.

mod support;

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use batchlin::candle::LinalgExt;
use candle_core::{DType, Device, Tensor, Var};
use clap::Parser;
use plotters::prelude::*;

use crate::support::descent::minimize;
use crate::support::{axis, table};

const SAMPLES: usize = 300;

/// Trains one linear normalizing flow for each group of rows.
#[derive(Parser)]
struct Options {
    /// A CSV file [default: body measures of the Palmer penguins]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The column that names each row's group
    #[arg(long, value_name = "COLUMN", default_value = "species")]
    group: String,
    /// The numeric columns to model
    #[arg(
        long,
        value_name = "A,B,…",
        value_delimiter = ',',
        default_value = "bill_length_mm,bill_depth_mm,flipper_length_mm,body_mass_g"
    )]
    columns: Vec<String>,
    /// Use the CPU even in a build with CUDA
    #[arg(long)]
    cpu: bool,
}

type Groups = BTreeMap<String, Vec<Vec<f64>>>;

fn read_groups(options: &Options) -> Result<Groups> {
    let names: Vec<_> =
        [&options.group].into_iter().chain(&options.columns).map(String::as_str).collect();
    let mut groups = Groups::new();
    for row in table::read(options.data.as_deref(), include_str!("data/penguins.csv"), &names)? {
        let values = (1..names.len()).map(|column| row.number(column)).collect::<Result<_>>()?;
        groups.entry(row.text(0).to_owned()).or_default().push(values);
    }
    ensure!(!groups.is_empty(), "no row has a value in each of {names:?}");
    Ok(groups)
}

/// The groups in standard units, `x = mean + u unmixᵀ`, in which each column has unit variance
/// and no correlation with the earlier ones. There gradient descent converges on data of any scale.
struct Standardized {
    /// `(groups, most rows, n)`, padded with zeros.
    rows: Tensor,
    /// `(groups, most rows, 1)`: one for a row, and zero for padding.
    present: Tensor,
    /// `(groups, 1, n)`.
    mean: Tensor,
    /// `(groups, n, n)`.
    unmix: Tensor,
}

impl Standardized {
    fn new(groups: &Groups, columns: &[String], device: &Device) -> Result<Self> {
        let (n, most) = (columns.len(), groups.values().map(Vec::len).max().unwrap_or(0));
        let (mut rows, mut present, mut means, mut unmix) = (vec![], vec![], vec![], vec![]);
        for (name, group) in groups {
            let count = group.len() as f64;
            ensure!(
                group.len() > n,
                "group {name:?}: expected more than {n} complete rows, got {count}"
            );
            let mut done: Vec<Vec<f64>> = Vec::new();
            for (j, label) in columns.iter().enumerate() {
                let mean = group.iter().map(|row| row[j]).sum::<f64>() / count;
                let mut column: Vec<_> = group.iter().map(|row| row[j] - mean).collect();
                let size = |column: &[f64]| {
                    column.iter().fold(0f64, |sum, x| sum.hypot(*x)) / count.sqrt()
                };
                let spread = size(&column);
                for earlier in &done {
                    let share = column.iter().zip(earlier).map(|(x, y)| x * y).sum::<f64>() / count;
                    column.iter_mut().zip(earlier).for_each(|(x, y)| *x -= share * y);
                    unmix.push(share);
                }
                let rest = size(&column);
                ensure!(
                    rest > 1e-10 * spread + 1e-14 * mean.abs(),
                    "group {name:?}: column {label} is constant or follows from the others, so the likelihood has no maximum"
                );
                unmix.extend((j..n).map(|k| if k == j { rest } else { 0.0 }));
                done.push(column.iter().map(|x| x / rest).collect());
                means.push(mean);
            }
            rows.extend((0..most).flat_map(|i| {
                done.iter().map(move |column| column.get(i).copied().unwrap_or(0.0))
            }));
            present.extend((0..most).map(|i| f64::from(i < group.len())));
        }
        Ok(Self {
            rows: Tensor::from_vec(rows, (groups.len(), most, n), device)?,
            present: Tensor::from_vec(present, (groups.len(), most, 1), device)?,
            mean: Tensor::from_vec(means, (groups.len(), 1, n), device)?,
            unmix: Tensor::from_vec(unmix, (groups.len(), n, n), device)?,
        })
    }
}

/// Splits `(groups, n + 1, n)` parameters into `W` and `mu`, in standard units.
fn split(parameters: &Tensor) -> Result<(Tensor, Tensor)> {
    let n = parameters.dim(2)?;
    Ok((parameters.narrow(1, 0, n)?.contiguous()?, parameters.narrow(1, n, 1)?))
}

/// Each group's mean negative log-likelihood a row, in standard units.
fn group_nll(data: &Standardized, parameters: &Tensor) -> Result<Tensor> {
    let (w, mu) = split(parameters)?;
    let z = data.rows.broadcast_sub(&mu)?.matmul(&w.t()?)?;
    let squares =
        (z.sqr()?.broadcast_mul(&data.present)?.sum((1, 2))? / data.present.sum((1, 2))?)?;
    Ok(((squares * 0.5)? - w.slogdet()?.1)?.affine(1.0, 0.5 * w.dim(2)? as f64 * TAU.ln())?)
}

/// `(groups, SAMPLES, n)`, in the data's units.
fn sample(data: &Standardized, parameters: &Tensor) -> Result<Tensor> {
    let (w, mu) = split(parameters)?;
    let z = Tensor::randn(0f64, 1.0, (w.dim(0)?, w.dim(1)?, SAMPLES), w.device())?;
    let standard = w.solve(&z)?.t()?.broadcast_add(&mu)?;
    Ok(standard.matmul(&data.unmix.t()?)?.broadcast_add(&data.mean)?)
}

fn plot(groups: &Groups, samples: &[Vec<Vec<f64>>], columns: &[String]) -> Result<PathBuf> {
    let path = support::plot_path("flow")?;
    let pairs: Vec<_> =
        (0..columns.len()).step_by(2).map(|x| (x, (x + 1) % columns.len())).take(3).collect();
    let page = SVGBackend::new(&path, (550 * pairs.len() as u32, 550)).into_drawing_area();
    page.fill(&WHITE)?;
    for (area, &(x, y)) in page.split_evenly((1, pairs.len())).iter().zip(&pairs) {
        let range = |j: usize| axis(groups.values().chain(samples).flatten().map(|row| row[j]));
        let mut chart = ChartBuilder::on(area)
            .caption("Data (solid) and samples (faint)", ("sans-serif", 20))
            .margin(12)
            .x_label_area_size(40)
            .y_label_area_size(60)
            .build_cartesian_2d(range(x), range(y))?;
        chart.configure_mesh().max_light_lines(0).x_desc(&columns[x]).y_desc(&columns[y]).draw()?;
        for (index, ((name, rows), drawn)) in groups.iter().zip(samples).enumerate() {
            let color = Palette99::pick(index).to_rgba();
            chart.draw_series(
                drawn.iter().map(|row| Circle::new((row[x], row[y]), 2, color.mix(0.25).filled())),
            )?;
            chart
                .draw_series(
                    rows.iter().map(|row| Circle::new((row[x], row[y]), 3, color.filled())),
                )?
                .label(name)
                .legend(move |at| Circle::new(at, 4, color.filled()));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::LowerRight)
            .background_style(WHITE)
            .draw()?;
    }
    page.present()?;
    Ok(path.clone())
}

fn main() -> Result<()> {
    let options = Options::parse();
    let groups = read_groups(&options)?;
    let device = support::device(options.cpu)?;
    let data = Standardized::new(&groups, &options.columns, &device)?;
    let n = options.columns.len();
    println!("{} flows of {n}×{n}", groups.len());

    // Start away from the answer: a shear, and a shifted mean.
    let shear = (Tensor::triu2(n, DType::F64, &device)? * (1.0 / n as f64))?;
    let w = (Tensor::eye(n, DType::F64, &device)?.affine(0.3, 0.0)? + shear)?;
    let start = Tensor::cat(&[w, Tensor::ones((1, n), DType::F64, &device)?], 0)?;
    let parameters = Var::from_tensor(&start.unsqueeze(0)?.repeat((groups.len(), 1, 1))?)?;

    // The groups are independent, so any weights give the same optimum; equal ones converge fastest.
    let loss = |parameters: &Tensor| Ok(group_nll(&data, parameters)?.sum(0)?);
    minimize(&parameters, 1e-7, loss, |sum| format!("loss {:.6}", sum / groups.len() as f64))?;

    let counts = data.present.sum((1, 2))?;
    let own_units = (group_nll(&data, &parameters)? + data.unmix.slogdet()?.1)?;
    let nll = ((own_units * &counts)?.sum(0)? / counts.sum(0)?)?.to_scalar::<f64>()?;
    let samples = sample(&data, &parameters)?.to_vec3()?;
    println!("plot: {}", plot(&groups, &samples, &options.columns)?.display());
    println!("nll={nll:.5}");
    Ok(())
}
