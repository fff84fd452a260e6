//! Matrices with more rows than one block of a GPU can hold a panel of. The products that check
//! them are Candle's, in f64 on the CPU.

use anyhow::{Result, ensure};
use batchlin::candle::{LinalgExt, Lu};
use batchlin::{Pivoting, Triangle};
use candle_core::{D, DType, Device, Tensor};

use crate::kit::*;
use crate::reference::Matrix;

on_every_device!(
    long_panels_are_backward_stable,
    long_panels_report_zero_pivots_and_break_ties,
    large_systems_are_solved,
    a_large_shifted_diagonal_has_its_condition,
    large_gradients_match_their_formulas,
    a_large_system_has_the_same_bits_alone_as_in_a_batch,
);

/// Both sides of where a panel needs a cluster, a narrower width and global memory.
const HEIGHTS: [usize; 12] =
    [512, 513, 1024, 1025, 2500, 4096, 4097, 8192, 8193, 16385, 32768, 32769];

fn wide(x: &Tensor) -> Result<Tensor> {
    Ok(x.detach().to_device(&Device::Cpu)?.to_dtype(DType::F64)?.contiguous()?)
}

fn norms(x: &Tensor) -> Result<Tensor> {
    Ok(x.abs()?.sum(D::Minus2)?.max(D::Minus1)?)
}

fn below_threshold(error: &Tensor, scale: &Tensor, dtype: DType) -> Result<()> {
    let ratios = values(&(norms(error)? / (scale * unit_roundoff(dtype))?)?)?;
    ensure!(ratios.iter().all(|&ratio| ratio < 30.0), "ratios {ratios:?}");
    Ok(())
}

fn check_factors(a: &Tensor, lu: &Lu) -> Result<()> {
    let (_, rows, cols) = a.dims3()?;
    let (steps, packed) = (rows.min(cols), matrices(lu.packed())?);
    for (item, packed) in packed.iter().enumerate() {
        let lower = packed.map(|i, j, x| if i > j { x } else { f64::from(i == j) });
        ensure!(lower.data.iter().all(|x| x.abs() <= 1.0), "a multiplier exceeds 1");
        let factors =
            stack(&[lower, packed.map(|i, j, x| x * f64::from(i <= j))], DType::F64, &Device::Cpu)?;
        let (l, u) = (factors.get(0)?.narrow(1, 0, steps)?, factors.get(1)?.narrow(0, 0, steps)?);
        let order = lu.permutation()?.get(item)?.to_device(&Device::Cpu)?;
        let moved = wide(&a.get(item)?)?.index_select(&order, 0)?;
        let error = (l.contiguous()?.matmul(&u)? - &moved)?;
        below_threshold(&error, &(norms(&moved)? * cols as f64)?, a.dtype())?;
    }
    Ok(())
}

fn long_panels_are_backward_stable(device: &Device) -> Result<()> {
    let tall = HEIGHTS.map(|rows| (rows, if rows > 9000 { 19 } else { 68 + rows % 2 }));
    each_float(
        tall.into_iter().chain([(68, 5000), (131, 1001), (580, 580)]),
        |(rows, cols), dtype| {
            let a = uniform(&mut generator(rows), &[2, rows, cols], dtype, device)?;
            let lu = a.lu()?;
            check_factors(&a, &lu)?;
            // Alone, an item is spread over more blocks. Its pivots make it safe to do without them.
            let first = a.get(0)?;
            ensure!(bits(first.lu()?.packed())? == bits(&lu.packed().get(0)?)?, "bits differ");
            let sorted = first.index_select(&lu.permutation()?.get(0)?, 0)?.unsqueeze(0)?;
            let unpivoted = sorted.lu_with(Pivoting::None)?;
            ensure!(integers(unpivoted.pivots())?.into_iter().eq(0..rows.min(cols) as u32));
            check_factors(&sorted, &unpivoted)
        },
    )
}

fn long_panels_report_zero_pivots_and_break_ties(device: &Device) -> Result<()> {
    each_float(HEIGHTS, |rows, dtype| {
        // Each row has one entry of ±1, and none is in every sixth column.
        let owners = random(&mut generator(rows), rows, 19);
        let owner = |i: usize| (owners[(i, 0)].abs() * 19.0) as usize;
        let a = owners.map(|i, j, x| if owner(i) == j && j % 6 != 5 { x.signum() } else { 0.0 });
        let ((packed, pivots, info), lu) = (a.lu(true), stack(&[a], dtype, device)?.lu()?);
        assert_eq!((integers(lu.pivots())?, integers(lu.info())?), (pivots, vec![info]));
        assert_close(lu.packed(), &packed.data, 0.0);
        Ok(())
    })
}

