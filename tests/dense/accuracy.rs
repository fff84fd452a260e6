//! LAPACK's accuracy tests, and agreement with the scalar reference.

use anyhow::{Result, ensure};
use batchlin::candle::LinalgExt;
use batchlin::{Pivoting, Triangle};
use candle_core::{DType, Device, Tensor};

use crate::families::{Sample, samples};
use crate::kit::*;
use crate::reference::{Matrix, permutation};

on_every_device!(
    factors_and_solutions_are_backward_stable_at_every_size,
    rectangular_factors_are_backward_stable,
    fused_solves_inverses_and_determinants_are_accurate,
    any_number_of_right_sides_is_solved,
    triangular_solves_ignore_the_other_triangle,
    factors_equal_the_reference_with_and_without_pivoting,
    the_first_largest_entry_is_the_pivot,
    subnormal_and_huge_pivots_work,
);

const THRESHOLD: f64 = 30.0;
/// Both sides of every size at which a backend changes its regime or its thread group.
const BOUNDARIES: [usize; 30] = [
    1, 2, 8, 9, 10, 11, 12, 13, 16, 17, 20, 21, 24, 25, 28, 29, 32, 33, 48, 49, 64, 65, 96, 97,
    104, 105, 128, 129, 152, 153,
];

/// The samples as the device holds them, and their batch.
fn batch(rows: usize, cols: usize, dtype: DType, device: &Device) -> Result<(Vec<Sample>, Tensor)> {
    let mut samples = samples(&mut generator(1000 * rows + cols), rows, cols, dtype);
    let a = stack(
        &samples.iter().map(|sample| sample.matrix.clone()).collect::<Vec<_>>(),
        dtype,
        device,
    )?;
    samples.iter_mut().zip(matrices(&a)?).for_each(|(sample, rounded)| sample.matrix = rounded);
    Ok((samples, a))
}

fn check_factors(rows: usize, cols: usize, dtype: DType, device: &Device) -> Result<()> {
    let (samples, a) = batch(rows, cols, dtype, device)?;
    let lu = a.lu()?;
    let (packed, pivots, info) =
        (matrices(lu.packed())?, integers(lu.pivots())?, integers(lu.info())?);
    for (item, (Sample { name, matrix, info: expected }, pivots)) in
        samples.iter().zip(pivots.chunks(rows.min(cols))).enumerate()
    {
        let error = packed[item].multiplied_out(pivots).distance(matrix);
        let ratio = error / matrix.norm() / cols as f64 / unit_roundoff(dtype);
        ensure!(error == 0.0 || ratio < THRESHOLD, "{name}: ratio {ratio}");
        ensure!(
            expected.is_none_or(|expected| expected == info[item]),
            "{name}: info {}",
            info[item]
        );
        let bounded = packed[item].map(|i, j, x| f64::from(i > j && x.abs() > 1.0)).norm() == 0.0;
        ensure!(bounded, "{name}: a multiplier exceeds 1");
    }
    Ok(())
}

/// The largest ratio among the right sides.
fn residual_ratio(a: &Matrix, x: &Matrix, b: &Matrix, dtype: DType) -> f64 {
    let (product, norm) = (a.times(x), a.norm());
    let ratio = |j: usize| {
        let sum = |entry: &dyn Fn(usize) -> f64| (0..a.rows).map(|i| entry(i).abs()).sum::<f64>();
        sum(&|i| b[(i, j)] - product[(i, j)]) / norm / sum(&|i| x[(i, j)]) / unit_roundoff(dtype)
    };
    Matrix::from_fn(1, x.cols, |_, j| ratio(j)).norm()
}

fn check_solutions(
    n: usize,
    sides: usize,
    transposed: bool,
    dtype: DType,
    device: &Device,
    solve: impl Fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>,
) -> Result<()> {
    let (samples, a) = batch(n, n, dtype, device)?;
    let systems: Vec<_> = samples
        .iter()
        .map(|s| if transposed { s.matrix.transposed() } else { s.matrix.clone() })
        .collect();
    let b = stack(
        &systems.iter().map(|a| a.times(&random(&mut generator(n), n, sides))).collect::<Vec<_>>(),
        dtype,
        device,
    )?;
    let (x, b, info) = (matrices(&solve(&a, &b)?)?, matrices(&b)?, integers(a.lu()?.info())?);
    for (item, sample) in samples.iter().enumerate() {
        let ratio = residual_ratio(&systems[item], &x[item], &b[item], dtype);
        let right = if info[item] == 0 {
            ratio < THRESHOLD
        } else {
            x[item].data.iter().all(|x| x.is_nan())
        };
        ensure!(right, "{}: info {}, ratio {ratio}", sample.name, info[item]);
    }
    Ok(())
}

