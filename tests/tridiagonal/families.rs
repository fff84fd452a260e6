//! Test matrices: LAPACK's tridiagonal types, and hard ones from the literature on pivoting.

use candle_core::DType;
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::reference::{Setup, System};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Diagonal,
    RowDominant,
    ColumnDominant,
    /// Dominant, with entries near underflow.
    Tiny,
    /// Dominant, with entries near overflow.
    Huge,
    /// Positive definite, and only just dominant.
    Diffusion,
    /// Dominant, with rows that shrink to the square root of the unit roundoff.
    Graded,
    /// Dominant, with rows that shrink to ten times the unit roundoff.
    SteeplyGraded,
    /// An M-matrix from a convection problem: dominant, but ill-conditioned.
    Dorr,
    Random,
    RandomTiny,
    RandomHuge,
    /// Random, with rows whose sizes differ by more than the range of f32.
    WildRows,
    /// Dominant but for one pair of rows, which need a swap.
    OneSwap,
    TinyDiagonal,
    ZeroDiagonal,
    Clement,
    /// Indefinite, with solutions that never decay.
    Helmholtz,
    /// Makes the entries grow exponentially if blocks of rows pivot by size alone.
    Fibonacci,
}

use Family::*;

/// The families that are stable without pivoting.
pub const DOMINANT: &[Family] =
    &[Diagonal, RowDominant, ColumnDominant, Tiny, Huge, Diffusion, Graded, SteeplyGraded, Dorr];
pub const HARD: &[Family] = &[
    Random,
    RandomTiny,
    RandomHuge,
    WildRows,
    OneSwap,
    TinyDiagonal,
    ZeroDiagonal,
    Clement,
    Helmholtz,
    Fibonacci,
];

impl Family {
    /// Whether the matrix is regular, with a solution that the type can hold.
    pub fn suits(self, m: usize, setup: Setup) -> bool {
        match self {
            ZeroDiagonal | Clement if setup.periodic => {
                self == ZeroDiagonal && !m.is_multiple_of(4)
            }
            ZeroDiagonal | Clement => m.is_multiple_of(2),

            _ => true,
        }
    }

    pub fn system(self, m: usize, setup: Setup, seed: u64) -> System {
        let mut rng = SmallRng::seed_from_u64(seed);
        let (range, unit) = match setup.dtype {
            DType::F32 => (1e30, f64::from(f32::EPSILON) / 2.0),
            _ => (1e290, f64::EPSILON / 2.0),
        };
        let (n, swap_at) = (m as f64, rng.random_range(0..m.max(2) - 1));
        let mut rows: Vec<[f64; 4]> = Vec::with_capacity(m);
        for row in 0..m {
            let [l, d, u, b] = std::array::from_fn(|_| rng.random_range(-1.0..1.0));
            let (i, strong) = (row as f64, [l, d + 3f64.copysign(d), u, b]);
            // Equal magnitudes in each coupling keep the condition of long random matrices moderate.
            let weak = [rows.last().map_or(l, |above| above[2].copysign(l)), d, u, b];
            let drift = (0.5 - (i + 1.0) / (n + 1.0)) * (n + 1.0);
            let viscosity = 0.01 * (n + 1.0) * (n + 1.0);
            // Dorr's rows sum to zero, which is singular if they wrap around, and as good as that in f32.
            let margin =
                if setup.periodic || setup.dtype == DType::F32 { 1e-4 * viscosity } else { 0.0 };
            rows.push(match self {
                Diagonal => [0.0, strong[1], 0.0, b],
                RowDominant | Tiny | Huge | Graded | SteeplyGraded | ColumnDominant => strong,
                OneSwap if m > 1 && row == swap_at => [l, 0.0, 4.0, b],
                OneSwap if row == swap_at + 1 => [4.0, 0.0, u, b],
                OneSwap => strong,
                Diffusion => [-1.0, 2.001, -1.0, b],
                Dorr => [
                    -viscosity + drift.min(0.0),
                    2.0 * viscosity + drift.abs() + margin,
                    -viscosity - drift.max(0.0),
                    b,
                ],
                Random | RandomTiny | RandomHuge | WildRows if m <= 300 => [l, d, u, b],
                Random | RandomTiny | RandomHuge | WildRows => weak,
                TinyDiagonal => [1.0, if setup.periodic { 1e-3 } else { 1e-8 }, 1.0, b],
                ZeroDiagonal => [1.0, 0.0, 1.0, b],
                Clement => [(i * (n - i)).sqrt(), 0.0, ((i + 1.0) * (n - i - 1.0)).sqrt(), b],
                Helmholtz => [1.0, -1.3, 1.0, b],
                Fibonacci => [-0.9, 0.9, 1.0, b],
            });
        }

        let sizes: Vec<f64> = (0..m).map(|_| rng.random_range(-1.0..1.0)).collect();
        // Turning the rows and columns in the complex plane keeps the singular values.
        let mut turn =
            |_| Complex64::cis(if setup.complex { rng.random_range(0.0..6.0) } else { 0.0 });
        let turns: Vec<[Complex64; 2]> = (0..m).map(|_| std::array::from_fn(&mut turn)).collect();
        let entry = |row: usize, at: usize| {
            let (column, depth) = ((row + m + at - 1) % m, row as f64 / n);
            let scale = match self {
                Tiny | RandomTiny => 1.0 / range,
                Huge => range,
                RandomHuge => range / 1e5,
                Graded => unit.sqrt().powf(depth),
                SteeplyGraded => (10.0 * unit).powf(depth),
                WildRows => 1e22f64.powf(sizes[row]),
                ColumnDominant if at < 3 => 30f64.powf(sizes[column]),
                _ => 1.0,
            };
            rows[row][at] * scale * turns[row][0] * turns[column][1]
        };
        (0..m).map(|row| std::array::from_fn(|at| entry(row, at))).collect()
    }
}
