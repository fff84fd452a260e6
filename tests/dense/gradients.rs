//! First and second derivatives against finite differences, and the masking of singular items.

use anyhow::Result;
use batchlin::candle::{LinalgExt, Lu};
use batchlin::{Pivoting, Triangle};
use candle_core::{D, DType, Device, Tensor};

use crate::kit::*;
use crate::reference::Matrix;
use crate::support::with_second_derivatives;

on_every_device!(
    gradients_match_finite_differences,
    rectangular_gradients_match_finite_differences,
    single_precision_gradients_match_double,
    second_derivatives_match_finite_differences,
    a_zero_gradient_still_has_a_second_derivative,
    masked_singular_items_give_zero_gradients,
    masked_singular_items_give_zero_second_derivatives,
);

type Function = fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>;

/// A matrix with a strong diagonal.
fn dominant(a: &Tensor) -> candle_core::Result<Tensor> {
    a.affine(0.3, 0.0)?.broadcast_add(&Tensor::eye(a.dim(D::Minus1)?, a.dtype(), a.device())?)
}

/// `a` as trainable factors, with the pivots of its own factorization.
fn as_factors(a: &Tensor) -> candle_core::Result<Lu> {
    Lu::from_parts(&dominant(a)?, a.detach().lu()?.pivots())
}

/// Functions of `(2, n, n)` matrices and `(2, n, 2)` right sides.
const FUNCTIONS: [(&str, Function); 18] = [
    ("lu", |a, _| Ok(a.lu()?.packed().clone())),
    ("solve", |a, b| a.solve(b)),
    ("inv", |a, _| a.inv()),
    ("det", |a, _| a.det()),
    ("slogdet", |a, _| Ok(a.slogdet()?.1)),
    ("solve_vec", |a, b| a.lu()?.solve_vec(&b.sum(2)?)),
    ("solve_transposed", |a, b| a.lu()?.solve_transposed(b)),
    ("lower", |a, b| dominant(a)?.solve_triangular(b, Triangle::Lower)),
    ("unit upper", |a, b| a.affine(0.3, 0.0)?.solve_triangular(b, Triangle::UnitUpper)),
    ("unpivoted", |a, _| Ok(dominant(a)?.lu_with(Pivoting::None)?.packed().clone())),
    ("unpack", |a, _| a.lu()?.unpack().and_then(|(_, l, u)| l.sqr()? + u)),
    ("shared matrix", |a, b| a.get(0)?.solve(b)),
    ("shared right side", |a, b| a.t()?.solve(&b.get(1)?)),
    ("shared triangle", |a, b| dominant(&a.get(0)?)?.solve_triangular(b, Triangle::Upper)),
    ("factors' solve", |a, b| as_factors(a)?.solve(b)),
    ("factors' inv", |a, _| as_factors(a)?.inv()),
    ("factors' det", |a, _| as_factors(a)?.det()),
    ("factors' slogdet", |a, _| Ok(a.detach().lu()?.with_packed(&dominant(a)?)?.slogdet()?.1)),
];

fn inputs(rows: usize, cols: usize, dtype: DType, device: &Device) -> Result<[Tensor; 2]> {
    let rng = &mut generator(rows);
    let a = steady_batch(rng, &[2, rows, cols], DType::F32, device)?.to_dtype(dtype)?;
    Ok([a, uniform(rng, &[2, rows, 2], dtype, device)?])
}

fn weighted_sum(x: &Tensor, seed: usize) -> Result<Tensor> {
    Ok((x * uniform(&mut generator(seed), x.dims(), x.dtype(), x.device())?)?.sum_all()?)
}

/// The gradients of a scalar for both inputs; zeros where it does not depend on one.
fn both_gradients(loss: &Tensor, inputs: &[Tensor; 2]) -> Result<[Tensor; 2]> {
    let grads = loss.backward()?;
    let of = |input: &Tensor| {
        grads.get(input).map_or_else(|| input.zeros_like(), |grad| Ok(grad.clone()))
    };
    Ok([of(&inputs[0])?, of(&inputs[1])?])
}

