//! F16 and BF16 compute in F32 and round once.

use anyhow::Result;
use batchlin::Triangle;
use batchlin::candle::LinalgExt;
use candle_core::{DType, Device, Tensor};

use crate::kit::*;

on_every_device!(
    half_results_are_rounded_single_precision_ones,
    single_precision_factors_take_a_half_right_side
);

type Function = fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>;

fn half_results_are_rounded_single_precision_ones(device: &Device) -> Result<()> {
    let functions: [Function; 7] = [
        |a, b| a.solve(b),
        |a, b| a.get(0)?.lu()?.solve_transposed(b),
        |a, _| a.inv(),
        |a, _| a.lu()?.det(),
        |a, _| Ok(a.slogdet()?.1),
        |a, b| a.solve_triangular(b, Triangle::UnitLower),
        |a, _| a.lu()?.packed().to_dtype(a.dtype()),
    ];
    let sizes = [
        (4, DType::F16),
        (3, DType::BF16),
        (30, DType::F16),
        (13, DType::BF16),
        (261, DType::BF16),
    ];
    each(
        sizes.into_iter().flat_map(|size| {
            functions.into_iter().enumerate().map(move |function| (size, function))
        }),
        |((n, half), (_, function))| {
            let rng = &mut generator(n);
            let (a, b) = (
                variable(&steady_batch(rng, &[3, n, n], half, device)?)?,
                variable(&uniform(rng, &[3, n, 2], half, device)?)?,
            );
            let (wide_a, wide_b) =
                (variable(&a.to_dtype(DType::F32)?)?, b.detach().to_dtype(DType::F32)?);
            let (result, wide) = (function(&a, &b)?, function(&wide_a, &wide_b)?);
            assert_eq!(result.dtype(), half);
            assert!(bits(&result)? == bits(&wide.to_dtype(half)?)?);
            // A gradient is made from the rounded result, and is rounded again.
            assert_close(
                &gradient(&result, &a)?,
                &values(&gradient(&wide, &wide_a)?)?,
                4.0 * unit_roundoff(half),
            );
            Ok(())
        },
    )
}

fn single_precision_factors_take_a_half_right_side(device: &Device) -> Result<()> {
    let a = tensor(vec![1., 2., 4., 2.], (2, 2), DType::F32, device)?;
    assert_eq!(a.to_dtype(DType::F16)?.lu()?.packed().dtype(), DType::F32);
    for half in [DType::F16, DType::BF16] {
        let b = variable(&tensor(vec![5., 8.], 2, half, device)?)?;
        let x = a.lu()?.solve_vec(&b)?;
        assert_eq!((x.dtype(), values(&x)?), (half, vec![1., 2.]));
        assert_close(&gradient(&x, &b)?, &[1. / 3., 1. / 6.], unit_roundoff(half));
    }
    Ok(())
}
