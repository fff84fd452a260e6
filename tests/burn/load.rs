//! Many threads or matrices at once, and more elements than 32 bits can count.

use anyhow::Result;
use batchlin::burn::{LinalgExt, Tridiagonal};
use burn::tensor::{Device, Tensor};
use candle_core::{DType, Device::Cpu};

use crate::arrays::{bits, from_candle, gradients};
use crate::kit::{generator, uniform};

on_every_device!(
    many_threads_get_the_bits_of_one,
    many_large_inverses_get_the_bits_of_one,
    many_wide_right_sides_get_the_bits_of_one,
);

fn random<const D: usize>(dims: [usize; D], device: &Device) -> Result<Tensor<D>> {
    from_candle(&uniform(&mut generator(D), &dims, DType::F32, &Cpu)?, device)
}

fn many_threads_get_the_bits_of_one(device: &Device) -> Result<()> {
    let (a, b) = (random([5, 8, 8], device)?, random([5, 8, 1], device)?);
    let step = || {
        let [a, b] = [&a, &b].map(|x| x.clone().autodiff().require_grad());
        let lu = a.clone().lu();
        let bands = Tridiagonal::new(b.clone(), b.clone() + 4.0, b.clone()).along(1);
        let x = bands.solve(lu.solve(b.clone()));
        let mut results = vec![bits(&x), bits(&lu.inv()), bits(&lu.slogdet().1)];
        results.extend(gradients(x, [&a, &b]).each_ref().map(bits));
        results
    };
    let all: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..16).map(|_| scope.spawn(step)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let alone = step();
    assert!(all.iter().all(|results| *results == alone));
    Ok(())
}

fn many_large_inverses_get_the_bits_of_one(device: &Device) -> Result<()> {
    let a = random([252, 131, 131], device)?;
    assert_eq!(bits(&a.clone().inv().narrow(0, 251, 1)), bits(&a.narrow(0, 251, 1).inv()));
    Ok(())
}

fn many_wide_right_sides_get_the_bits_of_one(device: &Device) -> Result<()> {
    const COUNT: usize = 2000;
    let a = random([COUNT, 19, 19], device)?;
    let both =
        |a: Tensor<3>, b: Tensor<3>| [a.clone().lu().solve_transposed(b.clone()), a.solve(b)];
    for cols in [66, 67, 68] {
        let b = random([COUNT, 19, cols], device)?;
        let all = both(a.clone(), b.clone());
        for at in [0, COUNT - 1] {
            let item = |x: &Tensor<3>| x.clone().narrow(0, at, 1);
            for (many, one) in all.iter().zip(both(item(&a), item(&b))) {
                assert_eq!(bits(&item(many)), bits(&one), "item {at} with {cols} sides");
            }
        }
    }
    Ok(())
}

#[cfg(feature = "burn-cuda")]
#[test]
#[ignore = "needs a GPU with 80 GB"]
fn offsets_beyond_32_bits_work_on_cuda() -> Result<()> {
    const REPEATS: usize = (1 << 32) / (5 * 64) + 3;
    let device = &Device::cuda(0);
    let (a, band) = (random([1, 5, 8, 8], device)?, random([1, 5, 8, 1], device)?);
    let bands = Tridiagonal::new(band.clone(), band.clone() * 1.5, band).along(2);
    let calls: [&dyn Fn(Tensor<4>) -> Tensor<4>; 2] =
        [&|a| a.lu().packed(), &|b| bands.clone().solve(b)];
    for call in calls {
        let last = call(a.clone().expand([REPEATS, 5, 8, 8])).narrow(0, REPEATS - 1, 1);
        assert_eq!(bits(&last), bits(&call(a.clone())));
    }
    Ok(())
}
