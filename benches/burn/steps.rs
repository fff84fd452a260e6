//! The models of `benches/steps` through Burn, with our products and with Burn's `matmul`. Both ways
//! use our solves and densities.

use anyhow::{Context, Result, ensure};
use batchlin::Triangle;
use batchlin::burn::{LinalgExt, Product, Tridiagonal};
use burn::tensor::{Device, Tensor, TensorData};
use candle_core::Device::Cpu;

use crate::models::{MODELS, Results, TOLERANCE, difference};

type Matrices = Tensor<3>;

/// Which factors are transposed.
const NEITHER: [bool; 2] = [false, false];
const FIRST: [bool; 2] = [true, false];
const SECOND: [bool; 2] = [false, true];

struct Way {
    ours: bool,
    /// Of 3, 6 and 8 rows.
    eyes: [Matrices; 3],
}

impl Way {
    /// `a b`, or with `(sign, c)` `c + sign a b`.
    fn product(
        &self,
        [a, b]: [&Matrices; 2],
        transposed: [bool; 2],
        addend: Option<(f64, &Matrices)>,
    ) -> Matrices {
        let (a, b, addend) = (a.clone(), b.clone(), addend.map(|(sign, c)| (sign, c.clone())));
        if self.ours {
            let product = Product::new(a, b);
            let product = if transposed[0] { product.transpose_a() } else { product };
            let product = if transposed[1] { product.transpose_b() } else { product };
            return addend
                .into_iter()
                .fold(product, |own, (sign, c)| own.scale(sign).plus(c))
                .compute();
        }
        let oriented = |x: Matrices, at: usize| if transposed[at] { x.transpose() } else { x };
        let product = oriented(a, 0).matmul(oriented(b, 1));
        addend
            .into_iter()
            .fold(product, |own, (sign, c)| if sign < 0.0 { c - own } else { c + own })
    }

    fn mean_square(&self, x: Matrices) -> Tensor<1> {
        let [_, rows, cols] = x.dims();
        if self.ours { x.squared_norm().mean() / (rows * cols) as f64 } else { x.square().mean() }
    }

    fn loss(&self, model: &str, x: &[Matrices]) -> Tensor<1> {
        let (w, y, eye) = (&x[0], &x[x.len() - 1], Some((1.0, &self.eyes[2])));
        match model {
            "gaussian" => deviance(self.product([w, w], SECOND, eye), y.clone()),
            "regression" => {
                let fit = self.product([w, w], FIRST, eye).solve(self.product([w, y], FIRST, None));
                self.mean_square(self.product([w, &fit], NEITHER, Some((-1.0, y))))
                    * y.dims()[1] as f64
            }
            "kalman" => self.kalman([w, &x[1], &x[2], &x[3], y]),
            "delta" => {
                let a = self.product([w, w], SECOND, None);
                self.mean_square(a.solve_triangular(y.clone(), Triangle::UnitLower))
            }
            "heat" => {
                let matrix = Tridiagonal::new(-w.clone(), w.clone() * 2.0 + 1.0, -w.clone());
                let step = |y, step: usize| matrix.clone().along(1 + step % 2).solve(y);
                self.mean_square((0..20).fold(y.clone(), step))
            }
            _ => unreachable!("{model} is not written for Burn"),
        }
    }

