//! A matrix that many right sides share, however that is written.

use anyhow::{Result, ensure};
use batchlin::Triangle;
use batchlin::candle::LinalgExt;
use candle_core::{DType, Device, Tensor};

use crate::kit::*;
use crate::reference::Matrix;

on_every_device!(
    shared_matrices_give_what_their_copies_give,
    any_view_of_a_repeated_matrix_sends_its_gradient_back,
    results_of_repeated_matrices_are_contiguous,
    a_masked_right_side_adds_nothing_to_a_shared_gradient,
    long_sums_are_accurate,
);

type Function = fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>;

const SOLVES: [(&str, Function); 4] = [
    ("solve", |a, b| a.solve(b)),
    ("solve_vec", |a, b| a.solve_vec(&b.sum(b.rank() - 1)?)),
    ("solve_transposed", |a, b| a.lu()?.solve_transposed(b)),
    ("triangle", |a, b| a.solve_triangular(b, Triangle::Upper)),
];

/// Matrices whose triangles are well conditioned too.
fn dominant(batch: &[usize], n: usize, dtype: DType, device: &Device) -> Result<Tensor> {
    let noise = uniform(&mut generator(n), &[batch, &[n, n]].concat(), dtype, device)?;
    Ok((noise / n as f64)?.broadcast_add(&(Tensor::eye(n, dtype, device)? * 2.0)?)?)
}

/// Asserts that `function` of a view of `a` has the value and the gradients that it has for a copy.
fn assert_as_for_a_copy(
    function: Function,
    view: impl Fn(&Tensor) -> candle_core::Result<Tensor>,
    [a, b]: [&Tensor; 2],
    full: &[usize],
) -> Result<()> {
    let outcome = |copied: bool| -> Result<[Tensor; 3]> {
        let dtype = if copied { DType::F64 } else { a.dtype() };
        let (own, b) = (variable(&a.to_dtype(dtype)?)?, variable(&b.to_dtype(dtype)?)?);
        let seen = view(&own)?;
        let x = function(
            &if copied { seen.broadcast_as(full)?.force_contiguous()? } else { seen },
            &b,
        )?;
        ensure!(x.is_contiguous() && x.dtype() == dtype);
        let weights =
            uniform(&mut generator(1), x.dims(), a.dtype(), x.device())?.to_dtype(dtype)?;
        let loss = (&x * weights)?;
        Ok([gradient(&loss, &own)?, gradient(&loss, &b)?, x])
    };
    let tolerance = unit_roundoff(a.dtype()) * if a.dtype() == DType::F16 { 8.0 } else { 200.0 };
    for (got, expected) in outcome(false)?.iter().zip(outcome(true)?) {
        ensure!(got.dims() == expected.dims());
        assert_close(got, &values(&expected)?, tolerance);
    }
    Ok(())
}

fn shared_matrices_give_what_their_copies_give(device: &Device) -> Result<()> {
    // The matrices' batch dims, the right sides', the rows and the sides.
    let shapes: [(&[usize], &[usize], usize, usize); 7] = [
        (&[], &[700], 3, 1),
        (&[], &[5], 13, 70),
        (&[2, 1], &[2, 150], 17, 2),
        (&[3], &[40, 3], 30, 1),
        (&[1, 2, 1, 2], &[3, 1, 4, 2], 8, 3),
        (&[], &[41], 67, 7),
        (&[], &[3], 261, 1),
    ];
    let cases = shapes.into_iter().zip([DType::F32, DType::F64, DType::F16].into_iter().cycle());
    each(cases, |((own, theirs, n, sides), dtype)| {
        let a = dominant(own, n, dtype, device)?;
        let b = uniform(&mut generator(2), &[theirs, &[n, sides]].concat(), dtype, device)?;
        let batch = candle_core::Shape::from(own).broadcast_shape_binary_op(&theirs.into(), "")?;
        let full = &[batch.dims(), &[n, n]].concat()[..];
        for (_, solve) in SOLVES {
            assert_as_for_a_copy(solve, |a| Ok(a.clone()), [&a, &b], full)?;
            assert_as_for_a_copy(solve, |a| a.broadcast_as(full), [&a, &b], full)?;
        }
        Ok(())
    })
}