fn factors_and_solutions_are_backward_stable_at_every_size(device: &Device) -> Result<()> {
    each_float(
        (1..=70).chain(BOUNDARIES.into_iter().filter(|&n| n > 70)).chain([256, 257]),
        |n, dtype| {
            check_factors(n, n, dtype, device)?;
            match n % 2 {
                0 => {
                    check_solutions(n, 1 + n % 3 * 5, false, dtype, device, |a, b| a.lu()?.solve(b))
                }
                _ => check_solutions(n, 1 + n % 3 * 5, true, dtype, device, |a, b| {
                    a.lu()?.solve_transposed(b)
                }),
            }
        },
    )
}

fn rectangular_factors_are_backward_stable(device: &Device) -> Result<()> {
    let long = (2..=70).chain([129, 257, 600]);
    let shapes =
        long.flat_map(|n| [(n, 1 + n * 7 % 11 * (n - 2) / 10), (1 + n * 5 % 11 * (n - 2) / 10, n)]);
    each(shapes, |(rows, cols)| check_factors(rows, cols, FLOATS[(rows + cols) % 2], device))
}

fn fused_solves_inverses_and_determinants_are_accurate(device: &Device) -> Result<()> {
    each_float(BOUNDARIES, |n, dtype| {
        check_solutions(n, 1, false, dtype, device, |a, b| a.solve(b))?;
        let (samples, a) = batch(n, n, dtype, device)?;
        let (lu, unit) = (a.lu()?, unit_roundoff(dtype));
        let (inverses, (signs, logs)) =
            if n % 2 == 0 { (a.inv()?, a.slogdet()?) } else { (lu.inv()?, lu.slogdet()?) };
        let (inverses, signs, logs) = (matrices(&inverses)?, values(&signs)?, values(&logs)?);
        let rconds = if n % 4 < 2 { Some(values(&lu.rcond()?)?) } else { None };
        for (item, Sample { name, matrix, info }) in samples.iter().enumerate() {
            if info.is_some_and(|info| info > 0) {
                ensure!(inverses[item].data.iter().all(|x| x.is_nan()), "{name}: a finite inverse");
                ensure!((signs[item], logs[item]) == (0.0, f64::NEG_INFINITY), "{name}: slogdet");
                ensure!(rconds.as_ref().is_none_or(|rconds| rconds[item] == 0.0), "{name}: rcond");
            } else if info.is_some() {
                let ratio = residual_ratio(matrix, &inverses[item], &Matrix::identity(n), dtype);
                ensure!(ratio < THRESHOLD, "{name}: inverse's ratio {ratio}");
                let (condition, (sign, log)) =
                    (matrix.norm() * inverses[item].norm(), matrix.slogdet());
                let bound = THRESHOLD * unit * (condition + log.abs() + n as f64);
                ensure!(
                    signs[item] == sign && (logs[item] - log).abs() < bound,
                    "{name}: log {} for {log}",
                    logs[item]
                );
                let product = rconds.as_ref().map_or(1.0, |rconds| rconds[item] * condition);
                ensure!(
                    (product - 1.0).abs() < THRESHOLD * unit * n as f64,
                    "{name}: rcond × condition {product}"
                );
            }
        }
        Ok(())
    })
}

fn any_number_of_right_sides_is_solved(device: &Device) -> Result<()> {
    let cases = [
        (3, 8),
        (3, 9),
        (2, 1000),
        (5, 129),
        (13, 2),
        (13, 17),
        (33, 4),
        (33, 5),
        (64, 128),
        (40, 300),
        (261, 33),
    ];
    each(cases, |(n, sides)| {
        check_solutions(n, sides, false, DType::F32, device, |a, b| a.solve(b))?;
        check_solutions(n, sides, true, DType::F64, device, |a, b| a.lu()?.solve_transposed(b))
    })
}

