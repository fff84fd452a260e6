//! Structured systems, on which splitting can be unstable, beside a plain sequential solve.

use anyhow::{Result, ensure};
use batchlin::Method;
use candle_core::DType;
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::reference::{LIMIT, Setup, Solver, System, entries};

const F32: Setup = Setup { dtype: DType::F32, ..Setup::PLAIN };

/// Elimination with partial pivoting, row after row, in the precision of `setup`. A periodic system is
/// folded, so that its band stays narrow.
fn sequential(system: &System, setup: Setup) -> Vec<Complex64> {
    let m = system.len();
    let place = |i: usize| if setup.periodic { (2 * i).min(2 * (m - i) - 1) } else { i };
    // Row i holds the columns from i - 2, and then the right side.
    let mut rows = vec![[Complex64::ZERO; 8]; m];
    for (i, j, entry) in entries(system, setup.periodic) {
        rows[place(i)][place(j) + 2 - place(i)] += entry;
        rows[place(i)][7] = system[i][3];
    }
    let at = |i: usize, j: usize| if j == m { 7 } else { j + 2 - i };
    let over = |a: Complex64, b: Complex64| setup.rounded(a.fdiv(b));
    for k in 0..m {
        let size = |&i: &usize| rows[i][at(i, k)].re.abs().max(rows[i][at(i, k)].im.abs());
        let pivot = (k..m.min(k + 3)).rev().max_by(|i, j| size(i).total_cmp(&size(j))).unwrap();
        let columns = || (k..m.min(k + 5)).chain([m]);
        for j in columns() {
            let (own, other) = (rows[k][at(k, j)], rows[pivot][at(pivot, j)]);
            (rows[k][at(k, j)], rows[pivot][at(pivot, j)]) = (other, own);
        }
        for i in k + 1..m.min(k + 3) {
            let (factor, upper) = (over(rows[i][at(i, k)], rows[k][2]), rows[k]);
            for j in columns() {
                rows[i][at(i, j)] = setup.rounded(rows[i][at(i, j)] - factor * upper[at(k, j)]);
            }
        }
    }
    let mut x = vec![Complex64::ZERO; m];
    for k in (0..m).rev() {
        let less = |sum, j| setup.rounded(sum - rows[k][at(k, j)] * x[j]);
        x[k] = over((k + 1..m.min(k + 5)).fold(rows[k][7], less), rows[k][2]);
    }
    (0..m).map(|i| x[place(i)]).collect()
}

fn largest(values: impl Iterator<Item = Complex64>) -> f64 {
    values.map(|z| if z.is_nan() { f64::INFINITY } else { z.norm() }).fold(0.0, f64::max)
}

/// A system with repeating bands and the right side `A x`.
fn repeating(bands: &[[Complex64; 3]], x: &[Complex64], setup: Setup) -> System {
    let row = |i: usize| bands[i % bands.len()].map(|z| setup.rounded(z));
    let mut system: System =
        (0..x.len()).map(row).map(|[l, d, u]| [l, d, u, Complex64::ZERO]).collect();
    for (i, j, entry) in entries(&system.clone(), setup.periodic) {
        system[i][3] += entry * x[j];
    }
    system.iter().map(|row| row.map(|z| setup.rounded(z))).collect()
}

fn real(bands: &[[f64; 3]]) -> Vec<[Complex64; 3]> {
    bands.iter().map(|row| row.map(Complex64::from)).collect()
}

/// The system with its rows and columns multiplied by these.
fn scaled(system: &System, rows: &[f64], columns: &[f64]) -> System {
    let m = system.len();
    let factor = |i: usize, at: usize| if at < 3 { columns[(i + m + at - 1) % m] } else { 1.0 };
    let row = |i: usize| std::array::from_fn(|at| system[i][at] * rows[i] * factor(i, at));
    (0..m).map(row).collect()
}

/// Asserts that each entry of the solution is within `tolerance` of `expected`, relatively.
fn assert_solves(
    setup: Setup,
    system: System,
    expected: &[Complex64],
    tolerance: f64,
    device: &impl Solver,
) -> Result<()> {
    for method in [Method::Auto, Method::Lu] {
        for setup in (Setup { method, ..setup }).both_layouts() {
            let (x, info) = device.solve(setup, &[system.clone(), system.clone()])?;
            let error = largest(x.iter().zip(expected.iter().cycle()).map(|(x, y)| x / y - 1.0));
            ensure!(error < tolerance && info == [0, 0], "{setup:?}: error {error}, info {info:?}");
        }
    }
    Ok(())
}

