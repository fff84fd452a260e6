//! Small tridiagonal systems with known results.

use anyhow::Result;
use batchlin::Method;
use batchlin::burn::Tridiagonal;
use burn::tensor::{Device, Tensor};
use candle_core::DType::F32;

use crate::arrays::{assert_close, floats, gradients, integers, matrix, values};
use crate::reference::{METHODS, STABLE};

on_every_device!(
    a_solve_has_its_value_and_gradients,
    only_thomas_breaks_down_on_a_zero_diagonal,
    scale_does_not_matter,
    periodic_and_complex_systems_have_their_values,
    empty_shapes_have_results_and_gradients,
);

fn line(values: &[f64], device: &Device) -> Tensor<1> {
    floats(values, [values.len()], F32, device)
}

fn a_solve_has_its_value_and_gradients(device: &Device) -> Result<()> {
    let plain = device.clone().autodiff();
    for (unused, device) in [(0.0, &plain), (f64::NAN, &plain.clone().gradient_checkpointing())] {
        let operands = [[unused, 1., 2.], [4., 5., 6.], [2., 3., unused], [8., 20., 22.]]
            .map(|values| line(&values, device).require_grad());
        let [lower, diag, upper, b] = operands.clone().map(|operand| operand * 2.0);
        let x = Tridiagonal::new(lower, diag, upper).solve(b);
        assert_close(&x, &[1., 2., 3.], 1e-6, "x");
        let expected = [[0., -1., -6.], [-5., -2., -9.], [-10., -3., 0.], [5., 1., 3.]];
        for (got, expected) in gradients(x * 21.0, operands.each_ref()).iter().zip(expected) {
            assert_close(got, &expected, 1e-6, unused);
        }
    }
    Ok(())
}

fn only_thomas_breaks_down_on_a_zero_diagonal(device: &Device) -> Result<()> {
    let [lower, diag, upper, b] = [&[1.][..], &[0., 0.], &[1.], &[3., 4.]].map(|x| line(x, device));
    let swap = Tridiagonal::new(lower, diag, upper);
    for method in METHODS {
        let (x, info) = swap.clone().method(method).solve_with_info(b.clone());
        let broken = method == Method::Thomas;
        assert_close(&x, &if broken { [f64::NAN; 2] } else { [4., 3.] }, 1e-6, method);
        assert_eq!(integers(&info)[0] != 0, broken, "{method:?}");
    }
    Ok(())
}

fn scale_does_not_matter(device: &Device) -> Result<()> {
    for scale in [1e25, 1e-25] {
        let [lower, diag, upper, b] = [[0., 1., 2.], [4., 5., 6.], [2., 3., 0.], [8., 20., 22.]]
            .map(|values| line(&values.map(|x| x * scale), device));
        let matrix = Tridiagonal::new(lower, diag, upper);
        for method in METHODS {
            let x = matrix.clone().method(method).solve(b.clone());
            assert_close(&x, &[1., 2., 3.], 1e-6, (scale, method));
        }
        assert_close(&matrix.slogdet().1, &[84f64.ln() + 3. * scale.ln()], 1e-6, scale);
    }
    Ok(())
}

fn periodic_and_complex_systems_have_their_values(device: &Device) -> Result<()> {
    let [lower, diag, upper, b] =
        [[1., 1., 1.], [4., 4., 4.], [1., 1., 2.], [9., 12., 16.]].map(|x| line(&x, device));
    let ring = Tridiagonal::new(lower, diag, upper).periodic();
    let one = matrix([[1., 0.]], device);
    let complex = Tridiagonal::new(one.clone(), matrix([[0., 1.]], device), one).complex();
    for method in STABLE {
        assert_close(&ring.clone().method(method).solve(b.clone()), &[1., 2., 3.], 1e-6, method);
        let b = matrix([[0., 2.], [0., 0.]], device);
        let (x, info) = complex.clone().method(method).solve_with_info(b);
        assert_close(&x, &[1., 0., 0., 1.], 1e-6, method);
        assert_eq!(info.dims(), [1, 1]);
    }
    Ok(())
}

fn empty_shapes_have_results_and_gradients(device: &Device) -> Result<()> {
    let device = &device.clone().autodiff();
    let twos = |dims: [usize; 2]| Tensor::<2>::full(dims, 2., device).require_grad();
    for [count, m] in [[0, 3], [2, 0], [2, 1]] {
        let (beside, diag, b) = (twos([1, m.max(1) - 1]), twos([count, m]), twos([1, m]));
        let matrix = Tridiagonal::new(beside.clone(), diag.clone(), beside.clone());
        let (x, info) = matrix.solve_with_info(b.clone());
        assert_eq!((values(&x), integers(&info)), (vec![1.; count * m], vec![0; count]));
        let [_, of_diag, of_b] = gradients(x, [&beside, &diag, &b]);
        assert_eq!(values(&of_diag), vec![-0.5; count * m]);
        assert_eq!(values(&of_b), vec![0.5 * count as f64; m]);
        let (sign, log) = matrix.slogdet();
        assert_eq!((sign.dims(), values(&sign)), ([count, 1], vec![1.; count]));
        assert_eq!(values(&gradients(log, [&diag])[0]), vec![0.5; count * m]);
    }
    Ok(())
}
