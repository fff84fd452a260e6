//! Learns which landmarks to trust when aligning shapes.
//!
//! Each shape is seen turned, moved, and with noise that is far larger at some landmarks. The rotation
//! that best aligns it with weights `w` is the one nearest to `Σ w y xᵀ`, and the weights are trained
//! through that, on the distance to the true rotations.

mod support;

use std::path::PathBuf;

use anyhow::Result;
use batchlin::candle::{LinalgExt, Product};
use candle_core::{DType, Device, IndexOp, Tensor, Var};
use clap::Parser;
use plotters::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::descent::minimize;
use crate::support::{axis, plot_path};

const SHAPES: usize = 4000;
/// The most noise in a coordinate of each landmark. The shapes are about 2 across.
const NOISE: [f64; 12] = [0.02, 0.9, 0.02, 0.04, 0.02, 0.6, 0.02, 0.02, 1.2, 0.04, 0.02, 0.3];

/// Learns a weight for each landmark of simulated shapes.
#[derive(Parser)]
struct Options {
    /// Use the CPU even in a build with CUDA
    #[arg(long)]
    cpu: bool,
}

/// Landmarks are rows, `(shape, landmark, 3)`.
struct Shapes {
    models: Tensor,
    rotations: Tensor,
    seen: Tensor,
}

impl Shapes {
    /// Every fourth is flat, so that its `Σ w y xᵀ` is singular.
    fn simulate(seed: u64, device: &Device) -> Result<Self> {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut uniform = |rows: usize| {
            let entries = (0..SHAPES * rows * 3).map(|_| rng.random_range(-1f64..1.0));
            Tensor::from_iter(entries, device)?.reshape((SHAPES, rows, 3))
        };
        let extents = (0..SHAPES).flat_map(|shape| [1.0, 1.0, f64::from(shape % 4 != 0)]);
        let extents = Tensor::from_iter(extents, device)?.reshape((SHAPES, 1, 3))?;
        let models = uniform(NOISE.len())?.broadcast_mul(&extents)?;
        let rotations = uniform(3)?.nearest_rotation()?;
        let noise =
            uniform(NOISE.len())?.broadcast_mul(&Tensor::new(&NOISE, device)?.unsqueeze(1)?)?;
        let offsets = noise.broadcast_add(&uniform(1)?)?;
        let seen = Product::new(&models, &rotations).transpose_b().plus(&offsets).compute()?;
        Ok(Self { models, rotations, seen })
    }

    /// The best rotations for a column of `weights` that sum to 1, and the centred models.
    fn align(&self, weights: &Tensor) -> Result<(Tensor, Tensor)> {
        let centred = self.models.broadcast_sub(&weights.t()?.bmm(&self.models)?)?;
        let moments =
            Product::new(&self.seen, &centred.broadcast_mul(weights)?).transpose_a().compute()?;
        Ok((moments.nearest_rotation()?, centred))
    }

    /// `|R - R₀|²`, which is `8 sin²(θ / 2)` for the angle between them.
    fn misses(&self, weights: &Tensor) -> Result<Tensor> {
        Ok((self.align(weights)?.0 - &self.rotations)?.squared_norm()?)
    }

    /// The angles, in degrees.
    fn errors(&self, weights: &Tensor) -> Result<Vec<f64>> {
        let angle = |miss: f64| 2.0 * (miss / 8.0).sqrt().min(1.0).asin().to_degrees();
        Ok(self.misses(weights)?.to_vec1()?.into_iter().map(angle).collect())
    }
}

fn softmax(logits: &Tensor) -> Result<Tensor> {
    let weights = logits.exp()?;
    Ok(weights.broadcast_div(&weights.sum_all()?)?.unsqueeze(1)?)
}

fn plot(shapes: &Shapes, shape: usize, panels: [(&str, &Tensor); 2]) -> Result<PathBuf> {
    let from_above = |x: &Tensor| -> Result<Vec<_>> {
        Ok(x.i(shape)?.to_vec2::<f64>()?.iter().map(|point| (point[0], point[1])).collect())
    };
    let (path, seen) = (plot_path("align")?, from_above(&shapes.seen)?);
    let page = SVGBackend::new(&path, (1200, 640)).into_drawing_area();
    page.fill(&WHITE)?;
    let title = "One shape from above: landmarks as seen (grey, sized by weight) and the aligned model (blue)";
    for (area, (name, weights)) in
        page.titled(title, ("sans-serif", 20))?.split_evenly((1, 2)).iter().zip(panels)
    {
        let (rotations, centred) = shapes.align(weights)?;
        let centres = weights.t()?.bmm(&shapes.seen)?;
        let fitted = from_above(
            &Product::new(&centred, &rotations).transpose_b().plus(&centres).compute()?,
        )?;
        let range = |of: fn(&(f64, f64)) -> f64| {
            axis(seen.iter().flat_map(|point| [of(point) - 0.6, of(point) + 0.6]))
        };
        let mut chart = ChartBuilder::on(area)
            .caption(
                format!("{name}: off by {:.1}°", shapes.errors(weights)?[shape]),
                ("sans-serif", 18),
            )
            .margin(12)
            .x_label_area_size(30)
            .y_label_area_size(40)
            .build_cartesian_2d(range(|point| point.0), range(|point| point.1))?;
        chart.configure_mesh().max_light_lines(0).draw()?;
        for ((&seen, fitted), weight) in
            seen.iter().zip(fitted).zip(weights.squeeze(1)?.to_vec1::<f64>()?)
        {
            chart.draw_series([PathElement::new([seen, fitted], RED.mix(0.6))])?;
            chart.draw_series([Circle::new(
                seen,
                2.0 + 30.0 * weight.sqrt(),
                BLACK.mix(0.3).filled(),
            )])?;
            chart.draw_series([Circle::new(fitted, 3, BLUE.filled())])?;
        }
    }
    page.present()?;
    Ok(path.clone())
}

fn main() -> Result<()> {
    let device = &support::device(Options::parse().cpu)?;
    let (training, test) = (Shapes::simulate(1, device)?, Shapes::simulate(2, device)?);
    println!("{SHAPES} shapes of {} landmarks to learn from, and as many to test on", NOISE.len());
    let logits = Var::zeros(NOISE.len(), DType::F64, device)?;
    let before = softmax(&logits.detach())?;
    let loss = |logits: &Tensor| Ok(training.misses(&softmax(logits)?)?.mean(0)?.log()?);
    let describe = |loss: f64| {
        format!("root mean square error {:.3}°", (loss.exp() / 2.0).sqrt().to_degrees())
    };
    minimize(&logits, 1e-3, loss, describe)?;

    let after = softmax(&logits.detach())?;
    for (landmark, weight) in after.squeeze(1)?.to_vec1::<f64>()?.iter().enumerate() {
        println!("landmark {landmark:2}: noise {:.2}, weight {weight:.4}", NOISE[landmark]);
    }
    let (unweighted, learned) = (test.errors(&before)?, test.errors(&after)?);
    let mean = |errors: &[f64]| errors.iter().sum::<f64>() / SHAPES as f64;
    // The picture is of a shape that equal weights do rather badly on.
    let shape = unweighted.iter().position(|&error| error > 1.5 * mean(&unweighted)).unwrap_or(0);
    println!(
        "plot: {}",
        plot(&test, shape, [("Equal weights", &before), ("Learned weights", &after)])?.display()
    );
    println!("with equal weights, the mean angular error is {:.3}°", mean(&unweighted));
    println!("error={:.3}°", mean(&learned));
    Ok(())
}