fn any_view_of_a_repeated_matrix_sends_its_gradient_back(device: &Device) -> Result<()> {
    const N: usize = 20;
    const FULL: [usize; 4] = [9, 2, N, N];
    let views: [fn(&Tensor) -> candle_core::Result<Tensor>; 7] = [
        |a| a.broadcast_left(9),
        |a| a.broadcast_left(9)?.t(),
        |a| a.t()?.unsqueeze(1)?.broadcast_as((2, 9, N, N))?.transpose(0, 1),
        |a| a.get(1)?.broadcast_as(&FULL),
        |a| a.broadcast_left(12)?.narrow(0, 2, 9),
        |a| a.broadcast_left(9)?.narrow(1, 1, 1)?.broadcast_as(&FULL),
        |a| (a * 2.0)?.broadcast_left(9)?.copy(),
    ];
    let functions: [Function; 4] = [
        |a, b| a.solve(b),
        |a, b| a.inv()?.broadcast_add(b),
        |a, b| b.broadcast_mul(&a.slogdet()?.1.reshape((9, 2, 1, 1))?),
        |a, b| a.lu()?.packed().broadcast_add(b),
    ];
    let a = dominant(&[2], N, DType::F64, device)?;
    let b = uniform(&mut generator(3), &[2, N, 1], DType::F64, device)?;
    each(views.into_iter().enumerate(), |(_, view)| {
        functions
            .into_iter()
            .try_for_each(|function| assert_as_for_a_copy(function, view, [&a, &b], &FULL))
    })
}

fn results_of_repeated_matrices_are_contiguous(device: &Device) -> Result<()> {
    let a = steady_batch(&mut generator(0), &[20, 20], DType::F32, device)?.broadcast_left(3)?;
    let results = |a: &Tensor| -> Result<[Tensor; 6]> {
        let lu = a.lu()?;
        let [packed, pivots, info] = [lu.packed(), lu.pivots(), lu.info()].map(Tensor::clone);
        Ok([packed, pivots, info, lu.inv()?, lu.rcond()?, a.slogdet()?.0])
    };
    for (got, expected) in results(&a)?.iter().zip(results(&a.contiguous()?)?) {
        ensure!(got.is_contiguous() && got.dims() == expected.dims());
        ensure!(bits(got)? == bits(&expected)?);
    }
    Ok(())
}

fn a_masked_right_side_adds_nothing_to_a_shared_gradient(device: &Device) -> Result<()> {
    each([3, 30], |n| {
        let a = variable(&dominant(&[], n, DType::F64, device)?)?;
        let rows = Matrix::from_fn(3, n, |i, j| if i == 1 { f64::NAN } else { (i + j) as f64 });
        let b = variable(&tensor(rows.data, (3, n), DType::F64, device)?)?;
        let kept = Tensor::new(&[0u32, 2], device)?;
        let masked = a.solve_vec(&b)?.index_select(&kept, 0)?;
        let plain = a.solve_vec(&b.index_select(&kept, 0)?)?;
        for input in [&a, &b] {
            assert_close(&gradient(&masked, input)?, &values(&gradient(&plain, input)?)?, 1e-14);
        }
        Ok(())
    })
}

fn long_sums_are_accurate(device: &Device) -> Result<()> {
    const TERMS: usize = 2_000_003;
    let a = variable(&(Tensor::eye(2, DType::F32, device)? * 3.0)?)?;
    let ones = |dims: &[usize]| Tensor::ones(dims, DType::F32, device);
    let repeated = a.broadcast_left(TERMS)?;
    for x in [
        a.solve_vec(&ones(&[TERMS, 2])?)?,
        repeated.solve_vec(&ones(&[2])?)?,
        a.solve(&ones(&[2, TERMS])?)?,
    ] {
        assert_close(&gradient(&x, &a)?, &[-(TERMS as f64) / 9.0; 4], 1e-5);
    }
    let b = variable(&ones(&[2])?)?;
    let x = repeated.detach().contiguous()?.solve_vec(&b)?;
    assert_close(&gradient(&x, &b)?, &[TERMS as f64 / 3.0; 2], 1e-5);
    Ok(())
}
