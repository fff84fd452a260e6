//! Cholesky factors, and what is computed from them.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use rand::rngs::StdRng;

#[cfg(feature = "burn")]
use crate::frameworks::Burn;
use crate::frameworks::{Case, Subject};
use crate::kit::{each, generator, matrices, random, stack, uniform, unit_roundoff};
use crate::reference::Matrix;

check_everywhere!(
    cases,
    small_matrices_have_their_known_results,
    every_family_is_factored_and_solved_stably,
    the_first_bad_pivot_is_named_and_harms_no_neighbour,
    a_given_factor_is_judged_by_its_diagonal,
    empty_shapes_have_results_and_gradients,
);

/// What the first operand is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Matrix,
    /// A matrix that is factored first.
    Factored,
    Factor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Task {
    Lower,
    Info,
    Solve,
    SolveVectors,
    Inverse,
    LogDet,
    Gaussian,
}

use Source::{Factor, Factored};
use Task::*;

fn cases() -> Vec<(Source, Task)> {
    [
        &[(Source::Matrix, Gaussian)][..],
        &[Lower, Solve, SolveVectors, Inverse, LogDet, Gaussian].map(|task| (Factored, task)),
        &[Solve, Inverse, LogDet, Gaussian].map(|task| (Factor, task)),
    ]
    .concat()
}

impl Case for (Source, Task) {
    /// The matrices are not symmetric, so that each triangle's share of the gradient shows.
    fn operands(
        self,
        rng: &mut StdRng,
        n: usize,
        [own, theirs, ..]: &[[usize; 2]; 4],
    ) -> Result<Vec<Tensor>> {
        let mut draw = |batch: &[usize; 2], cols| {
            uniform(rng, &[batch[0], batch[1], n, cols], DType::F64, &Device::Cpu)
        };
        let a = (draw(own, n)? * (0.5 / n.max(1) as f64))?.broadcast_add(&Tensor::eye(
            n,
            DType::F64,
            &Device::Cpu,
        )?)?;
        Ok(match self.1 {
            Solve => vec![a, draw(theirs, 2)?],
            SolveVectors | Gaussian => vec![a, draw(theirs, 1)?],
            Lower | Info | Inverse | LogDet => vec![a],
        })
    }

    fn sizes(self) -> Vec<usize> {
        vec![3, 13, 1, 8, 32, 67]
    }

    fn make_singular(self, operands: &mut [Tensor]) -> Result<()> {
        let keep = Tensor::new(&[1f64, 0., 1., 1.], &Device::Cpu)?.reshape((1, 4, 1, 1))?;
        operands[0] = operands[0].broadcast_mul(&keep)?;
        Ok(())
    }

    fn roundings(self, n: usize) -> f64 {
        // Each logarithm adds its own error.
        30.0 + if self.1 == LogDet { n as f64 } else { 0.0 }
    }

    fn terms(self) -> f64 {
        f64::from(matches!(self.1, LogDet | Gaussian))
    }

    fn candle(self, operands: &[Tensor]) -> candle_core::Result<Tensor> {
        use batchlin::candle::{Cholesky, LinalgExt};
        let (a, b) = (&operands[0], &operands[operands.len() - 1]);
        let factors = match self.0 {
            Source::Matrix => return a.gaussian_log_prob(&b.squeeze(3)?),
            Factored => a.cholesky()?,
            Factor => Cholesky::from_factor(a)?,
        };
        match self.1 {
            Lower => Ok(factors.l().clone()),
            Info => Ok(factors.info().clone()),
            Solve => factors.solve(b),
            SolveVectors => factors.solve_vec(&b.squeeze(3)?),
            Inverse => factors.inv(),
            LogDet => factors.logdet(),
            Gaussian => factors.gaussian_log_prob(&b.squeeze(3)?),
        }
    }

