//! The CPU's large matrices, which go in strips of 64 columns that threads share.

use anyhow::{Result, ensure};
use batchlin::candle::LinalgExt;
use batchlin::{LuProblem, Pivoting, Triangle, cpu};
use candle_core::{DType, Device, Tensor};

use crate::families::samples;
use crate::kit::*;
use crate::reference::{Matrix, permutation};

const CPU: &Device = &Device::Cpu;
const THRESHOLD: f64 = 30.0;

fn with_threads<R: Send>(threads: usize, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(work)
}

/// The matrix as a tensor holds it, and that tensor.
fn stored(matrix: &Matrix, dtype: DType) -> Result<(Matrix, Tensor)> {
    let tensor = tensor(matrix.data.clone(), (matrix.rows, matrix.cols), dtype, CPU)?;
    Ok((matrices(&tensor)?.remove(0), tensor))
}

/// `|(P L U - A) V| / (n |A| |V| u)` for a few random columns V, which costs far less than `L U`.
fn factor_ratio(a: &Matrix, packed: &Matrix, pivots: &[u32], dtype: DType) -> f64 {
    let (probes, steps) = (random(&mut generator(7), a.cols, 3), pivots.len());
    let upper = Matrix::from_fn(steps, a.cols, |i, j| if i <= j { packed[(i, j)] } else { 0.0 });
    let lower =
        Matrix::from_fn(
            a.rows,
            steps,
            |i, j| if i > j { packed[(i, j)] } else { f64::from(i == j) },
        );
    let (order, expected) = (permutation(pivots, a.rows), a.times(&probes));
    let error = lower
        .times(&upper.times(&probes))
        .map(|i, j, x| x - expected[(order[i] as usize, j)])
        .norm();
    // Errors of random sign add up to the root of their number, so this is as strict as the full test.
    let probed = (a.cols as f64).sqrt() / 2.0;
    if error == 0.0 {
        0.0
    } else {
        error / a.norm() / probed / a.cols as f64 / unit_roundoff(dtype)
    }
}

/// The largest `|b - A x| / (|A| |x| u)` among the columns.
fn solve_ratio(a: &Matrix, x: &Tensor, b: &Matrix) -> Result<f64> {
    let (unit, x) = (unit_roundoff(x.dtype()), matrices(x)?.remove(0));
    let (product, norm) = (a.times(&x), a.norm());
    let ratio = |_, j: usize| {
        let residual: f64 = (0..a.rows).map(|i| (b[(i, j)] - product[(i, j)]).abs()).sum();
        residual / norm / (0..a.rows).map(|i| x[(i, j)].abs()).sum::<f64>() / unit
    };
    Ok(Matrix::from_fn(1, x.cols, ratio).norm())
}

#[test]
fn every_kind_of_matrix_is_factored_on_both_sides_of_each_boundary() -> Result<()> {
    // Strips start above 64 columns and 128 KiB, and threads share four or more of them.
    let squares = [128, 129, 181, 182, 192, 193, 257].map(|n| (n, n));
    let others = [
        (600, 64),
        (600, 65),
        (700, 200),
        (64, 600),
        (65, 513),
        (200, 700),
        (3, 12_000),
        (1, 33_000),
    ];
    each_float(squares.into_iter().chain(others), |(rows, cols), dtype| {
        for sample in samples(&mut generator(rows + cols), rows, cols, dtype) {
            let (matrix, a) = stored(&sample.matrix, dtype)?;
            let (lu, name) = (a.lu()?, sample.name);
            let (packed, info) = (matrices(lu.packed())?.remove(0), integers(lu.info())?[0]);
            let ratio = factor_ratio(&matrix, &packed, &integers(lu.pivots())?, dtype);
            ensure!(ratio < THRESHOLD, "{name}: ratio {ratio}");
            ensure!(sample.info.is_none_or(|expected| expected == info), "{name}: info {info}");
            let bounded = packed.map(|i, j, x| f64::from(i > j && x.abs() > 1.0)).norm() == 0.0;
            ensure!(bounded, "{name}: a multiplier exceeds 1");
        }
        Ok(())
    })
}

