//! What only Candle and the buffers have of Cholesky and of products: errors, views and ranks.

use anyhow::{Result, ensure};
use batchlin::candle::{Cholesky, LinalgExt, Product};
use batchlin::cpu::{
    cholesky, cholesky_solve, cholesky_solve_workspace_len, cholesky_workspace_len,
};
use batchlin::{CholeskyProblem, SolveProblem};
use candle_core::{DType, Device, Tensor};

use crate::errors::assert_names;
use crate::kit::*;

on_every_device!(
    operands_that_do_not_fit_are_named,
    a_view_gives_the_bits_of_its_copy,
    a_repeated_covariance_gives_what_its_copies_give,
    gradients_of_symmetric_matrices_are_symmetric,
    many_batch_dims_broadcast,
    one_large_matrix_is_factored_stably,
    a_matrix_times_its_transpose_has_the_gradient_of_two_copies,
);

fn positive(dims: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    let n = dims[dims.len() - 1];
    let w = uniform(&mut generator(n), dims, dtype, device)?;
    let identity = Tensor::eye(n, dtype, device)?;
    Ok(Product::new(&w, &w).transpose_b().scale(1.0 / n as f64).plus(&identity).compute()?)
}

fn operands_that_do_not_fit_are_named(device: &Device) -> Result<()> {
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32, device).unwrap();
    let (a, double) = (ones(&[2, 3, 4]), ones(&[4, 4]).to_dtype(DType::F64)?);
    assert_names(a.bmm(&ones(&[5, 2])), &["bmm: b", "(.., 4, n)", "[2, 3, 4]", "[5, 2]"]);
    assert_names(a.bmm(&ones(&[4])), &["bmm: b", "[2, 3, 4]", "[4]"]);
    assert_names(ones(&[3]).bmm(&a), &["bmm: a", "[3]", "[2, 3, 4]"]);
    assert_names(a.bmm(&ones(&[3, 4, 1])), &["broadcast", "[2, 3, 4]", "[3, 4, 1]"]);
    assert_names(a.bmm(&double), &["bmm: b", "F32", "F64"]);
    assert_names(a.to_dtype(DType::U32)?.bmm(&a), &["bmm: a", "U32"]);
    assert_names(
        Product::new(&a, &a).transpose_a().transpose_b().compute(),
        &["(.., n, 3)", "transposed"],
    );
    let gram = Product::new(&a, &a).transpose_b();
    assert_names(gram.plus(&a).compute(), &["product: c", "[2, 3, 3]", "[2, 3, 4]"]);
    let column = Product::new(&a, &ones(&[4, 1]));
    assert_names(column.plus(&ones(&[3])).compute(), &["product: c", "[2, 3, 1]", "[3]"]);
    let vast = ones(&[1, 1]).broadcast_as((1 << 40, 1))?;
    assert_names(vast.bmm(&vast.t()?), &["bmm: result", "at most"]);

    assert_names(a.cholesky(), &["cholesky: a", "square", "[2, 3, 4]"]);
    assert_names(Cholesky::from_factor(&ones(&[3])), &["from_factor", "[3]"]);
    assert_names(double.to_dtype(DType::I64)?.cholesky(), &["cholesky: a", "I64"]);
    assert_names(double.gaussian_log_prob(&a), &["gaussian_log_prob: r", "F64", "F32"]);
    assert_names(
        ones(&[3, 3]).gaussian_log_prob(&a),
        &["gaussian_log_prob: r", "[3, 3]", "[2, 3, 4]"],
    );
    assert_names(ones(&[3, 3]).cholesky()?.solve(&ones(&[3])), &["[3, 3]", "solve_vec"]);
    let second = Tensor::new(&[[[[1f32, 0.], [0., 1.]], [[1., 3.], [3., 1.]]]], device)?;
    assert_names(second.cholesky()?.check(), &["[0, 1]", "not positive definite", "pivot 2"]);
    Ok(second.narrow(1, 0, 1)?.cholesky()?.check()?)
}

