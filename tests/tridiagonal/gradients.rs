//! First and second derivatives, against finite differences.

use anyhow::Result;
use batchlin::Method;
use batchlin::candle::Tridiagonal;
use candle_core::{DType, Device, Tensor, Var};

use crate::families::Family;
use crate::reference::{METHODS, Setup, assert_close, bits, dominant, uniform, values};

const STEP: f64 = 1e-5;
const KEEP_GRAPH: &str = "CANDLE_GRAD_DO_NOT_DETACH";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Solve,
    Matvec,
    Slogdet,
}

impl Op {
    fn apply(self, setup: Setup, operands: &[Tensor]) -> Result<Tensor> {
        let matrices = setup.matrices(operands);
        Ok(match self {
            Self::Solve => matrices.solve(&operands[3])?,
            Self::Matvec => matrices.matvec(&operands[3])?,
            Self::Slogdet => matrices.slogdet()?.1,
        })
    }

    /// A loss whose gradient in the result depends on the result.
    fn loss(self, setup: Setup, operands: &[Tensor]) -> Result<Tensor> {
        let result = self.apply(setup, operands)?;
        let weights = uniform(9, result.dims(), 0.0, result.device())?;
        Ok((&result * ((&result * 0.1)? + weights)?)?.sum_all()?)
    }

    fn operands(self) -> usize {
        if self == Self::Slogdet { 3 } else { 4 }
    }
}

fn variables(operands: &[Tensor]) -> Result<Vec<Tensor>> {
    operands.iter().map(|operand| Ok(Var::from_tensor(operand)?.into_inner())).collect()
}

fn gradients(loss: &Tensor, variables: &[Tensor]) -> Result<Vec<Tensor>> {
    let store = loss.backward()?;
    Ok(variables
        .iter()
        .map(|variable| store.get(variable).expect("every operand has a gradient").clone())
        .collect())
}

/// Checks the gradient of `function` in each operand, along a random direction.
fn check(
    function: &dyn Fn(&[Tensor]) -> Result<Tensor>,
    operands: &[Tensor],
    used: usize,
    what: impl std::fmt::Debug,
) -> Result<()> {
    let tracked = variables(operands)?;
    for (at, gradient) in gradients(&function(&tracked)?, &tracked[..used])?.iter().enumerate() {
        assert_eq!(gradient.dims(), operands[at].dims());
        let direction = uniform(20 + at as u64, gradient.dims(), 0.0, gradient.device())?;
        let moved = |step: f64| -> Result<f64> {
            let mut operands = operands.to_vec();
            operands[at] = (&operands[at] + (&direction * step)?)?;
            Ok(function(&variables(&operands)?)?.to_scalar()?)
        };
        let slope = (8.0 * (moved(STEP)? - moved(-STEP)?)
            - (moved(2.0 * STEP)? - moved(-2.0 * STEP)?))
            / (12.0 * STEP);
        assert_close(&values(&(gradient * &direction)?.sum_all()?)?, &[slope], 1e-6, (&what, at));
    }
    Ok(())
}

/// Every kind of system, small or in each regime, and every kind of broadcast.
fn situations(lengths: &[usize], device: &Device) -> Result<Vec<(Op, Setup, [Tensor; 4])>> {
    let mut all = Vec::new();
    for (periodic, complex) in [(false, false), (true, false), (false, true), (true, true)] {
        let ops = &[Op::Solve, Op::Matvec, Op::Slogdet][..if periodic || complex { 2 } else { 3 }];
        for setup in (Setup { periodic, complex, ..Setup::PLAIN }).both_layouts() {
            for &m in lengths {
                let families = [Family::RowDominant, Family::OneSwap, Family::Fibonacci];
                let operands =
                    setup.operands(&families.map(|family| family.system(m, setup, 1)), device)?;
                // The square of a long determinant's logarithm would drown the differences.
                all.extend(
                    ops.iter()
                        .filter(|&&op| op != Op::Slogdet || m < 100)
                        .map(|&op| (op, setup, operands.clone())),
                );
            }
        }
    }
    for (interleaved, dims) in [
        (false, [&[3, 5][..], &[3, 6], &[5], &[3, 6]]),
        (false, [&[1], &[1, 6], &[], &[20, 6]]),
        (false, [&[4, 1], &[4, 6], &[4, 6], &[1]]),
        (false, [&[1], &[2], &[2, 1], &[2]]),
        (true, [&[5], &[6], &[6], &[6, 20]]),
        (true, [&[6, 2, 1], &[6, 1, 3], &[5, 2, 3], &[6]]),
    ] {
        let setup = Setup { interleaved, ..Setup::PLAIN };
        all.extend(
            [Op::Solve, Op::Matvec, Op::Slogdet]
                .map(|op| (op, setup, dominant(dims, device).unwrap())),
        );
    }
    Ok(all)
}

