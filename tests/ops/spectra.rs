//! Matrices with given or awkward spectra, and a plain way to their singular values.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use rand::Rng;
use rand::rngs::StdRng;

use crate::kit::{matrices, random, stack, tensor, unit_roundoff};
use crate::reference::Matrix;

/// Orthonormal columns, from the identity by reflections.
pub fn basis(rng: &mut StdRng, m: usize, k: usize) -> Matrix {
    (0..k.clamp(2, 8)).fold(Matrix::from_fn(m, k, |i, j| f64::from(i == j)), |q, _| {
        let v = random(rng, 1, m);
        let (w, scale) = (v.times(&q), 2.0 / v.data.iter().map(|x| x * x).sum::<f64>());
        q.map(|i, j, x| x - scale * v.data[i] * w.data[j])
    })
}

/// `u diag(value) vᵀ`.
pub fn composed(u: &Matrix, value: impl Fn(usize) -> f64, v: &Matrix) -> Matrix {
    u.map(|_, j, x| x * value(j)).times(&v.transposed())
}

/// With these singular values, or eigenvalues if `symmetric`.
pub fn with_values(
    rng: &mut StdRng,
    [m, n]: [usize; 2],
    symmetric: bool,
    value: impl Fn(usize) -> f64,
) -> Matrix {
    let u = basis(rng, m, m.min(n));
    composed(&u, value, &if symmetric { u.clone() } else { basis(rng, n, m.min(n)) })
}

/// An operand whose values lie evenly between 1 and 2. A `symmetric` one has a skew part too.
pub fn spaced(
    rng: &mut StdRng,
    batch: [usize; 2],
    dims @ [m, n]: [usize; 2],
    symmetric: bool,
) -> Result<Tensor> {
    let item = |_| {
        let a = with_values(rng, dims, symmetric, |j| 1.0 + j as f64 / m.min(n) as f64);
        a.map(|i, j, x| x + if symmetric { (i as f64 - j as f64) / (4 * n) as f64 } else { 0.0 })
            .data
    };
    let entries = (0..batch[0] * batch[1]).flat_map(item).collect();
    tensor(entries, (batch[0], batch[1], m, n), DType::F64, &Device::Cpu)
}

/// Makes zeros of the second of four items.
pub fn zero_second(operands: &mut [Tensor]) -> Result<()> {
    let keep = Tensor::new(&[1f64, 0., 1., 1.], &Device::Cpu)?.reshape((1, 4, 1, 1))?;
    operands[0] = operands[0].broadcast_mul(&keep)?;
    Ok(())
}

pub fn batch(items: &[Matrix], dtype: DType) -> Result<Tensor> {
    Ok(stack(items, dtype, &Device::Cpu)?.unsqueeze(0)?)
}

pub fn rounded(items: &[Matrix], dtype: DType) -> Result<Vec<Matrix>> {
    matrices(&batch(items, dtype)?)
}

pub fn small<const M: usize, const N: usize>(rows: [[f64; N]; M]) -> Matrix {
    Matrix::from_fn(M, N, |i, j| rows[i][j])
}

pub fn diagonal(values: &[f64]) -> Matrix {
    Matrix::identity(values.len()).map(|i, _, x| x * values[i])
}

/// Every entry is within `bound`, and NaN where that is expected.
pub fn near(got: &[f64], expected: &[f64], bound: f64) -> Result<()> {
    let is_near = |(x, y): (&f64, &f64)| (x - y).abs() <= bound || x.is_nan() && y.is_nan();
    ensure!(
        got.len() == expected.len() && got.iter().zip(expected).all(is_near),
        "{got:?}, not {expected:?}"
    );
    Ok(())
}

/// Scales at which squares vanish, and at which they overflow.
pub fn extremes(dtype: DType) -> [f64; 2] {
    if dtype == DType::F64 {
        [2f64.powi(-960), 2f64.powi(1005)]
    } else {
        [2f64.powi(-100), 2f64.powi(115)]
    }
}

/// An entry, from its row, its column and a random number.
type Pattern<'a> = &'a dyn Fn(usize, usize, f64) -> f64;

