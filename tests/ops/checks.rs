//! What must hold for every case of every operation.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::frameworks::{Case, Outcome, Subject, gradients, variables};
use crate::kit::{each, generator, random, tensor, uniform, unit_roundoff, values};
use crate::support::with_second_derivatives;

const TWO: [[usize; 2]; 4] = [[1, 2]; 4];

/// Multiples of 1/64 between -1 and 1, which every dtype holds.
fn weights(len: usize) -> Vec<f64> {
    random(&mut generator(1), 1, len).data.iter().map(|x| (x * 64.0).round() / 64.0).collect()
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

fn in_dtype(operands: &[Tensor], dtype: DType) -> Result<Vec<Tensor>> {
    operands.iter().map(|operand| Ok(operand.to_dtype(dtype)?)).collect()
}

fn with_sizes<C: Case>(cases: fn() -> Vec<C>, most: usize) -> Vec<(C, usize)> {
    cases()
        .into_iter()
        .flat_map(|case| case.sizes().into_iter().take(most).map(move |n| (case, n)))
        .collect()
}

/// Compares each gradient of a loss with its central differences, along a random direction.
fn match_differences(
    case: impl Case,
    operands: &[Tensor],
    gradients: &[Vec<f64>],
    loss: impl Fn(&[Tensor]) -> Result<f64>,
) -> Result<()> {
    const STEP: f64 = 1e-6;
    for (at, gradient) in gradients.iter().enumerate().filter(|(_, gradient)| !gradient.is_empty())
    {
        let direction = uniform(&mut generator(7), operands[at].dims(), DType::F64, &Device::Cpu)?;
        let moved = |step: f64| {
            let mut operands = operands.to_vec();
            operands[at] = (&operands[at] + (&direction * step)?)?;
            loss(&operands)
        };
        let expected = (moved(STEP)? - moved(-STEP)?) / (2.0 * STEP);
        let terms: Vec<_> = gradient.iter().zip(values(&direction)?).map(|(x, y)| x * y).collect();
        let (got, size) =
            (terms.iter().sum::<f64>(), dot(&terms, &terms).sqrt().max(case.terms() / 10.0));
        ensure!(
            (got - expected).abs() <= 1e-6 * size,
            "operand {at}: got {got}, expected {expected}"
        );
    }
    Ok(())
}

/// The outcome in F64 on the CPU, whose gradients have been compared with differences.
fn reference(case: impl Case, operands: &[Tensor]) -> Result<Outcome> {
    let outcome = Device::Cpu.run(case, operands, &weights)?;
    let weights = weights(outcome.result.len());
    match_differences(case, operands, &outcome.gradients, |moved| {
        Ok(dot(&values(&case.candle(moved)?)?, &weights))
    })?;
    Ok(outcome)
}

fn agrees(
    case: impl Case,
    n: usize,
    operands: &[Tensor],
    dtype: DType,
    subject: &impl Subject,
) -> Result<()> {
    let operands = in_dtype(operands, dtype)?;
    let (got, expected) = (
        subject.run(case, &operands, &weights)?,
        reference(case, &in_dtype(&operands, DType::F64)?)?,
    );
    // The half types round only once.
    let tolerance =
        unit_roundoff(dtype) * if dtype.size_in_bytes() == 2 { 8.0 } else { case.roundings(n) };
    let entries = expected.result.len() as f64;
    let all = |outcome: Outcome| [vec![outcome.result], outcome.gradients].concat();
    for (at, (got, expected)) in all(got).iter().zip(all(expected)).enumerate() {
        // A shared operand's gradient is a sum of this many terms, whose errors add at random.
        let terms = case.terms() * (entries / expected.len() as f64).max(1.0).sqrt();
        let bound = tolerance * expected.iter().fold(terms, |largest, x| largest.max(x.abs()));
        ensure!(got.len() == expected.len() && expected.iter().all(|x| x.is_finite()));
        let wrong = got
            .iter()
            .zip(&expected)
            .find(|(got, expected)| got.is_nan() || (*got - *expected).abs() > bound);
        ensure!(wrong.is_none(), "{dtype:?}, output {at}: {wrong:?}, ± {bound}");
    }
    Ok(())
}

pub fn gradients_match_finite_differences<C: Case>(
    cases: fn() -> Vec<C>,
    subject: &impl Subject,
) -> Result<()> {
    let (dtypes, is_thorough) = (subject.dtypes(), subject.is_thorough());
    each(with_sizes(cases, subject.breadth()), |(case, n)| {
        let operands = case.operands(&mut generator(n), n, &TWO)?;
        let wanted = |dtype: &&DType| match dtype.size_in_bytes() {
            2 => n == case.sizes()[0],
            _ => is_thorough || **dtype == DType::F32 || n == case.sizes()[0],
        };
        dtypes
            .iter()
            .filter(wanted)
            .try_for_each(|&dtype| agrees(case, n, &operands, dtype, subject))
    })
}

/// Seeded batch dims, of which each operand shares some.
pub fn drawn_shapes_agree_with_double_precision<C: Case>(
    cases: fn() -> Vec<C>,
    subject: &impl Subject,
) -> Result<()> {
    let (cases, is_thorough) = (cases(), subject.is_thorough());
    each(0..cases.len() * if is_thorough { 4 } else { 1 }, |seed| {
        let (rng, case) = (&mut generator(seed), cases[seed % cases.len()]);
        let batch = *[[1, 1], [2, 3], [3, 1], [1, 19], [2, 40]].choose(rng).unwrap();
        let batches = [(); 4].map(|()| batch.map(|len| if rng.random_bool(0.3) { 1 } else { len }));
        let n = *case.sizes()[..if is_thorough { 2 } else { 1 }].choose(rng).unwrap();
        agrees(case, n, &case.operands(rng, n, &batches)?, DType::F32, subject)
    })
}

/// A regular, a singular, a non-finite and a regular item.
fn with_bad_items(case: impl Case, n: usize) -> Result<Vec<Tensor>> {
    let mut operands = case.operands(&mut generator(n), n, &[[1, 4]; 4])?;
    case.make_singular(&mut operands)?;
    let nan = Tensor::new(&[0., 0., f64::NAN, 0.], &Device::Cpu)?.reshape((1, 4, 1, 1))?;
    operands[0] = operands[0].broadcast_add(&nan)?;
    Ok(operands)
}

fn is_good(at: usize, len: usize) -> bool {
    matches!(4 * at / len, 0 | 3)
}

fn ensure_masked(gradients: &[Vec<f64>]) -> Result<()> {
    for gradient in gradients {
        let is_right = |(at, x): (usize, &f64)| {
            if is_good(at, gradient.len()) { x.is_finite() } else { *x == 0.0 }
        };
        ensure!(gradient.iter().enumerate().all(is_right), "{gradient:?}");
    }
    ensure!(gradients.iter().flatten().any(|&x| x != 0.0), "the regular items are masked");
    Ok(())
}

pub fn masked_bad_items_get_zero<C: Case>(
    cases: fn() -> Vec<C>,
    subject: &impl Subject,
) -> Result<()> {
    let most = if subject.is_thorough() { usize::MAX } else { 1 };
    each(with_sizes(cases, most).into_iter().filter(|&(_, n)| n > 2), |(case, n)| {
        let masked = |len| (0..len).map(|at| f64::from(is_good(at, len))).collect();
        ensure_masked(
            &subject
                .run(case, &in_dtype(&with_bad_items(case, n)?, DType::F32)?, &masked)?
                .gradients,
        )
    })
}

fn twice_differentiable<C: Case>(cases: fn() -> Vec<C>, most: usize) -> Vec<(C, usize)> {
    with_sizes(cases, most).into_iter().filter(|(case, _)| case.has_second_derivatives()).collect()
}

fn weighted_sum(x: &Tensor) -> Result<Tensor> {
    Ok((x * tensor(weights(x.elem_count()), x.shape(), x.dtype(), x.device())?)?.sum_all()?)
}

pub fn second_derivatives_match_finite_differences<C: Case>(
    cases: fn() -> Vec<C>,
    device: &Device,
) -> Result<()> {
    with_second_derivatives(|| {
        gradients_of_penalties(cases, device, |result, _| weighted_sum(&result.sin()?))?;
        // At the minimum of a squared error, all of the Hessian comes through the incoming gradient.
        gradients_of_penalties(cases, device, |result, best| {
            Ok((result - best)?.sqr()?.sum_all()?)
        })
    })
}

/// Checks a scalar made of the gradients of a `loss`, which takes the result and that at the start.
fn gradients_of_penalties<C: Case>(
    cases: fn() -> Vec<C>,
    device: &Device,
    loss: fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<()> {
    let batches = [TWO, [[1, 1], [1, 2], [1, 1], [1, 2]], [[1, 2], [1, 1], [1, 2], [1, 1]]];
    each(twice_differentiable(cases, 2), |(case, n)| {
        batches.iter().try_for_each(|batches| {
            let operands = case.operands(&mut generator(n), n, batches)?;
            let start = variables(&operands, device)?;
            let best = case.candle(&start)?.detach();
            let penalty = |variables: &[Tensor]| {
                let slopes = gradients(&loss(&case.candle(variables)?, &best)?, variables)?;
                Ok::<_, anyhow::Error>(
                    Tensor::stack(
                        &slopes.iter().map(weighted_sum).collect::<Result<Vec<_>>>()?,
                        0,
                    )?
                    .sum_all()?,
                )
            };
            let got = gradients(&penalty(&start)?, &start)?
                .iter()
                .map(values)
                .collect::<Result<Vec<_>>>()?;
            match_differences(case, &operands, &got, |moved| {
                Ok(penalty(&variables(moved, device)?)?.to_scalar()?)
            })?;
            // The composed rules give the first derivative too.
            agrees(case, n, &operands, DType::F64, device)
        })
    })
}

pub fn masked_bad_items_get_zero_second_derivatives<C: Case>(
    cases: fn() -> Vec<C>,
    device: &Device,
) -> Result<()> {
    with_second_derivatives(|| {
        each(twice_differentiable(cases, 1), |(case, n)| {
            let variables = variables(&with_bad_items(case, n)?, device)?;
            let result = case.candle(&variables)?.reshape((4, ()))?;
            let wanted =
                Tensor::new(&[[1u8], [0], [0], [1]], device)?.broadcast_as(result.shape())?;
            // The plain squares of an orthonormal result have a constant sum.
            let loss = (wanted.where_cond(&result, &result.zeros_like()?)? + 0.5)?.sqr()?;
            let slopes = gradients(&loss, &variables)?;
            ensure_masked(
                &gradients(&slopes[0].sqr()?, &variables)?
                    .iter()
                    .map(values)
                    .collect::<Result<Vec<_>>>()?,
            )
        })
    })
}
