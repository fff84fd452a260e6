//! Operands that many systems share, however that is written.

use anyhow::Result;
use batchlin::Triangle;
use batchlin::burn::{LinalgExt, Tridiagonal};
use burn::tensor::{Device, Tensor};
use candle_core::{DType, Device::Cpu};

use crate::arrays::{assert_close, from_candle, gradients, values};
use crate::kit::{generator, uniform};

on_every_device!(
    shared_matrices_give_what_their_copies_give,
    a_repeated_leaf_has_a_gradient_for_each_item,
    long_sums_are_accurate
);

fn shared_matrices_give_what_their_copies_give(device: &Device) -> Result<()> {
    const N: usize = 17;
    let device = &device.clone().autodiff();
    let random = |dims: &[usize]| {
        from_candle::<4>(&uniform(&mut generator(1), dims, DType::F32, &Cpu)?, device)
    };
    let a = (random(&[2, 1, N, N])? / N as f32 + Tensor::<2>::eye(N, device).unsqueeze() * 2)
        .require_grad();
    let b = random(&[2, 150, N, 2])?.require_grad();
    let functions: [fn(Tensor<4>, Tensor<4>) -> Tensor<4>; 5] = [
        |a, b| a.solve(b),
        |a, b| a.lu().solve_transposed(b),
        |a, b| a.solve_triangular(b, Triangle::Lower),
        |a, b| a.inv().sum_dim(3) * b,
        |a, b| a.slogdet().1 * b,
    ];
    for (at, function) in functions.into_iter().enumerate() {
        let outcome = |seen: Tensor<4>| {
            let x = function(seen, b.clone());
            let [of_a, of_b] = gradients(x.clone() * b.clone().detach(), [&a, &b]);
            [x, of_a, of_b]
        };
        let expected = outcome(a.clone() + Tensor::zeros([2, 150, N, N], device));
        for seen in [a.clone(), a.clone().expand([2, 150, N, N])] {
            for (got, expected) in outcome(seen).iter().zip(&expected) {
                assert_close(got, &values(expected), 1e-5, at);
            }
        }
    }
    Ok(())
}

fn a_repeated_leaf_has_a_gradient_for_each_item(device: &Device) -> Result<()> {
    const DIMS: [usize; 3] = [9, 17, 17];
    let device = &device.clone().autodiff();
    let b = from_candle::<3>(&uniform(&mut generator(1), &DIMS, DType::F32, &Cpu)?, device)?;
    let repeated = (Tensor::<2>::eye(DIMS[1], device) * 2).unsqueeze::<3>().expand(DIMS);
    let functions: [fn(Tensor<3>, Tensor<3>) -> Tensor<3>; 8] = [
        |a, b| a.solve(b),
        |a, b| a.lu().solve(b),
        |a, b| a.lu().packed() * b,
        |a, b| a.solve_triangular(b, Triangle::Lower),
        |a, b| a.inv() * b,
        |a, b| a.slogdet().1 * b,
        |a, b| a.bmm(b),
        |a, b| a.cholesky().solve(b),
    ];
    for (at, function) in functions.into_iter().enumerate() {
        let [got, expected] = [repeated.clone(), repeated.clone() + b.zeros_like()].map(|a| {
            let a = a.detach().require_grad();
            let [gradient] = gradients(function(a.clone(), b.clone()), [&a]);
            gradient
        });
        assert_close(&got, &values(&expected), 1e-5, at);
    }
    Ok(())
}

fn long_sums_are_accurate(device: &Device) -> Result<()> {
    const TERMS: usize = 2_000_003;
    let (device, slope) = (&device.clone().autodiff(), -(TERMS as f64) / 9.0);
    let (zero, diag) =
        (Tensor::zeros([1, 1], device), Tensor::full([1, 2], 3, device).require_grad());
    let x = Tridiagonal::new(zero.clone(), diag.clone(), zero)
        .solve(Tensor::<2>::ones([TERMS, 2], device));
    assert_close(&gradients(x, [&diag])[0], &[slope; 2], 1e-5, "diag");
    let a = (Tensor::<2>::eye(2, device).unsqueeze::<3>() * 3).require_grad();
    for dims in [[TERMS, 2, 1], [1, 2, TERMS]] {
        let x = a.clone().solve(Tensor::ones(dims, device));
        assert_close(&gradients(x, [&a])[0], &[slope; 4], 1e-5, dims);
    }
    Ok(())
}