fn bands_of_period_two_do_not_grow(device: &impl Solver) -> Result<()> {
    let ones = vec![Complex64::ONE; 4160];
    let system = repeating(&real(&[[0.5, 0.3, 0.7], [0.8, 0.0, 0.8]]), &ones, F32);
    assert_solves(F32, system, &ones, 1e-5, device)
}

fn a_complex_ring_does_not_grow(device: &impl Solver) -> Result<()> {
    let (setup, ones) = (Setup { periodic: true, complex: true, ..F32 }, [Complex64::ONE; 64]);
    let bands = [(0.2, -0.1), (-0.8, 0.4), (0.6, -0.6)].map(|(re, im)| Complex64::new(re, im));
    assert_solves(setup, repeating(&[bands], &ones, setup), &ones, 2e-6, device)
}

fn scaled_columns_cost_no_accuracy(device: &impl Solver) -> Result<()> {
    let setup = Setup { periodic: true, ..F32 };
    let columns: Vec<_> = (0..40).map(|j| 2f64.powi(12 * (j % 3))).collect();
    let plain = repeating(&real(&[[1.0, 3.0, 1.0]]), &[Complex64::ONE; 40], setup);
    let expected: Vec<_> = columns.iter().map(|scale| scale.recip().into()).collect();
    assert_solves(setup, scaled(&plain, &[1.0; 40], &columns), &expected, 1e-6, device)
}

fn penalty_rows_cost_no_accuracy(device: &impl Solver) -> Result<()> {
    for (m, periodic) in [(100, false), (100, true), (4200, false)] {
        let mut system = vec![[-1.0, 2.5, -1.0, 1.0].map(Complex64::from); m];
        for row in [0, 41, m - 7] {
            (system[row][1], system[row][3]) = (1e10.into(), F32.rounded(7e10.into()));
        }
        let expected = sequential(&system, Setup { periodic, ..Setup::PLAIN });
        assert_solves(Setup { periodic, ..F32 }, system, &expected, 5e-7, device)?;
    }
    Ok(())
}

/// A drawn system, and how far off its solution may be after multiplying by `columns`.
struct Trial {
    system: System,
    columns: Vec<f64>,
    truth: Vec<Complex64>,
    allowed: f64,
}

impl Trial {
    /// Bands of period 1 to 3 with zeros, scaled in one of several ways, unless they are nearly singular.
    fn draw(rng: &mut SmallRng, m: usize, setup: Setup, device: &impl Solver) -> Option<Self> {
        let digit = |rng: &mut SmallRng| f64::from(rng.random_range(-10..=10)) / 10.0;
        let entry = |rng: &mut SmallRng| {
            let size = [0.0, 1e-4, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0][rng.random_range(0..8)];
            Complex64::new(digit(rng), if setup.complex { digit(rng) } else { 0.0 }) * size
        };
        let bands: Vec<_> =
            (0..rng.random_range(1..=3)).map(|_| [(); 3].map(|()| entry(rng))).collect();
        let (kind, spike) = (rng.random_range(0..4), rng.random_range(0..m));
        let x = |rng: &mut SmallRng| match kind {
            0 => Complex64::ONE,
            1 => entry(rng),
            _ => f64::from(rng.random_ratio(1, 5)).into(),
        };
        let mut plain = repeating(&bands, &(0..m).map(|_| x(rng)).collect::<Vec<_>>(), setup);
        if kind == 3 {
            (0..m).for_each(|i| plain[i][3] = f64::from(i == spike).into());
        }
        let exact = Setup { dtype: DType::F64, ..setup };
        let mut response = |size: &dyn Fn(usize) -> f64| {
            let mut noise = plain.clone();
            (0..m).for_each(|i| noise[i][3] = (size(i) * rng.random_range(-2.0..2.0)).into());
            largest(sequential(&noise, exact).into_iter())
        };
        if response(&|_| 1.0) > 1e3 {
            return None;
        }
        // What a change of each entry in its last bit does to the solution.
        let truth = sequential(&plain, exact);
        let around = |i: usize| (0..3).map(move |at| (at, (i + m + at - 1) % m));
        let load = |i: usize| around(i).map(|(at, j)| (plain[i][at] * truth[j]).norm()).sum();
        let inherent = (response(&load) + largest(truth.iter().copied())) * setup.unit();

        let mut scales = || -> Vec<f64> {
            let (way, range) = (rng.random_range(0..5), [12, 24][rng.random_range(0..2)]);
            let mut octave = |i: i32| match way {
                0 => rng.random_range(-range..=range),
                1 => range * (i % 3 - 1),
                2 => range * (2 * i - m as i32) / m as i32,
                _ => 0,
            };
            (0..m as i32).map(|i| 2f64.powi(octave(i))).collect()
        };
        let (mut rows, columns) = (scales(), scales());
        if device.is_cpu() && !setup.periodic && m < 4160 {
            // These go in sequence too. With scaled rows, how well that does is a matter of rounding.
            rows.fill(1.0);
        }
        let system = scaled(&plain, &rows, &columns);
        let mut trial = Self { system, columns, truth, allowed: 0.0 };
        // A residual of 64 roundings a row is accepted.
        trial.allowed = 64.0 * trial.error(&sequential(&trial.system, setup)).max(inherent);
        (inherent > 0.0 && trial.allowed.is_finite()).then_some(trial)
    }

