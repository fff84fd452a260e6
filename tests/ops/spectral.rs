//! Functions of symmetric matrices, polar factors and nearest rotations.

use anyhow::{Context, Result, ensure};
use batchlin::Function::{self, Exp, InvSqrt, Log, Pow, Sqrt};
use candle_core::{DType, Tensor};
use rand::rngs::StdRng;

#[cfg(feature = "burn")]
use crate::frameworks::Burn;
use crate::frameworks::{Case, Subject};
use crate::kit::{each, generator, random, unit_roundoff};
use crate::reference::Matrix;
use crate::spectra::Form::{self, Square, Tall, Wide};
use crate::spectra::*;

check_everywhere!(
    cases,
    small_matrices_have_their_known_gradients,
    functions_and_their_gradients_hold_at_ties_and_near_them,
    an_item_outside_the_domain_is_nan,
    every_family_has_a_nearest_orthonormal_matrix,
    polar_gradients_hold_at_ties,
);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Task {
    Of(Function),
    Polar(Form),
    Rotation,
}

use Task::*;

fn cases() -> Vec<Task> {
    vec![
        Of(Sqrt),
        Of(Log),
        Of(Exp),
        Of(Pow(-1.7)),
        Polar(Square),
        Polar(Tall),
        Polar(Wide),
        Rotation,
    ]
}

impl Task {
    fn form(self) -> Form {
        if let Polar(form) = self { form } else { Square }
    }
}

impl Case for Task {
    fn operands(
        self,
        rng: &mut StdRng,
        n: usize,
        [own, ..]: &[[usize; 2]; 4],
    ) -> Result<Vec<Tensor>> {
        let a = spaced(rng, *own, self.form().dims(n), matches!(self, Of(_)))?;
        // Every other item is a reflection.
        let turn =
            |at: usize| if self == Rotation && at.is_multiple_of(2 * n) { -1.0 } else { 1.0 };
        let signs = Tensor::from_iter((0..a.elem_count() / a.dim(3)?).map(turn), a.device())?;
        Ok(vec![a.broadcast_mul(&signs.reshape((own[0], own[1], (), 1))?)?])
    }

    fn sizes(self) -> Vec<usize> {
        if matches!(self, Of(Exp | Pow(_))) { vec![3, 18] } else { self.form().sizes() }
    }

    fn make_singular(self, operands: &mut [Tensor]) -> Result<()> {
        zero_second(operands)
    }

    /// A reflection's nearest rotation turns on the gap between its last two values.
    fn roundings(self, n: usize) -> f64 {
        30.0 * if self == Rotation { 2.0 * n as f64 } else { (n as f64).sqrt() }
    }

    fn terms(self) -> f64 {
        1.0
    }

    fn candle(self, operands: &[Tensor]) -> candle_core::Result<Tensor> {
        use batchlin::candle::LinalgExt;
        match self {
            Of(function) => operands[0].matrix_function(function),
            Polar(_) => operands[0].polar(),
            Rotation => operands[0].nearest_rotation(),
        }
    }

    #[cfg(feature = "burn")]
    fn burn(self, operands: Vec<Burn>) -> Burn {
        use batchlin::burn::LinalgExt;
        match (self, operands[0].clone()) {
            (Of(function), a) => a.matrix_function(function),
            (Polar(_), a) => a.polar(),
            (Rotation, a) => a.nearest_rotation(),
        }
    }
}

/// The result, and the gradient of its sum with these weights.
fn both(
    subject: &impl Subject,
    task: Task,
    a: &Matrix,
    weights: &Matrix,
    dtype: DType,
) -> Result<[Vec<f64>; 2]> {
    let outcome =
        subject.run(task, &[batch(std::slice::from_ref(a), dtype)?], &|_| weights.data.clone())?;
    Ok([outcome.result, outcome.gradients.concat()])
}

fn summed(subject: &impl Subject, task: Task, values: &[f64]) -> Result<[Vec<f64>; 2]> {
    let a = diagonal(values);
    both(subject, task, &a, &a.map(|_, _, _| 1.0), DType::F32)
}