    #[cfg(feature = "burn")]
    fn burn(self, operands: Vec<Burn>) -> Burn {
        use batchlin::burn::{Cholesky, LinalgExt};
        let (a, b) = (operands[0].clone(), operands[operands.len() - 1].clone());
        let factors = match self.0 {
            Source::Matrix => return a.gaussian_log_prob(b),
            Factored => a.cholesky(),
            Factor => Cholesky::from_factor(a),
        };
        match self.1 {
            Lower => factors.l(),
            Info => factors.info().float(),
            Solve | SolveVectors => factors.solve(b),
            Inverse => factors.inv(),
            LogDet => factors.logdet(),
            Gaussian => factors.gaussian_log_prob(b),
        }
    }
}

fn batch(items: &[Matrix], dtype: DType) -> Result<Tensor> {
    Ok(stack(items, dtype, &Device::Cpu)?.unsqueeze(0)?)
}

fn small<const N: usize, const M: usize>(items: &[[[f64; M]; N]]) -> Result<Tensor> {
    let matrix = |rows: &[[f64; M]; N]| Matrix::from_fn(N, M, |i, j| rows[i][j]);
    batch(&items.iter().map(matrix).collect::<Vec<_>>(), DType::F32)
}

fn is_near(got: &[f64], expected: &[f64]) -> bool {
    got.len() == expected.len()
        && got.iter().zip(expected).all(|(x, y)| (x - y).abs() <= 1e-6 * y.abs().max(1.0))
}

fn small_matrices_have_their_known_results(subject: &impl Subject) -> Result<()> {
    let mixed = [small(&[[[9., 3.], [3., 5.]], [[1., 3.], [3., 1.]], [[1., 0.], [0., f64::NAN]]])?];
    let l = subject.forward((Factored, Lower), &mixed)?;
    ensure!(is_near(&l[..4], &[3., 0., 1., 2.]) && l[4..].iter().all(|x| x.is_nan()), "{l:?}");
    ensure!(subject.forward((Factored, Info), &mixed)? == [0., 2., 2.]);

    let operands = [small(&[[[4., 2.], [2., 10.]]])?, small(&[[[2.], [4.]]])?];
    let outcome = subject.run((Factored, Lower), &operands[..1], &|_| vec![0., 0., 1., 0.])?;
    ensure!(is_near(&outcome.gradients[0], &[-0.125, 0.25, 0.25, 0.]), "{:?}", outcome.gradients);
    for source in [Source::Matrix, Factored] {
        ensure!(is_near(&subject.forward((source, Gaussian), &operands)?, &[-4.629637]));
    }
    Ok(())
}

/// The textbook's `L`, of the lower triangle.
fn definition(a: &Matrix) -> Matrix {
    let mut l = a.map(|i, j, x| if j <= i { x } else { 0.0 });
    for (i, j) in (0..a.rows).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let rest = l[(i, j)] - (0..j).map(|k| l[(i, k)] * l[(j, k)]).sum::<f64>();
        l[(i, j)] = if i == j { rest.sqrt() } else { rest / l[(j, j)] };
    }
    l
}

/// Matrices with the condition number that each has once its diagonal is scaled to 1.
fn families(n: usize, dtype: DType) -> Vec<(&'static str, Matrix, f64)> {
    let (w, size) = (random(&mut generator(n), n, n), n as f64);
    let plain = w.times(&w.transposed()).map(|i, j, x| x / size + f64::from(i == j));
    let octaves = if dtype == DType::F64 { 1000 } else { 110 };
    let octave = |i: usize| 2f64.powi((i * 7 % 5) as i32 * octaves / 16 - octaves / 8);
    let of = |entry: &dyn Fn(usize, usize) -> f64| Matrix::from_fn(n, n, entry);
    vec![
        ("random", plain.clone(), 3.0),
        ("near overflow", plain.map(|_, _, x| x * 2f64.powi(octaves)), 3.0),
        ("near underflow", plain.map(|_, _, x| x * 2f64.powi(-octaves + 20)), 3.0),
        ("scaled", plain.map(|i, j, x| x * octave(i) * octave(j)), 3.0),
        ("with zeros", plain.map(|i, j, x| if (i + j) % 2 == 0 { x } else { 0.0 }), 3.0),
        ("repeating", of(&|i, j| [2.0, -1.0, 0.0][i.abs_diff(j).min(2)]), size * size),
        ("graded", of(&|i, j| (i.min(j) + 1) as f64), size * size),
        ("tied, nearly of rank one", of(&|i, j| if i == j { 1.0625 } else { 1.0 }), 16.0 * size),
        (
            "a smooth kernel",
            of(&|i, j| (-0.1 * (i.abs_diff(j) as f64).powi(2)).exp() + 1e-3 * f64::from(i == j)),
            6e3,
        ),
    ]
}