fn variables(inputs: &[Tensor; 2]) -> Result<[Tensor; 2]> {
    Ok([variable(&inputs[0])?, variable(&inputs[1])?])
}

/// Compares a scalar's gradient with central differences, along a random direction in each input.
fn check(inputs: &[Tensor; 2], loss: impl Fn(&[Tensor; 2]) -> Result<Tensor>) -> Result<()> {
    const STEP: f64 = 1e-6;
    let tracked = variables(inputs)?;
    for (which, grad) in both_gradients(&loss(&tracked)?, &tracked)?.iter().enumerate() {
        let direction = uniform(&mut generator(7), grad.dims(), DType::F64, grad.device())?;
        let at = |step: f64| -> Result<f64> {
            let mut moved = inputs.clone();
            moved[which] = (&moved[which] + (&direction * step)?)?;
            Ok(loss(&variables(&moved)?)?.to_scalar()?)
        };
        let (expected, terms) = ((at(STEP)? - at(-STEP)?) / (2.0 * STEP), (grad * &direction)?);
        let (got, size) =
            (values(&terms.sum_all()?)?[0], values(&terms.sqr()?.sum_all()?)?[0].sqrt());
        anyhow::ensure!(
            (got - expected).abs() <= 1e-6 * size,
            "input {which}: got {got}, expected {expected}"
        );
    }
    Ok(())
}

fn each_function(
    sizes: &[usize],
    test: impl Fn(usize, Function) -> Result<()> + Sync,
) -> Result<()> {
    let cases = sizes.iter().flat_map(|&n| FUNCTIONS.map(|(name, function)| (n, name, function)));
    each(cases, |(n, _, function)| test(n, function))
}

fn gradients_match_finite_differences(device: &Device) -> Result<()> {
    each_function(&[1, 3, 8, 13, 30, 67, 131], |n, function| {
        check(&inputs(n, n, DType::F64, device)?, |[a, b]| weighted_sum(&function(a, b)?, 1))
    })
}

fn rectangular_gradients_match_finite_differences(device: &Device) -> Result<()> {
    each([(3, 1), (1, 3), (5, 3), (3, 5), (32, 30), (29, 30), (270, 9)], |(rows, cols)| {
        check(&inputs(rows, cols, DType::F64, device)?, |[a, _]| weighted_sum(a.lu()?.packed(), 1))
    })
}

fn single_precision_gradients_match_double(device: &Device) -> Result<()> {
    each(
        [4, 8, 16, 30, 64].into_iter().flat_map(|n| (0..5).map(move |index| (n, index))),
        |(n, index)| {
            // Through its logarithm, a determinant's own error, which grows with n, leaves its gradient.
            let log_det: Function = |a, _| a.det()?.abs()?.log();
            let function = if FUNCTIONS[index].0 == "det" { log_det } else { FUNCTIONS[index].1 };
            let gradients = |dtype, device: &Device| {
                let tracked = variables(&inputs(n, n, dtype, device)?)?;
                both_gradients(&weighted_sum(&function(&tracked[0], &tracked[1])?, 1)?, &tracked)
            };
            for (single, double) in
                gradients(DType::F32, device)?.iter().zip(gradients(DType::F64, &Device::Cpu)?)
            {
                assert_close(single, &values(&double)?, 30.0 * unit_roundoff(DType::F32));
            }
            Ok(())
        },
    )
}

/// A scalar made of the gradients of a loss whose own gradient depends on the inputs.
fn penalty(function: Function, inputs: &[Tensor; 2]) -> Result<Tensor> {
    let [a, b] =
        both_gradients(&weighted_sum(&function(&inputs[0], &inputs[1])?.sin()?, 1)?, inputs)?;
    Ok((weighted_sum(&a, 2)? + weighted_sum(&b, 3)?)?)
}