fn first_derivatives_match_finite_differences(device: &Device) -> Result<()> {
    for (op, setup, operands) in situations(&[1, 2, 3, 9, 32, 75, 4400], device)? {
        check(
            &|operands| op.loss(setup, operands),
            &operands,
            op.operands(),
            (op, setup, operands[1].dims()),
        )?;
    }
    Ok(())
}

fn every_method_and_type_gives_the_same_gradients(device: &Device) -> Result<()> {
    let run = |setup: Setup, tracked: &[usize]| -> Result<Vec<Vec<f64>>> {
        let mut operands =
            dominant([&[24, 40]; 4], device)?.map(|operand| operand.to_dtype(setup.dtype).unwrap());
        for &at in tracked {
            operands[at] = Var::from_tensor(&operands[at])?.into_inner();
        }
        // A strided gradient, and one that differs from entry to entry.
        let loss = (Op::Solve.apply(setup, &operands)?.t()? * operands[3].detach().t()?)?;
        let tracked: Vec<_> = tracked.iter().map(|&at| operands[at].clone()).collect();
        gradients(&loss, &tracked)?.iter().map(values).collect()
    };
    let expected = run(Setup::PLAIN, &[0, 1, 2, 3])?;
    let types = [(DType::F32, 1e-6), (DType::F16, 2e-3), (DType::BF16, 2e-2)];
    let others = types.map(|(dtype, tolerance)| (Method::Auto, dtype, tolerance));
    for (method, dtype, tolerance) in
        METHODS.map(|method| (method, DType::F64, 1e-14)).into_iter().chain(others)
    {
        for tracked in [&[0, 1, 2, 3][..], &[2], &[3], &[0, 1]] {
            for (got, &at) in
                run(Setup { method, dtype, ..Setup::PLAIN }, tracked)?.iter().zip(tracked)
            {
                assert_close(got, &expected[at], tolerance, (method, dtype, at));
            }
        }
    }
    Ok(())
}

/// The loss of a batch whose systems 1 (singular) and 2 (NaN) are replaced at once, and its variables.
fn masked_loss(op: Op, setup: Setup, m: usize, device: &Device) -> Result<(Tensor, Vec<Tensor>)> {
    let mut systems: Vec<_> =
        (0..4).map(|seed| Family::RowDominant.system(m, setup, seed)).collect();
    systems[1][m / 2][..3].fill(0.0.into());
    systems[2][m / 2][1] = f64::NAN.into();
    let tracked = variables(&setup.operands(&systems, device)?)?;
    let result = op.apply(setup, &tracked)?;
    let mask = Tensor::new(&[1u8, 0, 0, 1], device)?;
    let mask = if op == Op::Slogdet || setup.interleaved { mask } else { mask.unsqueeze(1)? };
    let kept = mask.broadcast_as(result.shape())?.where_cond(&result, &result.zeros_like()?)?;
    Ok((kept.sqr()?.sum_all()?, tracked[..op.operands()].to_vec()))
}

fn assert_masked(setup: Setup, m: usize, gradients: &[Tensor], op: Op) -> Result<()> {
    for gradient in gradients {
        for (at, system) in setup.entries(gradient)?.chunks(m).enumerate() {
            let (finite, zero) =
                (system.iter().all(|z| z.is_finite()), system.iter().all(|z| z.re == 0.0));
            assert!(
                finite && zero == (at == 1 || at == 2),
                "{op:?}, system {at}, m {m}, {setup:?}"
            );
        }
    }
    Ok(())
}

fn a_failed_system_that_is_masked_gets_zero(device: &Device) -> Result<()> {
    for (setup, m) in
        Setup::PLAIN.both_layouts().into_iter().flat_map(|setup| [3, 70, 4400].map(|m| (setup, m)))
    {
        for (op, periodic) in
            [(Op::Solve, false), (Op::Solve, true), (Op::Matvec, false), (Op::Slogdet, false)]
        {
            let setup = Setup { periodic, ..setup };
            let (loss, tracked) = masked_loss(op, setup, m, device)?;
            assert_masked(setup, m, &gradients(&loss, &tracked)?, op)?;
        }
    }
    Ok(())
}