fn a_view_gives_the_bits_of_its_copy(device: &Device) -> Result<()> {
    each(
        [(3, DType::F32), (8, DType::F16), (20, DType::F64), (70, DType::BF16), (140, DType::F32)],
        |(n, dtype)| {
            let noise = (uniform(&mut generator(1), &[5, n + 1, n + 1], dtype, device)? * 0.01)?;
            let all = (positive(&[5, n + 1, n + 1], dtype, device)? + noise)?;
            let cut = all.narrow(0, 1, 4)?.narrow(1, 1, n)?.narrow(2, 1, n)?;
            let results = |a: &Tensor| {
                let (factors, r) = (a.cholesky()?, a.get_on_dim(2, 1)?);
                let given = Cholesky::from_factor(a)?.l().clone();
                let all = [
                    factors.l(),
                    &factors.solve(a)?,
                    &a.gaussian_log_prob(&r)?,
                    &given,
                    &a.bmm(a)?,
                ];
                all.into_iter().map(bits).collect::<Result<Vec<_>>>()
            };
            for view in [cut.t()?, cut.permute((1, 2, 0))?.contiguous()?.permute((2, 0, 1))?, cut] {
                ensure!(
                    results(&view)? == results(&view.force_contiguous()?)?,
                    "{:?}",
                    view.stride()
                );
            }
            Ok(())
        },
    )
}

fn a_repeated_covariance_gives_what_its_copies_give(device: &Device) -> Result<()> {
    const DIMS: [usize; 4] = [2, 50, 9, 9];
    let a = variable(&positive(&[2, 1, 9, 9], DType::F64, device)?)?;
    let r = uniform(&mut generator(0), &[50, 9], DType::F64, device)?;
    let functions: [fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>; 6] = [
        |a, r| a.gaussian_log_prob(r),
        |a, r| a.cholesky()?.solve_vec(r),
        |a, _| a.cholesky()?.logdet(),
        |a, _| a.cholesky()?.inv(),
        |a, _| Ok(a.cholesky()?.l().clone()),
        |a, r| a.bmm(&r.unsqueeze(2)?),
    ];
    for function in functions {
        let [got, expected] = [a.broadcast_as(&DIMS)?, a.broadcast_as(&DIMS)?.contiguous()?]
            .map(|seen| function(&seen, &r));
        let (got, expected) = (got?, expected?);
        ensure!(got.dims() == expected.dims() && got.is_contiguous());
        assert_close(&got, &values(&expected)?, 1e-13);
        assert_close(
            &gradient(&got.sqr()?, &a)?,
            &values(&gradient(&expected.sqr()?, &a)?)?,
            1e-13,
        );
    }
    Ok(())
}

fn gradients_of_symmetric_matrices_are_symmetric(device: &Device) -> Result<()> {
    each([3, 13, 67], |n| {
        let a = variable(&positive(&[2, n, n], DType::F32, device)?)?;
        let (factors, r) =
            (a.cholesky()?, uniform(&mut generator(n), &[2, n], DType::F32, device)?);
        for result in [
            factors.l().clone(),
            factors.solve_vec(&r)?,
            factors.inv()?,
            factors.logdet()?,
            a.gaussian_log_prob(&r)?,
        ] {
            let grad = gradient(&result.sin()?, &a)?;
            ensure!(values(&grad)? == values(&grad.t()?)?, "{result:?}");
        }
        Ok(())
    })
}

fn many_batch_dims_broadcast(device: &Device) -> Result<()> {
    for pairs in [3, 5] {
        let dims = |odd: usize, cols| [[2 - odd, 1 + odd].repeat(pairs), vec![2, cols]].concat();
        let a = variable(&positive(&dims(0, 2), DType::F64, device)?)?;
        let b = uniform(&mut generator(0), &dims(1, 1), DType::F64, device)?;
        let x = a.bmm(&a.cholesky()?.solve(&b)?)?;
        assert_close(&x, &values(&b.broadcast_as(x.shape())?)?, 1e-14);
        let biased = Product::new(&a, &b).scale(0.0).plus(&Tensor::new(&[7f64], device)?);
        ensure!(values(&biased.compute()?)? == vec![7.0; x.elem_count()]);
        // Candle's own sums stop at rank 8.
        if x.rank() <= 8 {
            // No symmetric change of `a` moves `x`.
            let grad = gradient(&x, &a)?;
            ensure!(values(&(&grad + grad.t()?)?)?.iter().all(|x| x.abs() < 1e-13));
        }
    }
    Ok(())
}

