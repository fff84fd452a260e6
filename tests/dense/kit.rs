//! Conversions, random input and comparisons.

use anyhow::{Context, Result, ensure};
use candle_core::{D, DType, Device, Shape, Tensor, Var};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use crate::reference::Matrix;

pub const FLOATS: [DType; 2] = [DType::F32, DType::F64];
/// One size in each regime of each backend.
pub const REGIME_SIZES: [usize; 6] = [3, 8, 13, 30, 67, 261];

pub fn unit_roundoff(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => f64::EPSILON / 2.0,
        DType::F32 => f64::from(f32::EPSILON) / 2.0,
        DType::F16 => 2f64.powi(-11),
        _ => 2f64.powi(-8),
    }
}

pub fn generator(seed: usize) -> StdRng {
    StdRng::seed_from_u64(seed as u64)
}

/// Uniform on (-1, 1), with values that f32 holds exactly.
pub fn random(rng: &mut StdRng, rows: usize, cols: usize) -> Matrix {
    Matrix::from_fn(rows, cols, |_, _| rng.random_range(-1f32..1.0).into())
}

/// Well conditioned, and with pivots that a small change does not alter, but not without swaps.
pub fn steady(rng: &mut StdRng, rows: usize, cols: usize) -> Matrix {
    let scale = 1.0 / (rows.max(cols) as f64).sqrt();
    let mut a = random(rng, rows, cols)
        .map(|i, j, x| if i == j { x.signum() * (1.0 + 0.1 * x) } else { 0.3 * scale * x });
    (0..rows).for_each(|i| a.swap_rows(i, rng.random_range(0..rows)));
    a
}

pub fn tensor(
    values: Vec<f64>,
    shape: impl Into<Shape>,
    dtype: DType,
    device: &Device,
) -> Result<Tensor> {
    Ok(Tensor::from_vec(values, shape.into(), &Device::Cpu)?.to_dtype(dtype)?.to_device(device)?)
}

pub fn uniform(rng: &mut StdRng, shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    tensor(random(rng, 1, shape.iter().product()).data, shape, dtype, device)
}

pub fn stack(items: &[Matrix], dtype: DType, device: &Device) -> Result<Tensor> {
    let values = items.iter().flat_map(|item| item.data.iter().copied()).collect();
    tensor(values, (items.len(), items[0].rows, items[0].cols), dtype, device)
}

/// [`steady`] matrices of the given shape.
pub fn steady_batch(
    rng: &mut StdRng,
    shape: &[usize],
    dtype: DType,
    device: &Device,
) -> Result<Tensor> {
    let [batch @ .., rows, cols] = shape else { anyhow::bail!("rank below 2") };
    let values = (0..batch.iter().product()).flat_map(|_| steady(rng, *rows, *cols).data).collect();
    tensor(values, shape, dtype, device)
}

/// All entries, in row-major order.
pub fn values(x: &Tensor) -> Result<Vec<f64>> {
    if x.elem_count() == 0 {
        return Ok(Vec::new());
    }
    Ok(x.detach().to_device(&Device::Cpu)?.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?)
}

pub fn integers(x: &Tensor) -> Result<Vec<u32>> {
    Ok(values(x)?.into_iter().map(|value| value as u32).collect())
}

/// The entries' bits, with every NaN the same.
pub fn bits(x: &Tensor) -> Result<Vec<u64>> {
    Ok(values(x)?
        .into_iter()
        .map(|value| if value.is_nan() { u64::MAX } else { value.to_bits() })
        .collect())
}

pub fn matrices(x: &Tensor) -> Result<Vec<Matrix>> {
    let (rows, cols) = (x.dim(D::Minus2)?, x.dim(D::Minus1)?);
    Ok(values(x)?
        .chunks(rows * cols)
        .map(|data| Matrix { rows, cols, data: data.to_vec() })
        .collect())
}

/// Every entry is within `tolerance` times the largest finite expected one.
#[track_caller]
pub fn assert_close(got: &Tensor, expected: &[f64], tolerance: f64) {
    let (got, finite) = (values(got).unwrap(), expected.iter().filter(|x| x.is_finite()));
    let bound = tolerance * finite.fold(0f64, |largest, x| largest.max(x.abs()));
    assert_eq!(got.len(), expected.len());
    for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!(
            got == expected || (got - expected).abs() <= bound,
            "entry {index}: got {got}, expected {expected} ± {bound}"
        );
    }
}

pub fn variable(x: &Tensor) -> Result<Tensor> {
    Ok(Var::from_tensor(x)?.into_inner())
}

/// The gradient of the output's sum.
pub fn gradient(output: &Tensor, input: &Tensor) -> Result<Tensor> {
    // On CUDA, Candle cannot start a backward pass from an empty tensor.
    let output = match output.elem_count() {
        0 => &Tensor::cat(
            &[output.reshape(0)?, Tensor::zeros(1, output.dtype(), output.device())?],
            0,
        )?,
        _ => output,
    };
    let grad = output.backward()?.remove(input).context("no gradient")?;
    ensure!(
        grad.shape() == input.shape() && grad.dtype() == input.dtype(),
        "{grad:?} is no gradient for {input:?}"
    );
    Ok(grad)
}

/// Runs the cases in parallel, since on a GPU each compiles kernels of its own.
pub fn each<C: Copy + Send + std::fmt::Debug>(
    cases: impl IntoIterator<Item = C>,
    test: impl Fn(C) -> Result<()> + Sync,
) -> Result<()> {
    let cases: Vec<_> = cases.into_iter().collect();
    cases
        .into_par_iter()
        .with_max_len(1)
        .try_for_each(|case| test(case).with_context(|| format!("{case:?}")))
}

/// [`each`] for every size in f32 and f64.
pub fn each_float<C: Copy + Send + std::fmt::Debug>(
    cases: impl IntoIterator<Item = C>,
    test: impl Fn(C, DType) -> Result<()> + Sync,
) -> Result<()> {
    each(cases.into_iter().flat_map(|case| FLOATS.map(|dtype| (case, dtype))), |(case, dtype)| {
        test(case, dtype)
    })
}
