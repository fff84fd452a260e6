//! Dense matrices at the ends of the range of numbers, and batches of nothing.

use anyhow::Result;
use batchlin::Pivoting;
use batchlin::burn::{LinalgExt, Lu, Tridiagonal};
use burn::tensor::{Device, Tensor};
use candle_core::DType;

use crate::arrays::{assert_close, floats, gradients, integers, matrix, precisions, stack, values};
use crate::extreme_determinants::{assert_cofactors, cases, rank_one};
use crate::kit;

on_every_device!(
    the_gradient_of_det_is_finite_where_the_cofactors_are,
    singular_matrices_get_the_cofactors_that_candle_gives,
    trained_factors_get_the_products_of_their_other_pivots,
    small_matrices_of_rank_one_are_singular,
    rcond_does_not_overflow,
    a_breakdown_asks_for_pivoting,
    a_nan_among_zero_bands_gives_a_nan_determinant,
    a_vast_batch_of_empty_matrices_takes_no_time,
);

fn the_gradient_of_det_is_finite_where_the_cofactors_are(device: &Device) -> Result<()> {
    for (name, a, cofactors) in cases() {
        let a = stack(&[a], DType::F32, &device.clone().autodiff()).require_grad();
        let [grad] = gradients(a.clone().det(), [&a]);
        assert_cofactors(name, &values(&grad), &cofactors);
    }
    Ok(())
}

fn singular_matrices_get_the_cofactors_that_candle_gives(device: &Device) -> Result<()> {
    for n in [4, 23] {
        let regular = kit::steady(&mut kit::generator(n), n, n);
        let zeroed =
            |columns: &[usize]| regular.map(|_, j, x| if columns.contains(&j) { 0.0 } else { x });
        let singular = [&[0][..], &[2], &[n - 1], &[0, 2], &[1, 2]].map(zeroed);
        let theirs = kit::variable(&kit::stack(&singular, DType::F32, &candle_core::Device::Cpu)?)?;
        let expected = kit::gradient(&batchlin::candle::LinalgExt::det(&theirs)?, &theirs)?;
        let a = stack(&singular, DType::F32, &device.clone().autodiff()).require_grad();
        let tolerance = 500.0 * kit::unit_roundoff(DType::F32);
        assert_close(&gradients(a.clone().det(), [&a])[0], &kit::values(&expected)?, tolerance, n);
    }
    Ok(())
}

fn trained_factors_get_the_products_of_their_other_pivots(device: &Device) -> Result<()> {
    let device = &device.clone().autodiff();
    let packed = matrix([[1e-15, 1e30], [1e30, 2.]], device).require_grad();
    let lu = Lu::from_parts(packed.clone(), Tensor::from_ints([[1], [1]], device))?;
    let [grad] = gradients(lu.det(), [&packed]);
    assert_cofactors("factors", &values(&grad), &[-2., 0., 0., -1e-15]);
    Ok(())
}

fn small_matrices_of_rank_one_are_singular(device: &Device) -> Result<()> {
    assert_eq!(integers(&matrix([[1., 2.], [3., 6.]], device).lu().info()), [2]);
    if precisions(device).contains(&DType::F64) {
        let info = integers(&stack(&rank_one(), DType::F64, device).lu().info());
        assert_eq!(info.iter().filter(|&&info| info == 2).count(), 6561);
    }
    Ok(())
}

fn rcond_does_not_overflow(device: &Device) -> Result<()> {
    let a = matrix([[2e38, 1e38], [2e38, -1e38]], device);
    assert_close(&a.lu().rcond(), &[1. / 3.], 1e-6, "rcond");
    Ok(())
}

fn a_breakdown_asks_for_pivoting(device: &Device) -> Result<()> {
    let error = matrix([[0., 1.], [1., 0.]], device).lu_with(Pivoting::None).check().unwrap_err();
    assert!(error.to_string().contains("needs pivoting"), "{error}");
    Ok(())
}

fn a_nan_among_zero_bands_gives_a_nan_determinant(device: &Device) -> Result<()> {
    let mut diag = [0.; 9];
    diag[0] = f64::NAN;
    let [zero, diag] = [[0.; 9], diag].map(|band| floats(&band, [9], DType::F32, device));
    assert!(values(&Tridiagonal::new(zero.clone(), diag, zero).slogdet().1)[0].is_nan());
    Ok(())
}

fn a_vast_batch_of_empty_matrices_takes_no_time(device: &Device) -> Result<()> {
    const VAST: [usize; 3] = [1 << 40, 0, 0];
    let a = Tensor::<3>::empty(VAST, &device.clone().autodiff());
    for a in [a.clone(), a.require_grad()] {
        let bands = Tridiagonal::new(a.clone(), a.clone(), a.clone());
        for result in [a.clone().inv(), a.clone().solve(a.clone()), bands.solve(a)] {
            assert_eq!(result.dims(), VAST);
        }
    }
    Ok(())
}