fn large_systems_are_solved(device: &Device) -> Result<()> {
    each_float(
        [(256, 1), (300, 4), (300, 5), (512, 132), (513, 3), (577, 70)],
        |(n, sides), dtype| {
            let rng = &mut generator(n);
            let (a, b) = (
                steady_batch(rng, &[2, n, n], dtype, device)?,
                uniform(rng, &[2, n, sides], dtype, device)?,
            );
            let (lu, identity) = (a.lu()?, Tensor::eye(n, dtype, device)?.repeat((2, 1, 1))?);
            let solves = |a: &Tensor, x: Tensor, b: &Tensor| {
                let (a, x) = (wide(a)?, wide(&x)?);
                below_threshold(&(a.matmul(&x)? - wide(b)?)?, &(norms(&a)? * norms(&x)?)?, dtype)
            };
            solves(&a, lu.solve(&b)?, &b)?;
            solves(&a.t()?, lu.solve_transposed(&b)?, &b)?;
            solves(&a.t()?, a.t()?.solve(&b)?, &b)?;
            solves(&a, lu.inv()?, &identity)?;
            let condition = (norms(&wide(&a)?)? * norms(&wide(&lu.inv()?)?)?)?;
            let tolerance = 30.0 * n as f64 * unit_roundoff(dtype);
            assert_close(&lu.rcond()?, &values(&condition.recip()?)?, tolerance);
            Ok(())
        },
    )
}

/// It is small enough for racecheck, and still shared among blocks.
fn a_large_shifted_diagonal_has_its_condition(device: &Device) -> Result<()> {
    let n = 260;
    let a = Matrix::from_fn(n, n, |i, j| if j == (i + 7) % n { 1.0 + i as f64 } else { 0.0 });
    let rcond = stack(&[a], DType::F32, device)?.lu()?.rcond()?;
    assert_close(&rcond, &[1.0 / n as f64], 4.0 * unit_roundoff(DType::F32));
    Ok(())
}

fn large_gradients_match_their_formulas(device: &Device) -> Result<()> {
    each_float([(260, 1), (261, 70)], |(n, sides), dtype| {
        let rng = &mut generator(n);
        let a = variable(&steady_batch(rng, &[2, n, n], dtype, device)?)?;
        let (b, weights) = (
            uniform(rng, &[2, n, sides], dtype, device)?,
            uniform(rng, &[2, n, n], dtype, device)?,
        );
        let exact = wide(&a)?.inv()?.t()?.contiguous()?;
        // These are errors and not residuals, so they grow with the condition number.
        let condition = values(&wide(&a)?.lu()?.rcond()?.min(0)?.recip()?)?[0];
        let tolerance = 30.0 * unit_roundoff(dtype) * condition;
        let close = |output: Tensor, expected: Tensor| -> Result<()> {
            assert_close(&gradient(&output, &a)?, &values(&expected)?, tolerance);
            Ok(())
        };
        let x = exact.t()?.matmul(&wide(&b)?)?;
        close((a.solve(&b)? * &b)?, exact.matmul(&wide(&b)?)?.matmul(&x.t()?)?.neg()?)?;
        close((a.inv()? * &weights)?, exact.matmul(&wide(&weights)?)?.matmul(&exact)?.neg()?)?;
        close(a.slogdet()?.1, exact)?;
        // The factors multiply back to the matrix, so its gradient passes through them unchanged.
        let (p, l, u) = a.lu()?.unpack()?;
        close((p.matmul(&l.matmul(&u)?)? * &weights)?, weights)
    })
}

/// Alone, its substitutions are spread over more blocks or threads.
fn a_large_system_has_the_same_bits_alone_as_in_a_batch(device: &Device) -> Result<()> {
    // Enough strips for every multiprocessor of a GPU.
    let count = if device.is_cpu() { 3 } else { 100 };
    each_float([(384, 68), (331, 70)], |(n, sides), dtype| {
        let rng = &mut generator(n);
        let a = steady_batch(rng, &[1, n, n], dtype, device)?;
        let b = uniform(rng, &[1, n, sides], dtype, device)?;
        let results = |count: usize| -> Result<Vec<Tensor>> {
            let (a, b) = (variable(&a.repeat((count, 1, 1))?)?, b.repeat((count, 1, 1))?);
            let (lu, x) = (a.lu()?, a.solve(&b)?);
            Ok(vec![
                lu.inv()?,
                lu.solve_transposed(&b)?,
                lu.packed().solve_triangular(&b, Triangle::Upper)?,
                gradient(&lu.slogdet()?.1, &a)?,
                gradient(&(&x * &b)?, &a)?,
                x,
            ])
        };
        for (at, (alone, among)) in results(1)?.iter().zip(results(count)?).enumerate() {
            ensure!(bits(alone)? == bits(&among.get(count - 1)?)?, "result {at} differs");
        }
        Ok(())
    })
}
