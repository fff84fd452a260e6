//! Small inputs with known results.

use anyhow::Result;
use batchlin::Pivoting;
use batchlin::burn::{LinalgExt, Lu, PivotsExt, identity_permutation};
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use candle_core::DType::F32;
use rand::Rng;

use crate::arrays::{
    assert_close, bits, floats, gradients, integers, matrix, precisions, stack, values,
};
use crate::kit::{generator, steady};
use crate::reference::permutation;

on_every_device!(
    a_tall_matrix_has_its_factors_and_their_gradient,
    the_permutation_is_not_its_inverse,
    factoring_goes_on_past_a_zero_pivot,
    a_solve_has_its_value_and_gradients,
    a_determinant_overflows_only_if_its_result_does,
    a_singular_determinant_has_its_true_gradient,
    a_zero_pivot_without_pivoting_is_a_breakdown,
    bad_items_leave_their_neighbours_alone,
    pivots_of_every_dtype_become_permutations,
    empty_shapes_have_results_and_gradients,
    a_large_batch_is_right_to_its_last_item,
);

fn a_tall_matrix_has_its_factors_and_their_gradient(device: &Device) -> Result<()> {
    let a = matrix([[1., 2.], [3., 4.], [5., 6.]], &device.clone().autodiff()).require_grad();
    let lu = a.clone().lu();
    assert_close(&lu.packed(), &[5., 6., 0.2, 0.8, 0.6, 0.5], 1e-6, "packed");
    assert_eq!((lu.pivots().dims(), integers(&lu.pivots())), ([2, 1], vec![2, 2]));
    assert_eq!(integers(&lu.lapack_pivots()), [3, 3]);
    let [gradient] = gradients(lu.packed(), [&a]);
    assert_close(&gradient, &[-0.25, 0.375, -1.3, 1.25, 1.83, 0.175], 1e-5, "gradient");
    Ok(())
}

fn the_permutation_is_not_its_inverse(device: &Device) -> Result<()> {
    let lu = matrix([[1., 5., 0.], [2., 2., 8.], [4., 0., 4.]], device).lu();
    assert_eq!(integers(&lu.pivots()), [2, 2, 2]);
    assert_eq!(integers(&lu.permutation()), [2, 0, 1]);
    assert_close(&lu.det(), &[128.], 1e-6, "det");
    let again = Lu::from_lapack(lu.packed(), lu.lapack_pivots())?;
    assert_eq!(integers(&again.pivots()), [2, 2, 2]);
    assert_eq!(lu.pivots().dtype(), Tensor::<1, Int>::zeros([1], device).dtype());
    Ok(lu.check()?)
}

fn factoring_goes_on_past_a_zero_pivot(device: &Device) -> Result<()> {
    let lu = matrix([[2., 2., 1.], [4., 4., 3.], [1., 1., 5.]], device).lu();
    assert_eq!(values(&lu.packed()), [4., 4., 3., 0.5, 0., -0.5, 0.25, 0., 4.25]);
    assert_eq!((integers(&lu.pivots()), integers(&lu.info())), (vec![1, 1, 2], vec![2]));
    let (sign, log) = lu.slogdet();
    let scalars = [lu.det(), sign, log, lu.rcond()].map(|x| values(&x)[0]);
    assert_eq!(scalars, [0., 0., f64::NEG_INFINITY, 0.]);
    assert!(lu.check().unwrap_err().to_string().contains("pivot 2 (1-based) is zero"));
    Ok(())
}

fn a_solve_has_its_value_and_gradients(device: &Device) -> Result<()> {
    let plain = device.clone().autodiff();
    for device in [&plain, &plain.clone().gradient_checkpointing()] {
        let a = matrix([[1., 2.], [4., 2.]], device).require_grad();
        let b = matrix([[5.], [8.]], device).require_grad();
        // Checkpointing computes the cheap ops on either side again.
        let x = (a.clone() + 1.0 - 1.0).solve(b.clone() * 2.0) * 0.5;
        assert_close(&x, &[1., 2.], 1e-6, "x");
        assert_close(&a.clone().det(), &[-6.], 1e-6, "det");
        let [of_a, of_b] = gradients((x.clone() * x.clone()) / x, [&a, &b]);
        assert_close(&of_b, &[1. / 3., 1. / 6.], 1e-6, "b");
        assert_close(&of_a, &[-1. / 3., -2. / 3., -1. / 6., -1. / 3.], 1e-6, "a");
    }
    // An operand outside the graph is a constant.
    let b = matrix([[5.], [8.]], &plain).require_grad();
    let [of_b] = gradients(matrix([[1., 2.], [4., 2.]], device).lu().solve(b.clone()), [&b]);
    assert_close(&of_b, &[1. / 3., 1. / 6.], 1e-6, "b alone");
    Ok(())
}