    fn kalman(&self, [w, wr, f, h, y]: [&Matrices; 5]) -> Tensor<1> {
        let (count, mut p) = (f.dims()[0], self.eyes[1].clone());
        let q = self.product([w, w], SECOND, None).expand([count, 6, 6]);
        let r = self.product([wr, wr], SECOND, Some((1.0, &self.eyes[0]))).expand([count, 3, 3]);
        let mut mean = Matrices::zeros([count, 6, 1], &f.device());
        let (steps, mut innovations, mut covariances) = (y.dims()[0] / count, vec![], vec![]);
        for step in 0..steps {
            mean = self.product([f, &mean], NEITHER, None);
            p = self.product([&self.product([f, &p], NEITHER, None), f], SECOND, Some((1.0, &q)));
            let (hp, seen) =
                (self.product([h, &p], NEITHER, None), y.clone().narrow(0, step * count, count));
            let innovation = self.product([h, &mean], NEITHER, Some((-1.0, &seen)));
            let s = self.product([&hp, h], SECOND, Some((1.0, &r)));
            let gain = s.clone().solve(hp.clone());
            mean = self.product([&gain, &innovation], FIRST, Some((1.0, &mean)));
            p = self.product([&gain, &hp], FIRST, Some((-1.0, &p)));
            innovations.push(innovation);
            covariances.push(s);
        }
        deviance(Tensor::cat(covariances, 0), Tensor::cat(innovations, 0)) * steps as f64
    }
}

fn deviance(a: Matrices, r: Matrices) -> Tensor<1> {
    let constant = a.dims()[1] as f64 * std::f64::consts::TAU.ln();
    a.gaussian_log_prob(r).mean() * -2.0 - constant
}

/// With all its batch dims as one.
fn to_burn(x: &candle_core::Tensor, device: &Device) -> Result<Matrices> {
    let &[rows, cols] = x.dims().last_chunk().context("matrices")?;
    let shape = [x.elem_count() / (rows * cols), rows, cols];
    Ok(Tensor::from_data(TensorData::new(x.flatten_all()?.to_vec1::<f32>()?, shape), device))
}

/// The largest difference from the results through Candle.
fn worst(results: Vec<(&str, Tensor<1>)>, expected: &Results) -> Result<f64> {
    ensure!(results.len() == expected.len(), "a gradient is missing");
    results.into_iter().try_fold(0f64, |worst, (name, got)| {
        let (got, expected) = (got.into_data().iter::<f32>().collect(), &expected[name]);
        let error =
            difference(&candle_core::Tensor::from_vec(got, expected.shape(), &Cpu)?, expected)?;
        ensure!(error.is_finite(), "{name} is not finite");
        Ok(worst.max(error))
    })
}

/// Prints a Markdown table.
pub fn run(device: &Device, gpu: bool, names: &[String]) -> Result<()> {
    let tracking = &device.clone().autodiff();
    println!(
        "| model | ours, µs | its error | with `matmul`, µs | its error |\n|---|--:|--:|--:|--:|"
    );
    for model in
        MODELS.iter().filter(|model| names.is_empty() || names.contains(&model.name.into()))
    {
        let inputs = model.draw(&Cpu, gpu)?;
        let expected = model.step(&inputs, &Cpu)?()?;
        let moved = |(name, x): &(&str, _)| {
            Ok(to_burn(x, tracking)?.set_require_grad(name.starts_with('w')))
        };
        let x = inputs.iter().map(moved).collect::<Result<Vec<_>>>()?;
        let mut cells = Vec::new();
        for ours in [true, false] {
            let way =
                Way { ours, eyes: [3, 6, 8].map(|n| Tensor::<2>::eye(n, tracking).unsqueeze()) };
            let step = || {
                let loss = way.loss(model.name, &x);
                let all = loss.backward();
                let gradients =
                    inputs.iter().zip(&x).filter_map(|((name, _), x)| Some((*name, x.grad(&all)?)));
                Ok((gradients.collect::<Vec<_>>(), loss.inner()))
            };
            let (gradients, loss) = step()?;
            let flat = gradients.into_iter().map(|(name, x)| (name, x.flatten(0, 2)));
            let error = worst(flat.chain([("loss", loss)]).collect(), &expected)?;
            // Burn's `matmul` may round to TF32, so its error is only shown.
            ensure!(!ours || error < TOLERANCE, "{} differs by {error:.1e}", model.name);
            cells.push(format!("{:.0} | {error:.0e}", crate::median(device, step)?));
        }
        println!("| {} | {} |", model.name, cells.join(" | "));
    }
    Ok(())
}