fn small_matrices_have_their_known_gradients(subject: &impl Subject) -> Result<()> {
    let corner = &small([[0., 1.], [0., 0.]]);
    near(
        &both(subject, Polar(Square), &diagonal(&[4., 4.]), corner, DType::F32)?[1],
        &[0., 0.125, -0.125, 0.],
        1e-7,
    )?;
    for values in [[1., 1., 1.], [1., 1. + 1e-6, 1.]] {
        near(&summed(subject, Of(Sqrt), &values)?[1], &[0.5; 9], 1e-5)?;
    }
    let corner = &small([[0., 0., 0.], [0., 0., 1.], [0., 0., 0.]]);
    for last in [-1., 0.] {
        let [result, gradient] =
            both(subject, Rotation, &diagonal(&[3., 2., last]), corner, DType::F32)?;
        near(&result, &Matrix::identity(3).data, 1e-7)?;
        near(&gradient, &corner.map(|i, j, x| (x - corner[(j, i)]) / (2. + last)).data, 1e-6)?;
    }
    // These have several minimisers.
    for (task, values) in [(Rotation, [3., 2., -2.]), (Polar(Square), [3., 0., 0.])] {
        let [result, gradient] = summed(subject, task, &values)?;
        is_orthonormal(&Matrix { rows: 3, cols: 3, data: result }, 3, DType::F32)?;
        near(&gradient, &[f64::NAN; 9], 0.0)?;
    }
    Ok(())
}

/// A function's value and slope.
fn plain(function: Function, x: f64) -> [f64; 2] {
    match function {
        Log => [x.ln(), x.recip()],
        Exp => [x.exp(); 2],
        Sqrt => plain(Pow(0.5), x),
        InvSqrt => plain(Pow(-0.5), x),
        Pow(p) => [x.powf(p), if p == 0.0 { p } else { p * x.powf(p - 1.0) }],
        _ => unreachable!(),
    }
}

fn functions_and_their_gradients_hold_at_ties_and_near_them(subject: &impl Subject) -> Result<()> {
    let functions =
        [Sqrt, InvSqrt, Log, Exp, Pow(0.01), Pow(2.5), Pow(3.), Pow(-1.), Pow(1.), Pow(0.)];
    let cases = functions.into_iter().flat_map(|function| [3, 18].map(|n| (function, n)));
    each(
        cases.flat_map(|case| subject.floats().into_iter().map(move |dtype| (case, dtype))),
        |((function, n), dtype)| {
            let (rng, u) = (&mut generator(n), unit_roundoff(dtype));
            let is_whole = function == Exp || matches!(function, Pow(p) if p.fract() == 0.0);
            let (v, weights) = (basis(rng, n, n), rounded(&[random(rng, n, n)], dtype)?.remove(0));
            for values in [
                [2., 2., 2.],
                [1.5, 1.5 + 20. * u, 3.],
                [1., if is_whole { -1. } else { 1.5 }, 2.5],
            ] {
                let value = |i: usize| values[i % 3];
                let divided = |x: f64, y: f64| match (x - y).abs() < 1e-3 {
                    true => plain(function, (x + y) / 2.0)[1],
                    false => (plain(function, x)[0] - plain(function, y)[0]) / (x - y),
                };
                let p = v.transposed().times(&weights).times(&v);
                let middle = p.map(|i, j, x| divided(value(i), value(j)) * (x + p[(j, i)]) / 2.0);
                let expected = [
                    composed(&v, |i| plain(function, value(i))[0], &v),
                    v.times(&middle).times(&v.transposed()),
                ];
                for (got, expected) in
                    both(subject, Of(function), &composed(&v, value, &v), &weights, dtype)?
                        .iter()
                        .zip(expected)
                {
                    near(
                        got,
                        &expected.data,
                        30.0 * u
                            * (n as f64).sqrt()
                            * expected.data.iter().fold(1f64, |top, x| top.max(x.abs())),
                    )?;
                }
            }
            Ok(())
        },
    )
}

