//! The kinds of general matrix that LAPACK tests its LU on.

use candle_core::DType;
use rand::rngs::StdRng;

use crate::kit::{random, unit_roundoff};
use crate::reference::Matrix;

pub struct Sample {
    pub name: &'static str,
    pub matrix: Matrix,
    /// The info that its zero columns must give.
    pub info: Option<u32>,
}

/// Reflects the columns in a random plane, which keeps the singular values.
fn reflected(rng: &mut StdRng, a: &Matrix) -> Matrix {
    let normal = random(rng, a.rows, 1);
    let scale = 2.0 / normal.data.iter().map(|x| x * x).sum::<f64>();
    let shares = normal.transposed().times(a);
    a.map(|i, j, x| x - scale * normal.data[i] * shares.data[j])
}

/// Singular values that fall geometrically from 1 to `1 / condition`.
fn graded(rows: usize, cols: usize, condition: f64) -> Matrix {
    let last = (rows.min(cols) - 1).max(1) as f64;
    Matrix::from_fn(
        rows,
        cols,
        |i, j| if i == j { condition.powf(-(i as f64) / last) } else { 0.0 },
    )
}

fn conditioned(rng: &mut StdRng, rows: usize, cols: usize, condition: f64) -> Matrix {
    (0..12).fold(graded(rows, cols, condition), |a, _| reflected(rng, &a).transposed())
}

pub fn samples(rng: &mut StdRng, rows: usize, cols: usize, dtype: DType) -> Vec<Sample> {
    let (unit, steps) = (unit_roundoff(dtype), rows.min(cols));
    let smallest = if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
    let small = 0.25 * smallest / unit;
    let (diagonal, good, full) =
        (graded(rows, cols, 2.0), conditioned(rng, rows, cols, 2.0), random(rng, rows, cols));
    let triangle = |lower: bool| {
        diagonal
            .map(|i, j, x| if i != j && (i > j) == lower { full[(i, j)] / steps as f64 } else { x })
    };
    let zeroed = |name, columns: std::ops::Range<usize>| Sample {
        name,
        matrix: good.map(|_, j, x| if columns.contains(&j) { 0.0 } else { x }),
        info: Some(columns.start as u32 + 1),
    };
    let regular = |name, matrix| Sample { name, matrix, info: Some(0) };
    // Rounding can make an exact zero of the last pivots.
    let doubtful = |name, matrix| Sample { name, matrix, info: None };
    vec![
        regular("upper triangular", triangle(false)),
        regular("lower triangular", triangle(true)),
        zeroed("first column zero", 0..1),
        zeroed("last column zero", steps - 1..steps),
        zeroed("later columns zero", steps / 2..cols),
        regular("condition 1/sqrt(u)", conditioned(rng, rows, cols, (0.1 / unit).sqrt())),
        doubtful("condition 0.1/u", conditioned(rng, rows, cols, 0.1 / unit)),
        doubtful("condition 1/u", conditioned(rng, rows, cols, 1.0 / unit)),
        regular("near underflow", good.map(|_, _, x| x * small)),
        regular("near overflow", good.map(|_, _, x| x / small)),
        regular("condition 2", good.clone()),
        regular("diagonal", diagonal.clone()),
        regular("uniform", full.clone()),
    ]
}
