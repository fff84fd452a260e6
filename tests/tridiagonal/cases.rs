//! Small inputs with known results, of kinds that other libraries have got wrong.

use anyhow::Result;
use batchlin::Method;
use batchlin::candle::Tridiagonal;
use batchlin::candle::ops::GtsvInterleavedOp;
use candle_core::{DType, Device, Tensor, Var};

use crate::families::Family;
use crate::reference::{METHODS, STABLE, Setup, assert_close, bits, dominant, values};

fn vectors(operands: [&[f64]; 4], device: &Device) -> Result<Vec<Tensor>> {
    operands.iter().map(|&operand| Ok(Tensor::new(operand, device)?)).collect()
}

fn matrix(operands: &[Tensor]) -> Tridiagonal {
    Tridiagonal::new(&operands[0], &operands[1], &operands[2])
}

fn unused_corners_may_hold_anything(device: &Device) -> Result<()> {
    let expected = [[0., -1., -6.], [-5., -2., -9.], [-10., -3., 0.], [5., 1., 3.]];
    for (unused, method) in
        [7.0, f64::NAN].into_iter().flat_map(|unused| METHODS.map(|method| (unused, method)))
    {
        let operands = vectors(
            [&[unused, 1., 2.], &[4., 5., 6.], &[2., 3., unused], &[8., 20., 22.]],
            device,
        )?;
        let operands: Vec<_> = operands
            .iter()
            .map(|operand| Ok(Var::from_tensor(operand)?.into_inner()))
            .collect::<Result<_>>()?;
        let [lower, diag, upper, b] = [0, 1, 2, 3].map(|at| operands[at].unsqueeze(1));
        let by_op = GtsvInterleavedOp::new(method).apply(&lower?, &diag?, &upper?, &b?)?;
        for x in [matrix(&operands).method(method).solve(&operands[3])?, by_op] {
            assert_close(&values(&x)?, &[1., 2., 3.], 1e-14, method);
            assert_close(
                &values(&matrix(&operands).matvec(&x.flatten_all()?)?)?,
                &[8., 20., 22.],
                1e-14,
                method,
            );
            let gradients = x.sum_all()?.backward()?;
            for (operand, expected) in operands.iter().zip(expected) {
                assert_close(
                    &values(&(gradients.get(operand).unwrap() * 21.0)?)?,
                    &expected,
                    1e-14,
                    method,
                );
            }
        }
    }
    Ok(())
}

fn only_thomas_breaks_down_on_a_zero_diagonal(device: &Device) -> Result<()> {
    let operands = vectors([&[9., 1.], &[0., 0.], &[1., 9.], &[3., 4.]], device)?;
    for method in STABLE {
        let (x, info) = matrix(&operands).method(method).solve_with_info(&operands[3])?;
        assert_eq!((values(&x)?, info.to_scalar::<u32>()?), (vec![4., 3.], 0));
    }
    let setup = Setup { method: Method::Thomas, ..Setup::PLAIN };
    for m in [2, 3, 50, 9000] {
        let mut system = Family::RowDominant.system(m, setup, 1);
        system[0][1] = 0.0.into();
        let (x, info) = setup.solve(&[system], device)?;
        assert!(info[0] != 0 && x.iter().all(|x| !x.is_finite()), "m {m}");
    }
    Ok(())
}

fn scaling_a_system_keeps_its_solution(device: &Device) -> Result<()> {
    let scales = [
        (DType::F32, [1e25, 1e-25, 1e37, 2f64.powi(-130)], 1e-5),
        (DType::F64, [1e200, 1e-200, 5e306, 1e-308 / 4.0], 1e-13),
    ];
    for (dtype, scales, tolerance) in scales {
        for (scale, method) in
            scales.into_iter().flat_map(|scale| METHODS.map(|method| (scale, method)))
        {
            let operands = vectors(
                [&[0., 1., 2.], &[4., 5., 6.], &[2., 3., 0.], &[8., 20., 22.]],
                &Device::Cpu,
            )?;
            let scaled =
                |operand: &Tensor| Ok((operand * scale)?.to_dtype(dtype)?.to_device(device)?);
            let operands: Vec<_> = operands.iter().map(scaled).collect::<Result<_>>()?;
            let x = matrix(&operands).method(method).solve(&operands[3])?;
            assert_close(&values(&x)?, &[1., 2., 3.], tolerance, (dtype, scale, method));
        }
    }
    Ok(())
}

