//! Calls of every op, on seeded input.

use anyhow::{Context, Result};
use batchlin::candle::{LinalgExt, Lu, Tridiagonal, identity_permutation};
use batchlin::{Method, Triangle};
use candle_core::{DType, Device, Tensor, Var};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub fn uniform(seed: u64, shape: &[usize], device: &Device) -> Result<Tensor> {
    let mut rng = StdRng::seed_from_u64(seed);
    let values = (0..shape.iter().product()).map(|_| rng.random_range(-1f32..1.0)).collect();
    Ok(Tensor::from_vec::<_, f32>(values, shape, device)?)
}

pub fn bits(tensors: &[Tensor]) -> Result<Vec<Vec<u64>>> {
    let of = |x: &Tensor| -> Result<Vec<u64>> {
        let wide = x.detach().to_device(&Device::Cpu)?.flatten_all()?.to_dtype(DType::F64)?;
        Ok(wide.to_vec1()?.into_iter().map(f64::to_bits).collect())
    };
    tensors.iter().map(of).collect()
}

/// Matrices of a small and of a large regime with their right sides, and short and long bands.
pub struct Operands {
    dense: [[Var; 2]; 2],
    banded: [[Var; 4]; 2],
}

impl Operands {
    pub fn new(seed: u64, device: &Device) -> Result<Self> {
        let mut seeds = 100 * seed..;
        let mut next = |shape: &[usize]| -> Result<Var> {
            Ok(Var::from_tensor(&uniform(seeds.next().unwrap_or_default(), shape, device)?)?)
        };
        let mut dense =
            |count, n| Ok::<_, anyhow::Error>([next(&[count, n, n])?, next(&[count, n, 1])?]);
        let dense = [dense(300, 6)?, dense(2, 260)?];
        let mut banded = |shape| {
            Ok::<_, anyhow::Error>([next(shape)?, next(shape)?, next(shape)?, next(shape)?])
        };
        Ok(Self { dense, banded: [banded(&[100, 24])?, banded(&[1, 40_000])?] })
    }

    #[cfg(feature = "cuda")]
    pub fn variables(&self) -> impl Iterator<Item = &Var> {
        self.dense.iter().flatten().chain(self.banded.iter().flatten())
    }

    /// The results and gradients of every op that does not wait for the device.
    pub fn run(&self) -> Result<Vec<Tensor>> {
        let mut results = Vec::new();
        let mut differentiate = |output: Tensor, input: &Var| -> Result<()> {
            results.push(output.backward()?.remove(input).context("no gradient")?);
            results.push(output);
            Ok(())
        };
        let mut plain = Vec::new();
        for [a, b] in &self.dense {
            let lu = a.lu()?;
            for output in [lu.packed().clone(), a.solve(b)?, lu.inv()?, lu.slogdet()?.1] {
                differentiate(output, a)?;
            }
            plain.extend([lu.permutation()?, lu.lapack_pivots()?, lu.rcond()?, lu.det()?]);
            plain.push(a.solve_triangular(b, Triangle::UnitUpper)?);
        }
        for [lower, diag, upper, b] in &self.banded {
            let t = || Tridiagonal::new(lower, diag, upper);
            differentiate(t().solve(b)?, diag)?;
            differentiate(t().slogdet()?.1, diag)?;
            plain.extend([t().method(Method::Qr).solve(b)?, t().matvec(b)?]);
        }
        results.extend(plain);
        Ok(results)
    }

    /// The results of the other ops.
    pub fn run_checks(&self) -> Result<Vec<Tensor>> {
        let [a, b] = &self.dense[0];
        let lu = a.lu()?;
        lu.check()?;
        anyhow::ensure!(
            lu.pivots().ones_like()?.affine(0.0, 9.0)?.pivots_to_permutation(6).is_err()
        );
        Ok(vec![
            lu.pivots().pivots_to_permutation(9)?,
            Lu::from_lapack(lu.packed(), &lu.lapack_pivots()?)?.solve_transposed(b)?,
            identity_permutation(9, DType::I64, a.device())?,
        ])
    }
}
