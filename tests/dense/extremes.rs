//! Matrices at the ends of the range of numbers, batches of nothing, and many batch dims.

use anyhow::{Result, ensure};
use batchlin::candle::{LinalgExt, Lu, Tridiagonal};
use batchlin::{Pivoting, Triangle};
use candle_core::{DType, Device, Tensor};

use crate::extreme_determinants::{assert_cofactors, cases, rank_one};
use crate::kit::*;

on_every_device!(
    the_gradient_of_det_is_finite_where_the_cofactors_are,
    trained_factors_get_the_products_of_their_other_pivots,
    small_matrices_of_rank_one_are_singular,
    rcond_does_not_overflow,
    errors_offer_the_remedy,
    a_vast_batch_of_empty_matrices_takes_no_time,
    empty_half_results_are_empty,
);

fn the_gradient_of_det_is_finite_where_the_cofactors_are(device: &Device) -> Result<()> {
    for (name, a, cofactors) in cases() {
        // Alone, and enough to fill vectors.
        for count in [1, 17] {
            let a = variable(&stack(&vec![a.clone(); count], DType::F32, device)?)?;
            assert_cofactors(name, &values(&gradient(&a.det()?, &a)?)?, &cofactors.repeat(count));
        }
    }
    Ok(())
}

fn trained_factors_get_the_products_of_their_other_pivots(device: &Device) -> Result<()> {
    let packed = variable(&Tensor::new(&[[1e-15f32, 1e30], [1e30, 2.]], device)?)?;
    let det = Lu::from_parts(&packed, &Tensor::new(&[1u32, 1], device)?)?.det()?;
    assert_cofactors("factors", &values(&gradient(&det, &packed)?)?, &[-2., 0., 0., -1e-15]);
    Ok(())
}

fn small_matrices_of_rank_one_are_singular(device: &Device) -> Result<()> {
    let a = stack(&rank_one(), DType::F64, device)?;
    ensure!(integers(a.lu()?.info())? == [2; 6561]);
    ensure!(values(&a.inv()?)?.iter().all(|x| x.is_nan()));
    let alone = Tensor::new(&[[1f64, 2.], [3., 6.]], device)?;
    ensure!(integers(alone.lu()?.info())? == [2]);
    Ok(())
}

fn rcond_does_not_overflow(device: &Device) -> Result<()> {
    let large = Tensor::new(&[[2e38f32, 1e38], [2e38, -1e38]], device)?;
    assert_close(&large.lu()?.rcond()?, &[1. / 3.], 1e-6);
    each(REGIME_SIZES, |n| {
        let a = steady_batch(&mut generator(n), &[n, n], DType::F32, device)?;
        for scale in [2f64.powi(126), 2f64.powi(-120)] {
            assert_close(&(&a * scale)?.lu()?.rcond()?, &values(&a.lu()?.rcond()?)?, 1e-3);
        }
        Ok(())
    })
}

fn errors_offer_the_remedy(device: &Device) -> Result<()> {
    let swap = Tensor::new(&[[0f32, 1.], [1., 0.]], device)?;
    let error = swap.lu_with(Pivoting::None)?.check().unwrap_err().to_string();
    ensure!(error.contains("needs pivoting") && !error.contains("singular"), "{error}");
    let error = swap.solve(&swap.get(0)?).unwrap_err().to_string();
    ensure!(error.contains("`solve_vec`"), "{error}");
    Ok(())
}

fn a_vast_batch_of_empty_matrices_takes_no_time(device: &Device) -> Result<()> {
    const VAST: [usize; 3] = [1 << 40, 0, 0];
    let empty = Tensor::zeros(&VAST, DType::F32, device)?;
    let one = variable(&Tensor::ones((), DType::F32, device)?)?;
    for a in [empty, one.broadcast_as(&VAST)?] {
        let triangular = a.solve_triangular(&a, Triangle::Lower)?;
        for result in [a.inv()?, a.solve(&a)?, triangular, Tridiagonal::new(&a, &a, &a).solve(&a)?]
        {
            ensure!(result.dims() == VAST);
        }
    }
    let no_sides = Tensor::zeros((1 << 40, 1, 0), DType::F32, device)?;
    ensure!(one.reshape((1, 1))?.solve(&no_sides)?.dims() == no_sides.dims());
    let no_pivots = Tensor::zeros((1 << 40, 0), DType::U32, device)?;
    ensure!(no_pivots.pivots_to_permutation(0)?.dims() == no_pivots.dims());
    Ok(())
}

fn empty_half_results_are_empty(device: &Device) -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        for (count, n, sides) in [(1, 3, 0), (0, 3, 1), (2, 0, 2), (1, 300, 0), (0, 300, 1)] {
            let zeros = |cols| Tensor::zeros((count, n, cols), dtype, device);
            let (a, b) = (zeros(n)?, zeros(sides)?);
            let parts = Lu::from_parts(&a, &Tensor::zeros((count, n), DType::U32, device)?)?;
            let triangular = a.solve_triangular(&b, Triangle::Upper)?;
            let bands = Tridiagonal::new(&b, &b, &b).along(1).solve(&b)?;
            for x in [a.solve(&b)?, a.lu()?.solve(&b)?, parts.solve(&b)?, triangular, bands] {
                ensure!((x.dims(), x.dtype()) == (b.dims(), dtype));
            }
            ensure!(a.inv()?.dims() == a.dims() && parts.inv()?.dtype() == dtype);
            ensure!(a.det()?.dims() == [count] && parts.unpack()?.1.dims() == a.dims());
        }
    }
    Ok(())
}