/// Both sides of each boundary between regimes, those that differ most first.
fn sizes(subject: &impl Subject) -> Vec<usize> {
    let all = [5, 37, 8, 1, 2, 4, 9, 16, 17, 31, 32, 33, 64, 65, 100, 128, 129, 192, 300];
    all.into_iter().take(subject.breadth()).collect()
}

fn every_family_is_factored_and_solved_stably(subject: &impl Subject) -> Result<()> {
    let floats = subject.floats();
    each(
        sizes(subject).into_iter().flat_map(|n| floats.iter().map(move |&dtype| (n, dtype))),
        |(n, dtype)| {
            let (families, unit) = (families(n, dtype), unit_roundoff(dtype));
            let a =
                batch(&families.iter().map(|family| family.1.clone()).collect::<Vec<_>>(), dtype)?;
            let (stored, truth) = (matrices(&a)?, random(&mut generator(1), n, 3));
            let b = batch(&stored.iter().map(|a| a.times(&truth)).collect::<Vec<_>>(), dtype)?;
            let (sides, operands) = (matrices(&b)?, [a, b]);
            let result = |task, cols| {
                let all = subject.forward((Factored, task), &operands)?;
                anyhow::Ok(
                    all.chunks(n * cols)
                        .map(|data| Matrix { rows: n, cols, data: data.into() })
                        .collect::<Vec<_>>(),
                )
            };
            let (factors, solutions, inverses) =
                (result(Lower, n)?, result(Solve, 3)?, result(Inverse, n)?);
            let logdets = subject.forward((Factored, LogDet), &operands)?;
            for (at, &(name, _, condition)) in families.iter().enumerate() {
                let (a, l, x, y, exact) = (
                    &stored[at],
                    &factors[at],
                    &solutions[at],
                    &inverses[at],
                    definition(&stored[at]),
                );
                let logs: Vec<_> = (0..n).map(|k| 2.0 * exact[(k, k)].ln()).collect();
                let log_scale = logs.iter().map(|log| log.abs() + condition).sum::<f64>();
                let ratios = [
                    l.times(&l.transposed()).distance(a) / a.norm() / n as f64,
                    l.map(|i, j, x| (x - exact[(i, j)]) / a[(i, i)].sqrt()).norm()
                        / condition
                        / n as f64,
                    a.times(x).distance(&sides[at]) / a.norm() / x.norm(),
                    a.times(y).distance(&Matrix::identity(n)) / a.norm() / y.norm() / n as f64,
                    (logdets[at] - logs.iter().sum::<f64>()).abs() / log_scale,
                ];
                ensure!(
                    ratios.iter().all(|ratio| ratio / unit < 30.0),
                    "{name}: {:?}",
                    ratios.map(|ratio| ratio / unit)
                );
                ensure!(
                    *y == y.transposed() && *l == l.map(|i, j, x| if j > i { 0.0 } else { x }),
                    "{name}"
                );
            }
            Ok(())
        },
    )
}