fn a_singular_system_that_is_not_masked_shows_in_its_gradient(device: &Device) -> Result<()> {
    let tracked =
        variables(&[Tensor::new(&[[1f64, 1.]], device)?, Tensor::new(&[[1f64, 1.]], device)?])?;
    let x = Tridiagonal::new(&tracked[0].detach(), &tracked[0], &tracked[0].detach())
        .solve(&tracked[1])?;
    for gradient in gradients(&x, &tracked)? {
        assert!(values(&gradient)?.iter().all(|value| !value.is_finite()));
    }
    Ok(())
}

fn threads_can_go_backward_over_one_graph(device: &Device) -> Result<()> {
    let tracked = variables(&dominant([&[6, 30]; 4], device)?)?;
    let x = Op::Solve.apply(Setup::PLAIN, &tracked)?;
    let run = |scale: f64| {
        gradients(&(&x * scale)?, &tracked)?.iter().map(bits).collect::<Result<Vec<_>>>()
    };
    std::thread::scope(|scope| {
        for scale in [1.0, 2.0, 3.0] {
            let expected = run(scale).unwrap();
            scope.spawn(move || (0..100).for_each(|_| assert!(run(scale).unwrap() == expected)));
        }
    });
    Ok(())
}

/// Candle reads its switch from the environment, so this test runs itself again with that set.
fn second_derivatives_match_finite_differences(device: &Device) -> Result<()> {
    if std::env::var_os(KEEP_GRAPH).is_none() {
        let place = if device.is_cpu() { "cpu" } else { "cuda" };
        let name = format!("gradients::{place}::second_derivatives_match_finite_differences");
        let mut child = std::process::Command::new(std::env::current_exe()?);
        let output =
            child.args([&name, "--exact", "--include-ignored"]).env(KEEP_GRAPH, "1").output()?;
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && report.contains("1 passed"), "{report}");
        return Ok(());
    }

    let penalty = |loss: &Tensor, tracked: &[Tensor]| -> Result<Tensor> {
        let terms = gradients(loss, tracked)?.into_iter().zip(30..).map(|(gradient, seed)| {
            Ok((&gradient * uniform(seed, gradient.dims(), 0.0, device)?)?.sum_all()?)
        });
        Ok(Tensor::stack(&terms.collect::<Result<Vec<_>>>()?, 0)?.sum_all()?)
    };
    for (op, setup, operands) in situations(&[1, 2, 11], device)? {
        let (used, what) = (op.operands(), (op, setup, operands[1].dims()));
        check(&|operands| op.loss(setup, operands), &operands, used, what)?;
        check(
            &|tracked| penalty(&op.loss(setup, tracked)?, &tracked[..used]),
            &operands,
            used,
            what,
        )?;
    }

    // At a minimum the incoming gradient is zero, and the curvature is not.
    let operands = dominant([&[2, 5]; 4], device)?;
    for op in [Op::Solve, Op::Matvec, Op::Slogdet] {
        let (used, target) = (op.operands(), op.apply(Setup::PLAIN, &operands)?);
        let misfit = |tracked: &[Tensor]| {
            Ok((op.apply(Setup::PLAIN, tracked)? - &target)?.sqr()?.sum_all()?)
        };
        check(
            &|tracked| misfit(tracked).and_then(|loss| penalty(&loss, &tracked[..used])),
            &operands,
            used,
            op,
        )?;

        let (loss, tracked) = masked_loss(op, Setup::PLAIN, 6, device)?;
        let squares =
            gradients(&loss, &tracked)?.iter().map(Tensor::sqr).collect::<Result<Vec<_>, _>>()?;
        assert_masked(Setup::PLAIN, 6, &gradients(&Tensor::stack(&squares, 0)?, &tracked)?, op)?;
    }

    let tracked = variables(&operands[..3])?;
    let second =
        penalty(&penalty(&Op::Slogdet.apply(Setup::PLAIN, &tracked)?, &tracked)?, &tracked)?;
    assert!(second.backward().unwrap_err().to_string().contains("the third"));
    Ok(())
}

on_every_device!(
    first_derivatives_match_finite_differences,
    every_method_and_type_gives_the_same_gradients,
    a_failed_system_that_is_masked_gets_zero,
    a_singular_system_that_is_not_masked_shows_in_its_gradient,
    threads_can_go_backward_over_one_graph,
    second_derivatives_match_finite_differences,
);