/// Named matrices as `dtype` holds them, each with the power of two that it was scaled by.
pub fn families(
    rng: &mut StdRng,
    dims @ [m, n]: [usize; 2],
    symmetric: bool,
    dtype: DType,
) -> Result<Vec<(&'static str, Matrix, f64)>> {
    let (k, u) = (m.min(n) as f64, unit_roundoff(dtype));
    let spectra: [(_, &dyn Fn(f64) -> f64); 6] = [
        ("graded", &|j| u.powf(j / k)),
        ("clustered", &|j| 1.0 + 4.0 * u * j),
        ("tied", &|j| j % 3.0 - 1.0),
        ("all equal", &|_| 3.0),
        ("rank one", &|j| f64::from(j == 0.0)),
        ("half rank", &|j| (k / 2.0 - j).max(0.0)),
    ];
    let mut all: Vec<_> = spectra
        .map(|(name, value)| (name, with_values(rng, dims, symmetric, |j| value(j as f64)), 1.0))
        .into();
    let (noise, fall) =
        (random(rng, m, n), |i: usize, len: usize| u.powf(3.0 * i as f64 / len as f64));
    let patterns: [(_, Pattern); 14] = [
        ("random", &|_, _, x| x),
        ("zeros", &|_, _, _| 0.0),
        ("ones", &|_, _, _| 1.0),
        ("repeating", &|i, j, _| ((i % 3) * (j % 2 + 1)) as f64 - 1.0),
        ("sparse", &|_, _, x| if x.abs() > 0.85 { x.signum() } else { 0.0 }),
        ("rows falling", &|i, _, x| x * fall(i, m)),
        ("columns rising", &|_, j, x| x * fall(n - 1 - j, n)),
        ("both falling", &|i, j, x| x * fall(i, m) * fall(j, n)),
        ("both rising", &|i, j, x| x * fall(m - 1 - i, m) * fall(n - 1 - j, n)),
        ("nilpotent", &|i, j, _| f64::from(j == i + 1)),
        ("gappy bidiagonal", &|i, j, x| if j == i + 1 || j == i && i % 3 == 2 { x } else { 0.0 }),
        ("Wilkinson", &|i, j, _| {
            if i == j { (i as f64 - (k - 1.0) / 2.0).abs() } else { f64::from(i.abs_diff(j) == 1) }
        }),
        ("Kahan", &|i, j, _| {
            0.9f64.powi(i as i32) * if i == j { 1.0 } else { -0.43 * f64::from(j > i) }
        }),
        ("Hilbert", &|i, j, _| 1.0 / (i + j + 1) as f64),
    ];
    all.extend(patterns.map(|(name, entry)| (name, noise.map(entry), 1.0)));
    all.push((
        "wild",
        Matrix::from_fn(m, n, |i, j| noise[(i, j)] * u.powf(rng.random_range(0.0..4.0))),
        1.0,
    ));
    all.extend(extremes(dtype).map(|scale| ("extreme", noise.map(|_, _, x| x * scale), scale)));
    let mirrored = |a: &Matrix| a.map(|i, j, x| if symmetric && i > j { a[(j, i)] } else { x });
    all.into_iter()
        .map(|(name, a, scale)| Ok((name, rounded(&[mirrored(&a)], dtype)?.remove(0), scale)))
        .collect()
}

/// Descending, by one-sided Jacobi rotations.
pub fn singular_values(a: &Matrix) -> Vec<f64> {
    let a = if a.rows > a.cols { a.transposed() } else { a.clone() };
    let mut rows: Vec<_> = a.data.chunks(a.cols).map(<[f64]>::to_vec).collect();
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    for _ in 0..40 {
        let mut is_done = true;
        for (i, j) in (0..a.rows).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let [x, y] = rows.get_disjoint_mut([j, i]).unwrap();
            let (xx, yy, xy) = (dot(x, x), dot(y, y), dot(x, y));
            if xy.abs() > 1e-15 * (xx * yy).sqrt() && xx.min(yy) > 1e-100 {
                let (sin, cos) = ((2.0 * xy / (xx - yy)).atan() / 2.0).sin_cos();
                x.iter_mut()
                    .zip(y)
                    .for_each(|(x, y)| (*x, *y) = (cos * *x + sin * *y, cos * *y - sin * *x));
                is_done = false;
            }
        }
        if is_done {
            break;
        }
    }
    let mut values: Vec<_> = rows.iter().map(|row| dot(row, row).sqrt()).collect();
    values.sort_by(|x, y| y.total_cmp(x));
    values
}

/// LAPACK's test: `error / (size × u)` is below 30.
pub fn passes(what: &str, error: f64, size: f64, dtype: DType) -> Result<()> {
    let ratio = error / (size * unit_roundoff(dtype));
    ensure!(error == 0.0 || ratio < 30.0, "{what} has the ratio {ratio} in {dtype:?}");
    Ok(())
}

/// Whether the columns are orthonormal, among `size` rows or columns at most.
pub fn is_orthonormal(q: &Matrix, size: usize, dtype: DType) -> Result<()> {
    passes(
        "orthogonality",
        q.transposed().times(q).distance(&Matrix::identity(q.cols)),
        size as f64,
        dtype,
    )
}

/// How a case's matrices stand to its size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Square,
    Tall,
    Wide,
}

impl Form {
    pub fn dims(self, n: usize) -> [usize; 2] {
        [n + 2 * usize::from(self == Self::Tall), n + 2 * usize::from(self == Self::Wide)]
    }

    /// Sizes in each regime. The oblong forms are built on the square one, and have fewer.
    pub fn sizes(self) -> Vec<usize> {
        if self == Self::Square { vec![3, 18, 1, 8, 67] } else { vec![3, 18] }
    }
}