fn a_determinant_overflows_only_if_its_result_does(device: &Device) -> Result<()> {
    let (big, small) = (2f64.powi(100), 2f64.powi(-100));
    for (diagonal, det) in [
        ([1e4, 1., 1., 1e-4], 1.),
        ([big, big, small, small], 1.),
        ([small, small, -big, big], -1.),
        ([big, big, 1., 1.], f64::INFINITY),
        ([small, small, 1., 1.], 0.),
    ] {
        let entries = [0, 1, 2, 3].map(|i| [0, 1, 2, 3].map(|j| f64::from(i == j) * diagonal[i]));
        let lu = matrix(entries, device).lu();
        assert_eq!(integers(&lu.info()), [0]);
        assert_close(&lu.det(), &[det], 1e-6, diagonal);
        let log: f64 = diagonal.iter().map(|x| x.abs().ln()).sum();
        assert!((values(&lu.slogdet().1)[0] - log).abs() <= 1e-6 * log.abs().max(1.0));
    }
    Ok(())
}

fn a_singular_determinant_has_its_true_gradient(device: &Device) -> Result<()> {
    let a = matrix([[2., 6.], [1., 3.]], &device.clone().autodiff()).require_grad();
    let det = a.clone().det();
    assert_eq!(values(&det), [0.]);
    assert_close(&gradients(det, [&a])[0], &[3., -1., -6., 2.], 1e-6, "gradient");
    Ok(())
}

fn a_zero_pivot_without_pivoting_is_a_breakdown(device: &Device) -> Result<()> {
    let lu = matrix([[0., 1.], [1., 0.]], device).lu_with(Pivoting::None);
    assert_eq!((integers(&lu.pivots()), integers(&lu.info())), (vec![0, 1], vec![1]));
    assert!([lu.det(), lu.rcond(), lu.inv()].iter().flat_map(values).all(f64::is_nan));
    Ok(())
}

fn bad_items_leave_their_neighbours_alone(device: &Device) -> Result<()> {
    for (n, precision) in [3, 13, 67].into_iter().zip(precisions(device).into_iter().cycle()) {
        let rng = &mut generator(n);
        let good: Vec<_> = (0..7).map(|_| steady(rng, n, n)).collect();
        let mut mixed = good.clone();
        mixed[1] = good[1].map(|_, j, x| if j == 1 { 0.0 } else { x });
        (mixed[3][(n - 1, 0)], mixed[5][(0, n - 1)]) = (f64::NAN, f64::INFINITY);
        let results = |items: &[_]| {
            let a = stack(items, precision, device);
            let b = floats(&vec![1.0; n], [1, n, 1], precision, device);
            [a.clone().solve(b), a.clone().inv(), a.clone().lu().packed(), a.det()]
        };
        for (at, (clean, got)) in results(&good).into_iter().zip(results(&mixed)).enumerate() {
            for item in 0..7 {
                let own = |x: &Tensor<3>| x.clone().narrow(0, item, 1);
                if item % 2 == 0 {
                    assert_eq!(bits(&own(&got)), bits(&own(&clean)), "n {n}, item {item}");
                } else if at < 2 {
                    assert!(values(&own(&got)).iter().all(|x| x.is_nan()), "n {n}, item {item}");
                }
            }
        }
    }
    Ok(())
}