fn triangular_solves_ignore_the_other_triangle(device: &Device) -> Result<()> {
    let triangles = [
        (Triangle::Lower, true, false),
        (Triangle::Upper, false, false),
        (Triangle::UnitLower, true, true),
        (Triangle::UnitUpper, false, true),
    ];
    let sizes = [(3, 2), (13, 1), (30, 7), (64, 128), (261, 2)];
    each(
        sizes.into_iter().flat_map(|size| triangles.map(|triangle| (size, triangle))),
        |((n, sides), (triangle, lower, unit))| {
            let (rng, dtype) = (&mut generator(n), FLOATS[n % 2]);
            let stored = |i: usize, j: usize| if i == j { !unit } else { (i > j) == lower };
            let full: Vec<_> = (0..19)
                .map(|_| {
                    random(rng, n, n).map(|i, j, x| if i == j { 2.0 + x.round() } else { x / 16.0 })
                })
                .collect();
            let given: Vec<_> = full
                .iter()
                .map(|a| a.map(|i, j, x| if stored(i, j) { x } else { f64::NAN }))
                .collect();
            let b = uniform(rng, &[19, n, sides], dtype, device)?;
            let x = matrices(&stack(&given, dtype, device)?.solve_triangular(&b, triangle)?)?;
            for ((a, x), b) in full.iter().zip(x).zip(matrices(&b)?) {
                let ratio = residual_ratio(
                    &a.map(|i, j, x| if stored(i, j) { x } else { f64::from(i == j) }),
                    &x,
                    &b,
                    dtype,
                );
                ensure!(ratio < THRESHOLD, "ratio {ratio}");
            }
            Ok(())
        },
    )
}

fn factors_equal_the_reference_with_and_without_pivoting(device: &Device) -> Result<()> {
    each(REGIME_SIZES.into_iter().flat_map(|n| [(n, n), (n + 2, n), (n - 1, n)]), |(rows, cols)| {
        let rng = &mut generator(rows);
        for pivoting in [Pivoting::Partial, Pivoting::None] {
            let boost = if pivoting == Pivoting::None { cols as f64 } else { 0.0 };
            let items: Vec<_> = (0..3)
                .map(|_| random(rng, rows, cols).map(|i, j, x| x + boost * f64::from(i == j)))
                .collect();
            let lu = stack(&items, DType::F64, device)?.lu_with(pivoting)?;
            let (p, l, u) = lu.unpack()?;
            assert_close(
                &p.matmul(&l.matmul(&u)?)?,
                &values(&stack(&items, DType::F64, device)?)?,
                1e-12,
            );
            for (item, a) in items.iter().enumerate() {
                let (packed, pivots, _) = a.lu(pivoting == Pivoting::Partial);
                assert_eq!(integers(&lu.pivots().get(item)?)?, pivots);
                assert_eq!(integers(&lu.permutation()?.get(item)?)?, permutation(&pivots, rows));
                assert_close(&lu.packed().get(item)?, &packed.data, 1e-11);
            }
        }
        Ok(())
    })
}

fn the_first_largest_entry_is_the_pivot(device: &Device) -> Result<()> {
    each_float(REGIME_SIZES, |n, dtype| {
        // Each column has a few entries of ±1 in rows of its own, so all arithmetic is exact and
        // every search is a tie, among rows that earlier swaps have moved.
        let rng = &mut generator(n);
        let tied = |_| {
            let owners = random(rng, n, 2);
            let owner = |i: usize| (owners[(i, 0)].abs() * n as f64 / 3.0) as usize;
            Matrix::from_fn(n, n, |i, j| if owner(i) == j { owners[(i, 1)].signum() } else { 0.0 })
        };
        let items: Vec<_> = (0..9).map(tied).collect();
        let lu = stack(&items, dtype, device)?.lu()?;
        for (item, a) in items.iter().enumerate() {
            let (packed, pivots, info) = a.lu(true);
            assert_eq!(
                (integers(&lu.pivots().get(item)?)?, integers(&lu.info().get(item)?)?),
                (pivots, vec![info])
            );
            assert_close(&lu.packed().get(item)?, &packed.data, 0.0);
        }
        Ok(())
    })
}

fn subnormal_and_huge_pivots_work(device: &Device) -> Result<()> {
    each_float(REGIME_SIZES, |n, dtype| {
        let extremes = if dtype == DType::F64 {
            [f64::MIN_POSITIVE / 2f64.powi(40), 2f64.powi(1021)]
        } else {
            [2f64.powi(-140), 2f64.powi(125)]
        };
        for scale in extremes {
            // Small whole numbers times a power of two, so every result is exact.
            let a = Matrix::from_fn(n, n, |i, j| {
                scale * if i == j { 4.0 } else { f64::from(i == j + 1) }
            });
            let (b, a) = (
                stack(&[a.times(&Matrix::from_fn(n, 1, |_, _| 1.0))], dtype, device)?,
                stack(&[a], dtype, device)?,
            );
            let lu = a.lu()?;
            assert_eq!((integers(lu.info())?, values(lu.packed())?[n]), (vec![0], 0.25));
            assert_close(&a.solve(&b)?, &vec![1.0; n], 0.0);
            assert_close(
                &lu.slogdet()?.1,
                &[n as f64 * (4.0 * scale).ln()],
                4.0 * unit_roundoff(dtype),
            );
        }
        Ok(())
    })
}
