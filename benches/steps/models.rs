//! Five ordinary models, as a user would write them. `benches/peers/models.py` has the same.

use std::collections::HashMap;

use anyhow::Result;
use batchlin::Triangle;
use batchlin::candle::{LinalgExt, Product, Tridiagonal};
use candle_core::{D, DType, Device, Tensor, Var};

/// A name, a shape, and a standard deviation, or 0 for numbers that are uniform on (0, 1). Those whose
/// names start with `w` are trained.
type Input = (&'static str, Vec<usize>, f32);

pub struct Model {
    pub name: &'static str,
    /// For a batch that is so many times the CPU's.
    inputs: fn(usize) -> Vec<Input>,
    loss: fn(&[Tensor], &Constants) -> Result<Tensor>,
}

/// The loss, and the gradients by the names of their inputs.
pub type Results = HashMap<String, Tensor>;

/// The most that a loss or a gradient may differ from another library's, by [`difference`].
pub const TOLERANCE: f64 = 1e-3;

/// Relative to the norm of `expected`.
pub fn difference(got: &Tensor, expected: &Tensor) -> Result<f64> {
    let norm = |x: &Tensor| x.to_dtype(DType::F64)?.sqr()?.sum_all()?.sqrt()?.to_scalar::<f64>();
    Ok(norm(&(got.to_device(expected.device())? - expected)?)? / norm(expected)?)
}

/// What a training loop makes once.
struct Constants {
    eye3: Tensor,
    eye6: Tensor,
    eye8: Tensor,
}

impl Model {
    /// Inputs on `device`, with a GPU's batch or the CPU's.
    pub fn draw(&self, device: &Device, gpu: bool) -> Result<Vec<(&'static str, Tensor)>> {
        let draw = |(name, dims, deviation): Input| match deviation {
            0.0 => Ok((name, Tensor::rand(0f32, 1., dims, device)?)),
            _ => Ok((name, Tensor::randn(0f32, deviation, dims, device)?)),
        };
        (self.inputs)(if gpu { 16 } else { 1 }).into_iter().map(draw).collect()
    }

    /// The step on inputs that are on `device`.
    pub fn step(
        &self,
        inputs: &[(&'static str, Tensor)],
        device: &Device,
    ) -> Result<impl Fn() -> Result<Results> + use<>> {
        let (mut names, mut tensors, loss) = (Vec::new(), Vec::new(), self.loss);
        for (name, x) in inputs {
            names.push(name.to_string());
            tensors.push(if name.starts_with('w') {
                Var::from_tensor(x)?.into_inner()
            } else {
                x.clone()
            });
        }
        let eye = |n| Tensor::eye(n, DType::F32, device);
        let constants = Constants { eye3: eye(3)?, eye6: eye(6)?, eye8: eye(8)? };
        Ok(move || {
            let loss = loss(&tensors, &constants)?;
            let mut all = loss.backward()?;
            let gradient = |(name, x): (&String, _)| Some((name.clone(), all.remove(x)?.detach()));
            let gradients = names.iter().zip(&tensors).filter_map(gradient);
            Ok(gradients.chain([("loss".to_owned(), loss.detach())]).collect())
        })
    }
}

pub const MODELS: [Model; 5] = [
    Model {
        name: "gaussian",
        inputs: |s| vec![("w", vec![16384 * s, 8, 8], 1.), ("y", vec![16384 * s, 8, 1], 1.)],
        loss: gaussian,
    },
    Model {
        name: "regression",
        inputs: |s| vec![("w", vec![2048 * s, 64, 8], 1.), ("y", vec![2048 * s, 64, 1], 1.)],
        loss: regression,
    },
    Model {
        name: "kalman",
        inputs: |s| {
            vec![
                ("w", vec![6, 6], 0.25),
                ("wr", vec![3, 3], 1.),
                ("f", vec![256 * s, 6, 6], 0.25),
                ("h", vec![256 * s, 3, 6], 1.),
                ("y", vec![50, 256 * s, 3, 1], 1.),
            ]
        },
        loss: kalman,
    },
    Model {
        name: "delta",
        inputs: |s| vec![("w", vec![256 * s, 64, 64], 1. / 12.), ("y", vec![256 * s, 64, 64], 1.)],
        loss: delta,
    },
    Model {
        name: "heat",
        inputs: |s| vec![("w", vec![4 * s, 256, 256], 0.), ("y", vec![4 * s, 256, 256], 1.)],
        loss: heat,
    },
];

/// `rᵀ A⁻¹ r + log det A`, which the peers minimize, as a mean over log densities of `n` numbers each.
fn deviance(log_probs: &Tensor, n: usize) -> Result<Tensor> {
    let constant = n as f64 * std::f64::consts::TAU.ln();
    Ok(log_probs.sum_all()?.affine(-2.0 / log_probs.elem_count() as f64, -constant)?)
}

fn mean_square(x: &Tensor) -> Result<Tensor> {
    Ok((x.squared_norm()?.sum_all()? / x.elem_count() as f64)?)
}

fn gaussian(x: &[Tensor], constants: &Constants) -> Result<Tensor> {
    let a = Product::new(&x[0], &x[0]).transpose_b().plus(&constants.eye8).compute()?;
    deviance(&a.gaussian_log_prob(&x[1].squeeze(D::Minus1)?)?, 8)
}

fn regression(x: &[Tensor], constants: &Constants) -> Result<Tensor> {
    let (w, y) = (&x[0], &x[1]);
    let a = Product::new(w, w).transpose_a().plus(&constants.eye8).compute()?;
    let fit = a.solve(&Product::new(w, y).transpose_a().compute()?)?;
    Ok(Product::new(w, &fit).scale(-1.0).plus(y).compute()?.squared_norm()?.mean_all()?)
}

fn kalman(x: &[Tensor], constants: &Constants) -> Result<Tensor> {
    let [w, wr, f, h, y] = x else { anyhow::bail!("five inputs") };
    let count = f.dim(0)?;
    // Repeated once, so that their gradients are summed over the batch once.
    let q = Product::new(w, w).transpose_b().compute()?.broadcast_left(count)?;
    let r = Product::new(wr, wr)
        .transpose_b()
        .plus(&constants.eye3)
        .compute()?
        .broadcast_left(count)?;
    let mut mean = Tensor::zeros((count, 6, 1), f.dtype(), f.device())?;
    let (mut p, mut innovations, mut covariances) = (constants.eye6.clone(), vec![], vec![]);
    for step in 0..y.dim(0)? {
        mean = f.bmm(&mean)?;
        p = Product::new(&f.bmm(&p)?, f).transpose_b().plus(&q).compute()?;
        let hp = h.bmm(&p)?;
        let innovation = Product::new(h, &mean).scale(-1.0).plus(&y.get(step)?).compute()?;
        let s = Product::new(&hp, h).transpose_b().plus(&r).compute()?;
        let gain = s.solve(&hp)?;
        mean = Product::new(&gain, &innovation).transpose_a().plus(&mean).compute()?;
        p = Product::new(&gain, &hp).transpose_a().scale(-1.0).plus(&p).compute()?;
        innovations.push(innovation);
        covariances.push(s);
    }
    // Nothing in the loop needs the densities, so one call takes them all.
    let innovations = Tensor::cat(&innovations, 0)?.squeeze(D::Minus1)?;
    let log_probs = Tensor::cat(&covariances, 0)?.gaussian_log_prob(&innovations)?;
    Ok((deviance(&log_probs, 3)? * y.dim(0)? as f64)?)
}

fn delta(x: &[Tensor], _: &Constants) -> Result<Tensor> {
    let a = Product::new(&x[0], &x[0]).transpose_b().compute()?;
    mean_square(&a.solve_triangular(&x[1], Triangle::UnitLower)?)
}

fn heat(x: &[Tensor], _: &Constants) -> Result<Tensor> {
    let (beside, diag, mut y) = (x[0].neg()?, x[0].affine(2.0, 1.0)?, x[1].clone());
    for step in 0..20 {
        y = Tridiagonal::new(&beside, &diag, &beside).along(1 + step % 2).solve(&y)?;
    }
    mean_square(&y)
}