#[test]
fn strips_give_the_reference_factors_with_and_without_pivoting() -> Result<()> {
    each([(150, 150), (300, 131), (70, 300)], |(rows, cols)| {
        let general = random(&mut generator(rows), rows, cols);
        let dominant = general.map(|i, j, x| if i == j { x + 40.0 } else { x });
        for (matrix, pivoting) in [(general, Pivoting::Partial), (dominant, Pivoting::None)] {
            let lu = stored(&matrix, DType::F64)?.1.lu_with(pivoting)?;
            let (packed, pivots, _) = matrix.lu(pivoting == Pivoting::Partial);
            assert_eq!(integers(lu.pivots())?, pivots);
            assert_close(lu.packed(), &packed.data, 1e-11);
        }
        Ok(())
    })
}

#[test]
fn any_number_of_right_sides_is_solved_in_strips() -> Result<()> {
    let shapes = [
        (129, 1),
        (182, 9),
        (300, 1),
        (300, 17),
        (300, 64),
        (200, 65),
        (200, 300),
        (5, 7000),
        (70, 500),
    ];
    each_float(shapes, |(n, sides), dtype| {
        let rng = &mut generator(n + sides);
        let ((matrix, a), (right, b)) =
            (stored(&random(rng, n, n), dtype)?, stored(&random(rng, n, sides), dtype)?);
        let lu = a.lu()?;
        ensure!(bits(&a.solve(&b)?)? == bits(&lu.solve(&b)?)?, "stored factors give other bits");
        let mut ratios = vec![
            solve_ratio(&matrix, &lu.solve(&b)?, &right)?,
            solve_ratio(&matrix.transposed(), &lu.solve_transposed(&b)?, &right)?,
        ];
        let (tame, t) =
            stored(&matrix.map(|i, j, x| if i == j { 2.0 + x } else { x / n as f64 }), dtype)?;
        for (triangle, lower) in [(Triangle::Lower, true), (Triangle::Upper, false)] {
            let part = tame.map(|i, j, x| if i == j || (i > j) == lower { x } else { 0.0 });
            ratios.push(solve_ratio(&part, &t.solve_triangular(&b, triangle)?, &right)?);
        }
        ensure!(ratios.iter().all(|&ratio| ratio < THRESHOLD), "ratios {ratios:?}");
        Ok(())
    })
}

#[test]
fn inverses_determinants_and_conditions_are_accurate() -> Result<()> {
    each_float([129, 182, 270], |n, dtype| {
        let (matrix, a) = stored(&steady(&mut generator(n), n, n), dtype)?;
        let (inverse, tolerance) = (a.inv()?, n as f64 * unit_roundoff(dtype));
        ensure!(solve_ratio(&matrix, &inverse, &Matrix::identity(n))? < THRESHOLD);
        let ((sign, log), expected) = (a.slogdet()?, matrix.slogdet());
        ensure!(
            values(&sign)? == [expected.0] && (values(&log)?[0] - expected.1).abs() < tolerance
        );
        let condition = matrix.norm() * matrices(&inverse)?[0].norm();
        assert_close(&a.lu()?.rcond()?, &[1.0 / condition], tolerance);
        Ok(())
    })
}

#[test]
fn one_matrix_of_a_thousand_rows_is_solved_by_many_threads() -> Result<()> {
    let rng = &mut generator(1);
    let ((matrix, a), (right, b)) =
        (stored(&random(rng, 1030, 1030), DType::F32)?, stored(&random(rng, 1030, 2), DType::F32)?);
    let ratio = solve_ratio(&matrix, &with_threads(7, || Ok(a.solve(&b)?))?, &right)?;
    ensure!(ratio < THRESHOLD, "ratio {ratio}");
    Ok(())
}