fn the_first_bad_pivot_is_named_and_harms_no_neighbour(subject: &impl Subject) -> Result<()> {
    each(sizes(subject), |n| {
        let (good, last) = (&families(n, DType::F32)[0].1, n - 1);
        let with = |place, value| good.map(|i, j, x| if (i, j) == place { value } else { x });
        let bad = [
            (with((0, 0), 0.0), 1),
            (with((n / 2, n / 2), -1.0), n / 2 + 1),
            (with((last, last), f64::NAN), n),
            (with((last, last), f64::INFINITY), n),
            (with((0, last), f64::NAN), n),
            (with((last, n / 2), f64::NEG_INFINITY), n),
        ];
        let mixed: Vec<_> = bad.iter().flat_map(|(bad, _)| [bad.clone(), good.clone()]).collect();
        let r = batch(&[random(&mut generator(n), n, 1)], DType::F32)?;
        let (mixed, alone) =
            ([batch(&mixed, DType::F32)?, r.clone()], [batch(&mixed[1..2], DType::F32)?, r]);
        let expected: Vec<_> = bad.iter().flat_map(|&(_, info)| [info as f64, 0.0]).collect();
        ensure!(subject.forward((Factored, Info), &mixed)? == expected);
        for case in
            [(Factored, Lower), (Factored, Solve), (Factored, LogDet), (Source::Matrix, Gaussian)]
        {
            let (all, alone) = (subject.forward(case, &mixed)?, subject.forward(case, &alone)?);
            for (bad, good) in all.chunks(2 * alone.len()).map(|pair| pair.split_at(alone.len())) {
                ensure!(bad.iter().all(|x| x.is_nan()) && good == alone, "{case:?}");
            }
        }
        Ok(())
    })
}

fn a_given_factor_is_judged_by_its_diagonal(subject: &impl Subject) -> Result<()> {
    each([3, 40], |n| {
        let l =
            definition(&families(n, DType::F32)[0].1).map(|_, j, x| if j == 1 { -x } else { x });
        let given = l.map(|i, j, x| if j > i { f64::NAN } else { x });
        let with = |value| given.map(|i, j, x| if (i, j) == (2, 2) { value } else { x });
        let (r, a) =
            (batch(&[random(&mut generator(n), n, 1)], DType::F32)?, l.times(&l.transposed()));
        let operands =
            [batch(&[given.clone(), with(0.0), with(f64::INFINITY)], DType::F32)?, r.clone()];
        ensure!(subject.forward((Factor, Info), &operands)? == [0., 3., 3.]);
        let (kept, stored) =
            (subject.forward((Factor, Lower), &operands)?, matrices(&batch(&[l], DType::F32)?)?);
        ensure!(kept[..n * n] == stored[0].data && kept[n * n..].iter().all(|x| x.is_nan()));
        let got = subject.forward((Factor, Gaussian), &operands)?;
        let expected = Device::Cpu
            .forward((Factored, Gaussian), &[batch(&[a], DType::F64)?, r.to_dtype(DType::F64)?])?;
        ensure!(
            is_near(&got[..1], &expected) && got[1..].iter().all(|x| x.is_nan()),
            "{got:?}, {expected:?}"
        );
        Ok(())
    })
}

fn empty_shapes_have_results_and_gradients(subject: &impl Subject) -> Result<()> {
    for (own, theirs, n) in [(0, 0, 3), (2, 2, 0), (1, 2, 0), (1, 0, 3), (0, 1, 40)] {
        for case in cases() {
            let operands =
                case.operands(&mut generator(0), n, &[[1, own], [1, theirs], [0; 2], [0; 2]])?;
            if operands.iter().all(|x| x.elem_count() > 0) {
                continue;
            }
            let operands: Vec<_> =
                operands.iter().map(|x| x.to_dtype(DType::F32)).collect::<Result<_, _>>()?;
            let got = subject.run(case, &operands, &|len| vec![1.0; len])?;
            let count = if operands.len() == 1 || own != 1 { own } else { theirs };
            let len = if matches!(case.1, LogDet | Gaussian) { count } else { 0 };
            ensure!(
                got.result == vec![0.0; len],
                "{case:?}, {own}, {theirs}, {n}: {:?}",
                got.result
            );
            for (gradient, operand) in got.gradients.iter().zip(&operands) {
                ensure!(
                    *gradient == vec![0.0; operand.elem_count()],
                    "{case:?}, {own}, {theirs}, {n}"
                );
            }
        }
    }
    Ok(())
}