fn an_item_outside_the_domain_is_nan(subject: &impl Subject) -> Result<()> {
    for n in [3, 18] {
        let (with, nan) =
            (|least: f64| [vec![least], vec![4.; n - 1]].concat(), &vec![f64::NAN; n * n]);
        for (function, least) in [
            (Sqrt, -1e-3),
            (Pow(1.5), -1e-3),
            (Log, 0.),
            (InvSqrt, 0.),
            (Pow(-2.), 0.),
            (Exp, f64::NAN),
        ] {
            for got in summed(subject, Of(function), &with(least))? {
                near(&got, nan, 0.0).with_context(|| format!("{function:?}"))?;
            }
        }
        // Rounding's negative eigenvalues count as zero, where only some powers have a slope.
        let [root, gradient] = summed(subject, Of(Sqrt), &with(-1e-6))?;
        near(&root, &diagonal(&with(0.)).map(|_, _, x| x.sqrt()).data, 1e-6)?;
        near(&gradient, nan, 0.0)?;
        let slope = |i: usize, j: usize| [3., 2., 0.][usize::from(i == 0) + usize::from(j == 0)];
        near(
            &summed(subject, Of(Pow(1.5)), &with(-1e-6))?[1],
            &Matrix::from_fn(n, n, slope).data,
            1e-5,
        )?;
    }
    Ok(())
}

fn every_family_has_a_nearest_orthonormal_matrix(subject: &impl Subject) -> Result<()> {
    let tasks = [Polar(Square), Polar(Tall), Polar(Wide), Rotation];
    each(tasks.into_iter().flat_map(|task| [3, 18].map(|n| (task, n))), |(task, n)| {
        let (dims @ [rows, cols], dtype) = (task.form().dims(n), DType::F32);
        let all = families(&mut generator(n), dims, false, dtype)?;
        let items: Vec<_> = all.iter().map(|(_, a, _)| a.clone()).collect();
        let results = subject.forward(task, &[batch(&items, dtype)?])?;
        all.iter().zip(results.chunks(rows * cols)).try_for_each(|((name, a, scale), data)| {
            let (a, q) = (a.map(|_, _, x| x / scale), Matrix { rows, cols, data: data.to_vec() });
            is_orthonormal(&if rows < cols { q.transposed() } else { q.clone() }, n, dtype)?;
            let is_proper = |x: &Matrix| {
                let (packed, pivots, _) = x.lu(true);
                (0..n).filter(|&i| (packed[(i, i)] < 0.0) != (pivots[i] as usize != i)).count() % 2
                    == 0
            };
            // No orthonormal matrix has a larger inner product with `a` than the sum of its values.
            let (s, reached) =
                (singular_values(&a), a.data.iter().zip(&q.data).map(|(x, y)| x * y).sum::<f64>());
            let best = s.iter().sum::<f64>()
                - if task == Rotation && !is_proper(&a) { 2.0 * s[n - 1] } else { 0.0 };
            ensure!(task != Rotation || is_proper(&q), "{name} gave a reflection");
            passes(name, (best - reached).abs(), n as f64 * s[0], dtype)
        })
    })
}

/// At an orthonormal `Q`, the gradient is `G` without the part `Q sym(Qᵀ G)` that would stretch it.
fn polar_gradients_hold_at_ties(subject: &impl Subject) -> Result<()> {
    for (task, n) in
        [Polar(Square), Polar(Tall)].into_iter().flat_map(|task| [3, 18].map(|n| (task, n)))
    {
        let (rng, [m, _]) = (&mut generator(n), task.form().dims(n));
        let (q, weights) = (basis(rng, m, n), random(rng, m, n));
        let p = q.transposed().times(&weights);
        let stretch = q.times(&p.map(|i, j, x| (x + p[(j, i)]) / 2.0));
        let [result, gradient] = both(subject, task, &q, &weights, DType::F32)?;
        near(&result, &q.data, 3e-6)?;
        near(&gradient, &weights.map(|i, j, x| x - stretch[(i, j)]).data, 5e-6)?;
    }
    Ok(())
}