fn one_large_matrix_is_factored_stably(device: &Device) -> Result<()> {
    let n = if device.is_cpu() { 700 } else { 4096 };
    let a = positive(&[n, n], DType::F32, device)?;
    let l = a.cholesky()?.l().to_dtype(DType::F64)?;
    let norm = |x: Tensor| x.abs()?.sum(0)?.max(0)?.to_scalar::<f64>();
    let a = a.to_dtype(DType::F64)?;
    let ratio = norm((l.matmul(&l.t()?)? - &a)?)? / norm(a)? / unit_roundoff(DType::F32);
    ensure!(ratio / (n as f64) < 30.0, "{ratio}");
    Ok(())
}

/// In whole numbers, which no rounding changes.
fn a_matrix_times_its_transpose_has_the_gradient_of_two_copies(device: &Device) -> Result<()> {
    let shapes = [[3, 5], [8, 8], [31, 2], [64, 64], [70, 9], [130, 600]];
    each(0..2 * shapes.len(), |seed| {
        let ([m, k], turned, rng) = (shapes[seed / 2], seed % 2 == 1, &mut generator(seed));
        let mut whole = |dims: &[usize]| {
            let dtype = if seed % 3 == 0 { DType::F64 } else { DType::F32 };
            anyhow::Ok((uniform(rng, dims, dtype, device)? * 4.0)?.round()?)
        };
        let (a, weights) =
            (whole(&if turned { [5, k, m] } else { [5, m, k] })?, whole(&[5, m, m])?);
        let a = candle_core::Var::from_tensor(&a)?.into_inner();
        let of = |b: &Tensor| {
            let product = Product::new(&a, b);
            let product = if turned { product.transpose_a() } else { product.transpose_b() };
            values(&gradient(&(product.compute()? * &weights)?, &a)?)
        };
        ensure!(of(&a)? == of(&a.copy()?)?);
        Ok(())
    })
}

/// Calls `solve` with factors, of which the second has failed, and right sides with gaps.
fn buffers_are_solved(
    device: &Device,
    solve: impl Fn(&SolveProblem, &[f32], &[f32], usize) -> Result<Vec<f32>> + Sync,
) -> Result<()> {
    let cases = [(3, 2, false), (3, 200, true), (13, 1, true), (67, 3, false), (261, 2, true)];
    each(cases, |(n, sides, shared)| {
        let signs = Tensor::new(&[1f32, -1., 1.], device)?.reshape((3, 1, 1))?;
        let a = positive(&[3, n, n], DType::F32, device)?.broadcast_mul(&signs)?;
        let factors = a.narrow(0, 0, if shared { 1 } else { 3 })?.cholesky()?;
        let b = uniform(&mut generator(n), &[3, n + 1, sides], DType::F32, device)?;
        let problem = SolveProblem::new(3, n, sides).batch_stride((n + 1) * sides);
        let problem = &if shared { problem.shared_factors() } else { problem };
        let flat = |x: &Tensor| x.flatten_all()?.to_vec1::<f32>();
        let expected = flat(&factors.solve(&b.narrow(1, 0, n)?)?)?;
        let (l, b, len) = (flat(factors.l())?, flat(&b)?, expected.len());
        let is_right = |(x, y): (&f32, &f32)| (x - y).abs() < 1e-5 || x.is_nan() && y.is_nan();
        ensure!(solve(problem, &l, &b, len)?.iter().zip(&expected).all(is_right));
        assert_names(solve(problem, &l[1..], &b, len), &["cholesky_solve: l"]);
        assert_names(solve(problem, &l, &b[sides + 1..], len), &["cholesky_solve: b"]);
        assert_names(solve(problem, &l, &b, len - 1), &["cholesky_solve: x"]);
        Ok(())
    })
}