fn pivots_of_every_dtype_become_permutations(device: &Device) -> Result<()> {
    let dtypes = [DType::I32, DType::U32, DType::I64];
    for dtype in dtypes.into_iter().filter(|&dtype| device.supports_dtype(dtype)) {
        let columns = |pivots: &[u32], count: usize| {
            let data = TensorData::new(pivots.to_vec(), [count, pivots.len() / count, 1]);
            Tensor::<3, Int>::from_data(data.convert_dtype(dtype), (device, dtype))
        };
        let order = columns(&[2, 2], 1).pivots_to_permutation(5)?;
        assert_eq!((order.dims(), order.dtype()), ([1, 5, 1], dtype));
        assert_eq!(integers(&order), [2, 0, 1, 3, 4]);
        let flat = columns(&[2, 2], 1).reshape([2]).pivots_to_permutation(3)?;
        assert_eq!(integers(&flat), [2, 0, 1]);
        for (count, steps, size) in [(300, 7, 9), (2, 5000, 5001)] {
            let mut rng = generator(steps);
            let pivots: Vec<_> = (0..count * steps).map(|_| rng.random_range(0..size)).collect();
            let expected = pivots.chunks(steps).flat_map(|own| permutation(own, size as usize));
            let got = columns(&pivots, count).pivots_to_permutation(size as usize)?;
            assert_eq!(integers(&got), expected.collect::<Vec<_>>());
        }
    }
    for n in [0, 1, 70_000] {
        let order = identity_permutation(n, device);
        assert_eq!((order.dims(), integers(&order)), ([n], (0..n as u32).collect()));
    }
    Ok(())
}

fn empty_shapes_have_results_and_gradients(device: &Device) -> Result<()> {
    let device = &device.clone().autodiff();
    for [count, m, n] in [[0, 3, 3], [2, 0, 0], [2, 0, 3], [2, 3, 0], [5, 1, 1]] {
        let a = Tensor::<3>::full([count, m, n], 2., device).require_grad();
        let (lu, k) = (a.clone().lu(), m.min(n));
        assert_eq!([lu.pivots().dims(), lu.permutation().dims()], [[count, k, 1], [count, m, 1]]);
        assert_eq!(integers(&lu.info()), vec![0; count]);
        let (p, l, u) = lu.unpack();
        assert_eq!([p.dims(), l.dims(), u.dims()], [[count, m, m], [count, m, k], [count, k, n]]);
        assert_eq!(values(&gradients(lu.packed(), [&a])[0]), vec![1.; count * m * n]);
        lu.check()?;
        if m != n {
            continue;
        }
        assert_eq!(values(&lu.det()), vec![2f64.powi(n as i32); count]);
        assert_eq!(values(&lu.rcond()), vec![1.; count]);
        assert_eq!(values(&gradients(a.clone().inv(), [&a])[0]), vec![-0.25; count * n * n]);
        assert_eq!(values(&gradients(a.clone().det(), [&a])[0]), vec![1.; count * n * n]);
        let b = Tensor::<3>::ones([1, n, 0], device).require_grad();
        let x = a.clone().solve(b.clone());
        assert_eq!(x.dims(), [count, n, 0]);
        assert_eq!(values(&gradients(x, [&a, &b])[0]), vec![0.; count * n * n]);
    }
    Ok(())
}

fn a_large_batch_is_right_to_its_last_item(device: &Device) -> Result<()> {
    const COUNT: usize = 70_000;
    let entries: Vec<_> = (1..=COUNT).flat_map(|i| [0., i as f64, 2., 1.]).collect();
    let a = floats(&entries, [COUNT, 2, 2], F32, device);
    assert_eq!(values(&a.det()), (1..=COUNT).map(|i| -2. * i as f64).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn subnormal_pivots_work_on_flex() {
    subnormal_pivots_work(&Device::flex());
}

/// Shader languages may flush subnormals to zero, so wgpu has no such test.
#[cfg(feature = "burn-cuda")]
#[test]
#[ignore = "needs a GPU"]
fn subnormal_pivots_work_on_cuda() {
    subnormal_pivots_work(&Device::cuda(0));
}

fn subnormal_pivots_work(device: &Device) {
    let tiny = 2f64.powi(-140);
    let lu = matrix([[tiny, 2. * tiny], [4. * tiny, 2. * tiny]], device).lu();
    assert_eq!(values(&lu.packed()), [4. * tiny, 2. * tiny, 0.25, 1.5 * tiny]);
    assert_eq!(values(&lu.solve(matrix([[5. * tiny], [8. * tiny]], device))), [1., 2.]);
}