fn periodic_corners_wrap_around_and_add(device: &Device) -> Result<()> {
    let cases: [([&[f64]; 4], &[f64]); 3] = [
        ([&[1., 1., 1.], &[4., 4., 4.], &[1., 1., 2.], &[9., 12., 16.]], &[1., 2., 3.]),
        ([&[1., 2.], &[9., 8.], &[3., 4.], &[17., 22.]], &[1., 2.]),
        ([&[1.], &[2.], &[4.], &[21.]], &[3.]),
    ];
    for ((operands, expected), method) in
        cases.into_iter().flat_map(|case| METHODS.map(|method| (case, method)))
    {
        let operands = vectors(operands, device)?;
        let ring = matrix(&operands).periodic().method(method);
        assert_close(&values(&ring.solve(&operands[3])?)?, expected, 1e-14, method);
        assert_eq!(values(&ring.matvec(&Tensor::new(expected, device)?)?)?, values(&operands[3])?);
    }
    Ok(())
}

fn a_cyclic_shift_is_regular_though_all_its_blocks_are_singular(device: &Device) -> Result<()> {
    for (m, method) in [3, 30, 9000].into_iter().flat_map(|m| STABLE.map(|method| (m, method))) {
        let b: Vec<f64> = (0..m).map(f64::from).collect();
        let operands = vectors([&[0.], &[0.], &[1.], &b], device)?;
        let x = matrix(&operands).periodic().method(method).solve(&operands[3])?;
        assert_close(&values(&x)?, &values(&operands[3].roll(1, 0)?)?, 1e-14, (m, method));
    }
    Ok(())
}

fn complex_entries_are_pairs(device: &Device) -> Result<()> {
    let operands = vectors(
        [&[9., 9., 1., 0.], &[0., 1., 0., 1.], &[1., 0., 9., 9.], &[0., 2., 0., 0.]],
        device,
    )?;
    let operands: Vec<_> =
        operands.iter().map(|operand| operand.reshape((2, 2))).collect::<Result<_, _>>()?;
    for method in METHODS {
        let x = matrix(&operands).complex().method(method).solve(&operands[3])?;
        assert_close(&values(&x)?, &[1., 0., 0., 1.], 1e-15, method);
    }
    Ok(())
}

fn half_types_round_the_f32_result_once(device: &Device) -> Result<()> {
    for (dtype, dims) in [DType::F16, DType::BF16]
        .into_iter()
        .flat_map(|dtype| [[40, 16], [9, 21], [1, 5000]].map(|dims| (dtype, dims)))
    {
        let run = |wide: DType, along: usize| -> Result<Vec<Vec<u64>>> {
            let stored = |operand: &Tensor| {
                Ok(Var::from_tensor(&operand.to_dtype(dtype)?.to_dtype(wide)?.to_device(device)?)?
                    .into_inner())
            };
            let operands: Vec<_> =
                dominant([&dims; 4], &Device::Cpu)?.iter().map(stored).collect::<Result<_>>()?;
            let matrices = matrix(&operands).along(along);
            let (x, (sign, log)) = (matrices.solve(&operands[3])?, matrices.slogdet()?);
            let (of_x, of_log) = (x.backward()?, log.backward()?);
            let gradients = [of_x.get(&operands[3]), of_log.get(&operands[0])]
                .map(|gradient| gradient.unwrap().clone());
            let results =
                [x, matrices.matvec(&operands[3])?, sign, log].into_iter().chain(gradients);
            results
                .map(|result| {
                    assert_eq!(result.dtype(), wide);
                    let rounded = values(&result.to_device(&Device::Cpu)?.to_dtype(dtype)?)?;
                    Ok(rounded.into_iter().map(|value| (value + 0.0).to_bits()).collect())
                })
                .collect()
        };
        for along in 0..2 {
            assert!(
                run(dtype, along)? == run(DType::F32, along)?,
                "{dtype:?} {dims:?} along {along}"
            );
        }
    }
    Ok(())
}

fn inputs_stay_as_they_are(device: &Device) -> Result<()> {
    let operands = dominant([&[20, 33]; 4], device)?;
    let snapshot = || operands.iter().map(bits).collect::<Result<Vec<_>>>();
    let before = snapshot()?;
    for method in METHODS {
        matrix(&operands).method(method).solve(&operands[3])?;
    }
    assert_eq!(snapshot()?, before);
    Ok(())
}

on_every_device!(
    unused_corners_may_hold_anything,
    only_thomas_breaks_down_on_a_zero_diagonal,
    scaling_a_system_keeps_its_solution,
    periodic_corners_wrap_around_and_add,
    a_cyclic_shift_is_regular_though_all_its_blocks_are_singular,
    complex_entries_are_pairs,
    half_types_round_the_f32_result_once,
    inputs_stay_as_they_are,
);