#[test]
fn slices_are_solved_as_tensors_are() -> Result<()> {
    let (large, ones) = (SolveProblem::new(1, 40, 1), [1f32; 1600]);
    assert_names(cholesky_solve(&large, &ones, &ones, &mut [0.; 40], &mut []), &["workspace"]);
    buffers_are_solved(&Device::Cpu, |problem, l, b, len| {
        let workspace = &mut vec![f32::NAN; cholesky_solve_workspace_len::<f32>(problem)?];
        let mut x = vec![9.; len];
        cholesky_solve(problem, l, b, &mut x, workspace)?;
        Ok(x)
    })
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs a GPU"]
fn cuda_buffers_are_solved_as_tensors_are() -> Result<()> {
    use batchlin::cuda::{cholesky_solve, cholesky_solve_workspace_len};

    let device = Device::new_cuda(0)?;
    let stream = device.as_cuda_device()?.cuda_stream();
    buffers_are_solved(&device, |problem, l, b, len| {
        let (l, b) = (stream.clone_htod(l)?, stream.clone_htod(b)?);
        let mut workspace = stream.alloc_zeros(cholesky_solve_workspace_len::<f32>(problem)?)?;
        let mut x = stream.clone_htod(&vec![9.; len])?;
        cholesky_solve(&stream, problem, &l, &b, &mut x, &mut workspace)?;
        Ok(stream.clone_dtoh(&x)?)
    })
}

/// Matrices with gaps, their problem, and their factors by Candle.
fn with_gaps(n: usize, device: &Device) -> Result<(CholeskyProblem, Vec<f32>, Vec<f32>)> {
    let a = positive(&[21, n, n], DType::F32, device)?;
    let padded = a.flatten_from(1)?.pad_with_zeros(1, 0, 3)?.flatten_all()?.to_vec1()?;
    Ok((
        CholeskyProblem::new(21, n).batch_stride(n * n + 3),
        padded,
        a.cholesky()?.l().flatten_all()?.to_vec1()?,
    ))
}

#[test]
fn slices_give_what_tensors_give() -> Result<()> {
    each(REGIME_SIZES, |n| {
        let (problem, a, expected) = with_gaps(n, &Device::Cpu)?;
        let (mut l, mut info) = (vec![f32::NAN; expected.len()], [9; 21]);
        let workspace = &mut vec![f32::NAN; cholesky_workspace_len::<f32>(&problem)?];
        cholesky(&problem, &a, &mut l, &mut info, workspace)?;
        ensure!(l == expected && info == [0; 21]);
        assert_names(cholesky(&problem, &a[4..], &mut l, &mut info, workspace), &["cholesky: a"]);
        assert_names(cholesky(&problem, &a, &mut l[1..], &mut info, workspace), &["cholesky: l"]);
        assert_names(cholesky(&problem, &a, &mut l, &mut info[1..], workspace), &["info"]);
        assert_names(cholesky(&problem, &a, &mut l, &mut info, &mut []), &["workspace"]);
        Ok(())
    })
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs a GPU"]
fn cuda_buffers_give_what_tensors_give() -> Result<()> {
    each(REGIME_SIZES, |n| {
        let device = Device::new_cuda(0)?;
        let ((problem, a, expected), stream) =
            (with_gaps(n, &device)?, device.as_cuda_device()?.cuda_stream());
        let (a, mut l) = (stream.clone_htod(&a)?, stream.alloc_zeros(expected.len())?);
        let mut info = stream.clone_htod(&[9; 21])?;
        batchlin::cuda::cholesky(&stream, &problem, &a, &mut l, &mut info)?;
        ensure!(stream.clone_dtoh(&l)? == expected && stream.clone_dtoh(&info)? == [0; 21]);
        let short = batchlin::cuda::cholesky(&stream, &problem, &a.slice(4..), &mut l, &mut info);
        assert_names(short, &["cholesky: a"]);
        Ok(())
    })
}