fn second_derivatives_match_finite_differences(device: &Device) -> Result<()> {
    with_second_derivatives(|| {
        each_function(&[3, 13], |n, function| {
            let inputs = inputs(n, n, DType::F64, device)?;
            check(&inputs, |[a, b]| weighted_sum(&function(a, b)?, 1))?;
            check(&inputs, |inputs| penalty(function, inputs))
        })?;
        each([(5, 3), (3, 5)], |(rows, cols)| {
            check(&inputs(rows, cols, DType::F64, device)?, |inputs| {
                penalty(FUNCTIONS[0].1, inputs)
            })
        })
    })
}

fn a_zero_gradient_still_has_a_second_derivative(device: &Device) -> Result<()> {
    with_second_derivatives(|| {
        each_function(&[3], |n, function| {
            // At the minimum of a squared error, all of the Hessian comes through the incoming gradient.
            let start = inputs(n, n, DType::F64, device)?;
            let best = function(&start[0], &start[1])?;
            check(&start, |inputs| {
                let [a, _] = both_gradients(
                    &(function(&inputs[0], &inputs[1])? - &best)?.sqr()?.sum_all()?,
                    inputs,
                )?;
                weighted_sum(&a, 2)
            })
        })
    })
}

/// A regular, a singular, a non-finite and a regular item, and the sum of the regular ones' results.
fn masked_loss(n: usize, function: Function, device: &Device) -> Result<([Tensor; 2], Tensor)> {
    let regular = Matrix::identity(n).map(|i, j, x| x + 0.1 / (1 + i + 2 * j) as f64);
    let singular = regular.map(|_, j, x| if j == 1 { 0.0 } else { x });
    let broken = regular.map(|i, j, x| if (i, j) == (1, 1) { f64::NAN } else { x });
    let a = stack(&[regular.clone(), singular, broken, regular], DType::F64, device)?;
    let inputs = variables(&[a, Tensor::ones((4, n, 2), DType::F64, device)?])?;
    let output = function(&inputs[0], &inputs[1])?.reshape((4, ()))?;
    let wanted = Tensor::new(&[[1u8], [0], [0], [1]], device)?.broadcast_as(output.shape())?;
    Ok((inputs, wanted.where_cond(&output, &output.zeros_like()?)?.sqr()?.sum_all()?))
}

const MASKED: [Function; 4] = [
    |a, b| a.solve_triangular(b, Triangle::Lower),
    |a, _| Ok(a.narrow(2, 0, 2)?.lu()?.packed().clone()),
    |a, b| Lu::from_parts(a, a.detach().lu()?.pivots())?.solve(b),
    |a, _| Ok(Lu::from_parts(a, a.detach().lu()?.pivots())?.slogdet()?.1),
];

fn each_masked(
    sizes: &[usize],
    test: impl Fn(usize, Function) -> Result<[Tensor; 2]> + Sync,
) -> Result<()> {
    let functions: Vec<_> =
        FUNCTIONS[..7].iter().map(|pair| pair.1).chain(MASKED).enumerate().collect();
    each(
        sizes.iter().flat_map(|&n| functions.iter().map(move |&function| (n, function))),
        |(n, (_, function))| {
            let grads = test(n, function)?;
            for grad in &grads {
                anyhow::ensure!(values(grad)?.iter().all(|x| x.is_finite()), "{grad}");
                anyhow::ensure!(
                    values(&grad.narrow(0, 1, 2)?)?.iter().all(|&x| x == 0.0),
                    "{grad}"
                );
            }
            anyhow::ensure!(
                values(&grads[0].get(3)?)?.iter().any(|&x| x != 0.0),
                "a regular item is masked"
            );
            Ok(())
        },
    )
}

fn masked_singular_items_give_zero_gradients(device: &Device) -> Result<()> {
    each_masked(&[3, 13, 30, 131], |n, function| {
        masked_loss(n, function, device).and_then(|(inputs, loss)| both_gradients(&loss, &inputs))
    })
}

fn masked_singular_items_give_zero_second_derivatives(device: &Device) -> Result<()> {
    with_second_derivatives(|| {
        each_masked(&[3], |n, function| {
            let (inputs, loss) = masked_loss(n, function, device)?;
            both_gradients(&both_gradients(&loss, &inputs)?[0].sqr()?.sum_all()?, &inputs)
        })
    })
}