#[test]
fn gradients_equal_their_definitions() -> Result<()> {
    each([(150, 2), (150, 70), (131, 300)], |(n, sides)| {
        let rng = &mut generator(n);
        let a = variable(&steady_batch(rng, &[n, n], DType::F64, CPU)?)?;
        let (b, weights) = (
            uniform(rng, &[n, sides], DType::F64, CPU)?,
            uniform(rng, &[n, sides], DType::F64, CPU)?,
        );
        let x = a.solve(&b)?;
        let adjoint = matrices(&a.t()?.solve(&weights)?)?.remove(0);
        let expected = adjoint.times(&matrices(&x)?[0].transposed()).map(|_, _, x| -x);
        assert_close(&gradient(&(x * weights)?, &a)?, &expected.data, 1e-12);

        // The factors' gradient, along one direction, by central differences.
        let (weights, direction) =
            (uniform(rng, &[n, n], DType::F64, CPU)?, uniform(rng, &[n, n], DType::F64, CPU)?);
        let loss = |a: &Tensor| (a.lu()?.packed() * &weights)?.sum_all();
        let step = (&direction * 1e-6)?;
        let slope = ((loss(&(&a + &step)?)? - loss(&(&a - &step)?)?)? / 2e-6)?;
        assert_close(&(gradient(&loss(&a)?, &a)? * direction)?.sum_all()?, &values(&slope)?, 1e-6);
        Ok(())
    })
}

#[test]
fn views_and_half_types_give_the_bits_of_a_plain_copy() -> Result<()> {
    let whole = uniform(&mut generator(2), &[2, 210, 230], DType::F32, CPU)?;
    let narrowed = whole.narrow(1, 3, 200)?.narrow(2, 7, 210)?;
    for view in [
        narrowed.t()?,
        narrowed.to_dtype(DType::F16)?,
        narrowed.to_dtype(DType::BF16)?.t()?,
        narrowed,
    ] {
        let plain = view.to_dtype(DType::F32)?.force_contiguous()?;
        assert!(bits(view.lu()?.packed())? == bits(plain.lu()?.packed())?, "{view:?}");
    }
    Ok(())
}

#[test]
fn threads_place_and_neighbours_change_no_bit() -> Result<()> {
    for (rows, cols, dtype) in
        [(400, 400, DType::F32), (700, 270, DType::F64), (130, 900, DType::F32)]
    {
        let rng = &mut generator(rows);
        let (own, b) = (random(rng, rows, cols), uniform(rng, &[rows, 260], dtype, CPU)?);
        let spoiled = own.map(|i, j, x| if (i, j) == (99, 70) { f64::NAN } else { x });
        let last_item = |items: &[Matrix], threads| {
            with_threads(threads, || {
                let a = variable(&stack(items, dtype, CPU)?)?;
                let lu = a.lu()?;
                let mut results = vec![lu.packed().clone(), lu.pivots().clone()];
                if rows == cols {
                    let x = a.solve(&b)?;
                    results.extend([gradient(&x, &a)?, x, a.inv()?]);
                }
                results
                    .iter()
                    .map(|result| bits(&result.get(items.len() - 1)?))
                    .collect::<Result<Vec<_>>>()
            })
        };
        let items = [spoiled, own];
        let alone = last_item(&items[1..], 1)?;
        for (first, threads) in [(1, 2), (1, 9), (0, 2), (0, 5)] {
            assert!(
                last_item(&items[first..], threads)? == alone,
                "{rows}×{cols}, {threads} threads"
            );
        }
    }
    Ok(())
}

#[test]
fn a_workspace_for_fewer_threads_gives_the_same_factors() -> Result<()> {
    let (n, problem) = (400, LuProblem::new(1, 400, 400));
    let a = random(&mut generator(3), n, n).data;
    let needed = |threads| with_threads(threads, || Ok(cpu::lu_workspace_len::<f64>(&problem)?));
    let factor = |len: usize| {
        let (mut packed, mut pivots) = (vec![0.0; n * n], vec![0; n]);
        with_threads(4, || {
            Ok(cpu::lu(&problem, &a, &mut packed, &mut pivots, &mut [0], &mut vec![0.0; len])?)
        })?;
        anyhow::Ok((packed, pivots))
    };
    let (least, most) = (needed(1)?, needed(4)?);
    assert!(least < most && most <= n * n);
    assert!(factor(least)? == factor(most)? && factor(most - 1)? == factor(most)?);
    assert!(factor(least - 1).is_err());
    Ok(())
}
