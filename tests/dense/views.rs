//! Any view is valid input, batch dims broadcast, and inputs stay as they are.

use anyhow::Result;
use batchlin::candle::LinalgExt;
use candle_core::{DType, Device, Tensor};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::kit::*;

on_every_device!(
    a_view_gives_the_result_of_its_copy,
    batch_dims_broadcast_as_in_numpy,
    many_dims_that_do_not_merge_work
);

/// Views of shape `(2, 3, rows, cols)`.
fn views(rows: usize, cols: usize, dtype: DType, device: &Device) -> Result<Vec<Tensor>> {
    let rng = &mut generator(rows + cols);
    let mut fresh = |shape: &[usize]| uniform(rng, shape, dtype, device);
    Ok(vec![
        fresh(&[5, 3, rows, cols])?.narrow(0, 1, 2)?,
        fresh(&[6 * rows * cols + 1])?
            .narrow(0, 1, 6 * rows * cols)?
            .reshape((2, 3, rows, cols))?,
        fresh(&[2, 5, rows + 2, cols + 1])?
            .narrow(1, 1, 3)?
            .narrow(2, 2, rows)?
            .narrow(3, 1, cols)?,
        fresh(&[2, 3, cols, rows])?.t()?,
        fresh(&[rows, 3, cols, 2])?.permute((3, 1, 0, 2))?,
        fresh(&[2, 1, rows, cols])?.broadcast_as((2, 3, rows, cols))?,
        fresh(&[rows, cols])?.broadcast_as((2, 3, rows, cols))?,
    ])
}

fn a_view_gives_the_result_of_its_copy(device: &Device) -> Result<()> {
    each(REGIME_SIZES, |n| {
        let dtype = FLOATS[n % 2];
        for (a, b) in
            views(n, n, dtype, device)?.iter().zip(views(n, 2, dtype, device)?.iter().rev())
        {
            let (a_copy, b_copy) = (a.force_contiguous()?, b.force_contiguous()?);
            let results = |a: &Tensor, b: &Tensor| -> Result<Vec<_>> {
                let lu = a.lu()?;
                [lu.packed(), lu.pivots(), &lu.solve(b)?, &a.solve(b)?, &a.det()?]
                    .into_iter()
                    .map(bits)
                    .collect()
            };
            assert!(
                results(a, b)? == results(&a_copy, &b_copy)?,
                "{:?} and {:?}",
                a.layout(),
                b.layout()
            );
            assert!(bits(a)? == bits(&a_copy)? && bits(b)? == bits(&b_copy)?);
        }
        Ok(())
    })
}

fn batch_dims_broadcast_as_in_numpy(device: &Device) -> Result<()> {
    // Each dim has a size, and is 1 in neither operand, in `a` or in `b`; leading ones may be absent.
    let cases = (
        prop::collection::vec((1usize..6, 0..3), 0..4),
        prop::sample::select(vec![3usize, 30]),
        any::<bool>(),
    );
    let config = Config {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let check = |dims: &[(usize, i32)], n: usize, trim: bool| -> Result<()> {
        let shape = |ones: i32, cols: usize| -> Vec<usize> {
            let batch = dims.iter().map(|&(size, kind)| if kind == ones { 1 } else { size });
            batch.skip_while(|&size| trim && size == 1).chain([n, cols]).collect()
        };
        let rng = &mut generator(dims.len());
        let a = variable(&steady_batch(rng, &shape(1, n), DType::F64, device)?)?;
        let b = variable(&uniform(rng, &shape(2, 2), DType::F64, device)?)?;
        let x = a.solve(&b)?;
        let batch = &x.dims()[..x.rank() - 2];
        let expanded =
            |x: &Tensor, cols| x.broadcast_as([batch, &[n, cols]].concat())?.contiguous();
        let expected = expanded(&a, n)?.solve(&expanded(&b, 2)?)?;
        assert_close(&x, &values(&expected)?, 1e-13);
        for input in [&a, &b] {
            assert_close(
                &gradient(&x.sqr()?, input)?,
                &values(&gradient(&expected.sqr()?, input)?)?,
                1e-12,
            );
        }
        Ok(())
    };
    let outcome = TestRunner::new(config).run(&cases, |(dims, n, trim)| {
        check(&dims, n, trim).map_err(|error| TestCaseError::fail(error.to_string()))
    });
    Ok(outcome?)
}

fn many_dims_that_do_not_merge_work(device: &Device) -> Result<()> {
    let a = uniform(&mut generator(0), &[&[2; 10][..], &[3, 3]].concat(), DType::F64, device)?;
    let a = a.permute((0..10).rev().chain([10, 11]).collect::<Vec<_>>())?;
    assert!(bits(a.lu()?.packed())? == bits(a.contiguous()?.lu()?.packed())?);
    assert!(bits(&a.inv()?)? == bits(&a.contiguous()?.inv()?)?);
    Ok(())
}