    fn error(&self, x: &[Complex64]) -> f64 {
        largest((0..x.len()).map(|j| x[j] * self.columns[j] - self.truth[j]))
    }
}

fn repeating_and_scaled_bands_are_solved_as_well_as_in_sequence(
    device: &impl Solver,
) -> Result<()> {
    let mut rng = SmallRng::seed_from_u64(12);
    // In one thread, in a block or cube, in a cluster, in two passes, and in chunks on the CPU.
    let sizes = [(7, 60), (64, 100), (501, 60), (4160, 40), (33_001, 6)];
    for (m, count) in sizes {
        for variant in 0..if device.has_f64() { 8 } else { 4 } {
            let [periodic, complex, double] = [1, 2, 4].map(|bit| variant & bit > 0);
            let dtype = if double { DType::F64 } else { DType::F32 };
            let setup = Setup { dtype, periodic, complex, interleaved: rng.random(), ..F32 };
            let draws = std::iter::repeat_with(|| Trial::draw(&mut rng, m, setup, device));
            let trials: Vec<_> = draws.flatten().take(count).collect();
            let systems: Vec<_> = trials.iter().map(|trial| trial.system.clone()).collect();
            let (x, info) = device.solve(setup, &systems)?;
            for (at, (trial, x)) in trials.iter().zip(x.chunks(m)).enumerate() {
                let (error, ratio) = (trial.error(x), setup.ratio(&trial.system, x));
                ensure!(
                    error <= trial.allowed && ratio < LIMIT && info[at] == 0,
                    "{setup:?}, m {m}, system {at}: error {error:e} of {:e}, ratio {ratio}",
                    trial.allowed
                );
            }
        }
    }
    Ok(())
}

/// Each system of a batch takes its own rounds, and keeps its bits among others that take more.
fn the_rounds_of_one_system_leave_the_others_alone(device: &impl Solver) -> Result<()> {
    let mut rng = SmallRng::seed_from_u64(3);
    for (m, periodic) in [(40, true), (700, false), (4200, false), (4200, true)] {
        for setup in (Setup { periodic, ..F32 }).both_layouts() {
            let draws = std::iter::repeat_with(|| Trial::draw(&mut rng, m, setup, device));
            let systems: Vec<_> = draws.flatten().take(20).map(|trial| trial.system).collect();
            let together = device.solve(setup, &systems)?.0;
            for (system, x) in systems.iter().zip(together.chunks(m)).take(8) {
                let copies = device.solve(setup, &vec![system.clone(); systems.len()])?.0;
                let differing = copies.iter().zip(x).find(|(copy, x)| copy != x);
                ensure!(differing.is_none(), "{setup:?}, m {m}: {differing:?}");
            }
        }
    }
    Ok(())
}

on_every_device!(
    bands_of_period_two_do_not_grow,
    a_complex_ring_does_not_grow,
    scaled_columns_cost_no_accuracy,
    penalty_rows_cost_no_accuracy,
    repeating_and_scaled_bands_are_solved_as_well_as_in_sequence,
    the_rounds_of_one_system_leave_the_others_alone,
);
