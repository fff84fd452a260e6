//! Least squares and pseudoinverses.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use rand::rngs::StdRng;

#[cfg(feature = "burn")]
use crate::frameworks::Burn;
use crate::frameworks::{Case, Subject};
use crate::kit::{each, generator, random, uniform, unit_roundoff};
use crate::reference::Matrix;
use crate::spectra::Form::{self, Square, Tall, Wide};
use crate::spectra::*;

check_everywhere!(
    cases,
    small_systems_have_their_known_solutions,
    every_rank_gets_the_solution_of_least_norm,
    a_healthy_diagonal_does_not_hide_a_lost_rank,
    a_long_line_keeps_its_intercept_and_shares_a_repeated_column,
    a_bad_item_is_nan_and_leaves_the_others_their_bits,
    each_right_side_has_its_own_scale_and_faults_in_any_batch,
    a_system_without_equations_has_zeros,
);

#[derive(Clone, Copy, Debug)]
struct Solve {
    form: Form,
    /// Whether there are right sides, which are the last operand.
    sides: bool,
    /// Whether the matrix is the product of two operands, and so keeps its low rank as they move.
    low: bool,
}

const LSTSQ: Solve = Solve { form: Square, sides: true, low: false };
const PINV: Solve = Solve { sides: false, ..LSTSQ };
/// The tolerance for those.
const RTOL: f64 = 1e-3;

fn cases() -> Vec<Solve> {
    let forms = [(Square, false), (Tall, false), (Wide, false), (Tall, true), (Wide, true)];
    [LSTSQ, PINV]
        .into_iter()
        .flat_map(|case| forms.map(|(form, low)| Solve { form, low, ..case }))
        .collect()
}

impl Case for Solve {
    fn operands(
        self,
        rng: &mut StdRng,
        n: usize,
        [own, theirs, ..]: &[[usize; 2]; 4],
    ) -> Result<Vec<Tensor>> {
        let [m, k] = self.form.dims(n);
        let mut all = match self.low {
            true => {
                vec![spaced(rng, *own, [m, n - 1], false)?, spaced(rng, *own, [n - 1, k], false)?]
            }
            false => vec![spaced(rng, *own, [m, k], false)?],
        };
        all.extend(
            self.sides
                .then(|| uniform(rng, &[theirs[0], theirs[1], m, 2], DType::F64, &Device::Cpu))
                .transpose()?,
        );
        Ok(all)
    }

    fn sizes(self) -> Vec<usize> {
        if self.low { vec![3, 4] } else { self.form.sizes() }
    }

    fn make_singular(self, operands: &mut [Tensor]) -> Result<()> {
        zero_second(operands)
    }

    /// The condition number is 2, or 4 for a product, and gradients have its square.
    fn roundings(self, _: usize) -> f64 {
        if self.low { 120.0 } else { 60.0 }
    }

    fn terms(self) -> f64 {
        1.0
    }

    fn candle(self, operands: &[Tensor]) -> candle_core::Result<Tensor> {
        use batchlin::candle::LinalgExt;
        let (a, b) = (&operands[0], &operands[operands.len() - 1]);
        if !self.low {
            return if self.sides { a.lstsq(b) } else { a.pinv() };
        }
        let wide =
            |x: &Tensor| x.to_dtype(if x.dtype() == DType::F64 { x.dtype() } else { DType::F32 });
        let product = wide(a)?.bmm(&wide(&operands[1])?)?;
        if self.sides { product.lstsq_with(&wide(b)?, RTOL) } else { product.pinv_with(RTOL) }?
            .to_dtype(a.dtype())
    }

    #[cfg(feature = "burn")]
    fn burn(self, operands: Vec<Burn>) -> Burn {
        use batchlin::burn::LinalgExt;
        use burn::tensor::DType::{F32, F64};
        let (a, b) = (operands[0].clone(), operands[operands.len() - 1].clone());
        if !self.low {
            return if self.sides { a.lstsq(b) } else { a.pinv() };
        }
        let (dtype, wide) = (a.dtype(), |x: Burn| if x.dtype() == F64 { x } else { x.cast(F32) });
        let product = wide(a).bmm(wide(operands[1].clone()));
        if self.sides { product.lstsq_with(wide(b), RTOL) } else { product.pinv_with(RTOL) }
            .cast(dtype)
    }
}

fn solved(subject: &impl Subject, a: &[Matrix], b: &[Matrix], dtype: DType) -> Result<Vec<f64>> {
    subject.forward(LSTSQ, &[batch(a, dtype)?, batch(b, dtype)?])
}

fn small_systems_have_their_known_solutions(subject: &impl Subject) -> Result<()> {
    let x = |a, b| solved(subject, &[a], &[b], DType::F32);
    near(&x(small([[1., 2.], [2., 4.], [2., 4.]]), small([[5.], [10.], [10.]]))?, &[1., 2.], 2e-6)?;
    near(&x(diagonal(&[0., 2., 4.]), small([[1.], [6.], [8.]]))?, &[0., 3., 2.], 1e-6)?;
    let y = subject.forward(
        PINV,
        &[batch(&[small([[0.3, 0.6], [0.1, 0.2]]), diagonal(&[2., 1e-6])], DType::F32)?],
    )?;
    near(&[&y[..7], &[y[7] / 1e6]].concat(), &[0.6, 0.2, 1.2, 0.4, 0.5, 0., 0., 1.], 1e-6)
}

/// Only Burn's GPU runtimes may, so a fault in another backend cannot choose the easier input.
fn flushes_subnormals(subject: &impl Subject, dtype: DType) -> Result<bool> {
    let largest = if dtype == DType::F64 { f64::MAX } else { f32::MAX.into() };
    let a = batch(&[small([[largest / 2.0]])], dtype)?;
    Ok(!subject.is_thorough() && subject.forward(PINV, &[a])? == [0.0])
}

/// One batch mixes the ranks, the conditions and the scales.
fn every_rank_gets_the_solution_of_least_norm(subject: &impl Subject) -> Result<()> {
    let shapes = [
        [3, 3],
        [5, 3],
        [3, 5],
        [20, 18],
        [18, 20],
        [8, 8],
        [2, 9],
        [300, 4],
        [67, 67],
        [40, 150],
        [64, 16],
        [120, 32],
        [1031, 5],
        [530, 70],
    ];
    let shapes = shapes.into_iter().take(if subject.is_thorough() { shapes.len() } else { 5 });
    each(
        shapes.flat_map(|dims| subject.floats().into_iter().map(move |dtype| (dims, dtype))),
        |([m, n], dtype)| {
            let (rng, k, [tiny, huge]) = (&mut generator(m), m.min(n), extremes(dtype));
            // The inverses of the largest have entries that are subnormal, which some drivers flush.
            let huge = if flushes_subnormals(subject, dtype)? { tiny.recip() } else { huge };
            let (size, hard) = (m.max(n) as f64, 1e-3 / unit_roundoff(dtype));
            // The rank, the condition number and the scale.
            let kinds = [
                (k, 2., 1.),
                (k, hard, 1.),
                (k - 1, 10., 1.),
                (1, 1., 1.),
                (0, 1., 1.),
                (k, 9., tiny),
                (k / 2, 9., tiny),
                (k, 9., huge),
                (k / 2, 9., huge),
            ];
            let (mut a, mut b, mut inverses) = (vec![], vec![], vec![]);
            for (rank, condition, scale) in kinds {
                let (u, v) = (basis(rng, m, k), basis(rng, n, k));
                let value = |j: usize, power: f64| {
                    if j < rank {
                        f64::powf(condition, -power * j as f64 / (rank.max(2) - 1) as f64)
                    } else {
                        0.0
                    }
                };
                let own = composed(&u, |j| value(j, 1.0), &v);
                // The first right side can be met, and the second is any.
                let (met, any) = (own.times(&random(rng, n, 1)), random(rng, m, 1));
                b.push(Matrix::from_fn(m, 2, |i, j| scale * [&met, &any][j].data[i]));
                a.push(own.map(|_, _, x| x * scale));
                inverses.push(composed(&v, |j| value(j, -1.0), &u));
            }
            let (x, y) =
                (solved(subject, &a, &b, dtype)?, subject.forward(PINV, &[batch(&a, dtype)?])?);
            for (at, (_, condition, scale)) in kinds.into_iter().enumerate() {
                let [a, b] = [&a[at], &b[at]].map(|x| x.map(|_, _, x| x / scale));
                let (inverse, name) = (&inverses[at], &format!("item {at}"));
                let y = Matrix::from_fn(n, m, |i, j| y[(at * n + i) * m + j] * scale);
                passes(name, y.distance(inverse), size.sqrt() * condition * inverse.norm(), dtype)?;
                let x = Matrix::from_fn(n, 2, |i, j| x[(at * n + i) * 2 + j]);
                passes(
                    name,
                    x.distance(&inverse.times(&b)),
                    size.sqrt() * condition * inverse.norm() * b.norm(),
                    dtype,
                )?;
                let first = |x: &Matrix| x.map(|_, j, x| if j == 0 { x } else { 0.0 });
                passes(
                    name,
                    a.times(&first(&x)).distance(&first(&b)),
                    size * a.norm() * first(&x).norm(),
                    dtype,
                )?;
            }
            Ok(())
        },
    )
}

/// Ones on the diagonal and -1 above it leave one singular value near `2⁻ⁿ`.
fn a_healthy_diagonal_does_not_hide_a_lost_rank(subject: &impl Subject) -> Result<()> {
    let a = Matrix::from_fn(33, 33, |i, j| if i == j { 1.0 } else { -f64::from(j > i) });
    let data = subject.forward(PINV, &[batch(std::slice::from_ref(&a), DType::F32)?])?;
    let (got, s) = (singular_values(&Matrix { rows: 33, cols: 33, data }), singular_values(&a));
    near(&[got[0] * s[31], got[32]], &[1., 0.], 1e-4)
}

fn a_long_line_keeps_its_intercept_and_shares_a_repeated_column(
    subject: &impl Subject,
) -> Result<()> {
    const ROWS: usize = 100_000;
    let t = |i: usize| i as f64 / 100.0;
    let b = [Matrix::from_fn(ROWS, 1, |i, _| 0.02 * t(i) + 6.0)];
    let fit = |row: &dyn Fn(usize) -> [f64; 3]| {
        solved(subject, &[Matrix::from_fn(ROWS, 3, |i, j| row(i)[j])], &b, DType::F32)
    };
    near(&fit(&|i| [t(i), 1.0, 0.0])?, &[0.02, 6., 0.], 1e-4)?;
    near(&fit(&|i| [0.3, 0.3, t(i) / 1000.0])?, &[10., 10., 20.], 1e-3)
}

fn a_bad_item_is_nan_and_leaves_the_others_their_bits(subject: &impl Subject) -> Result<()> {
    for [m, n] in [[5, 3], [3, 5], [601, 3]] {
        let rng = &mut generator(m);
        let (mut a, b) = ([(); 4].map(|()| random(rng, m, n)), [random(rng, m, 2)]);
        (a[1][(1, 2)], a[2][(2, 1)], a[3]) =
            (f64::NAN, f64::INFINITY, random(rng, m, 1).times(&random(rng, 1, n)));
        for (at, own) in solved(subject, &a, &b, DType::F32)?.chunks(2 * n).enumerate() {
            let expected = if at % 3 == 0 {
                solved(subject, &a[at..=at], &b, DType::F32)?
            } else {
                vec![f64::NAN; 2 * n]
            };
            ensure!(at % 3 != 0 || expected.iter().all(|x| x.is_finite()));
            near(own, &expected, 0.0)?;
        }
    }
    Ok(())
}

fn each_right_side_has_its_own_scale_and_faults_in_any_batch(subject: &impl Subject) -> Result<()> {
    const SCALES: [f64; 5] = [1.0, 1e-24, 1e24, f64::NAN, f64::INFINITY];
    for [m, n] in [[5, 3], [7, 5], [20, 18], [601, 5]] {
        let rng = &mut generator(m);
        let (u, v, x) = (basis(rng, m, n), basis(rng, n, n), random(rng, n, 1));
        let a = composed(&u, |j| 1.0 + j as f64 / n as f64, &v);
        let met = a.times(&x);
        let b = Matrix::from_fn(m, SCALES.len(), |i, j| match SCALES[j] {
            bad if !bad.is_finite() && i != 1 => 1.0,
            scale => scale * met.data[i],
        });
        let among =
            |count| solved(subject, &vec![a.clone(); count], &vec![b.clone(); count], DType::F32);
        let alone = among(1)?;
        let unscaled: Vec<_> =
            alone.iter().zip(SCALES.iter().cycle()).map(|(x, by)| x / by).collect();
        let expected = x.data.iter().flat_map(|&x| [x, x, x, f64::NAN, f64::NAN]);
        near(&unscaled, &expected.collect::<Vec<_>>(), 1e-5)?;
        ensure!(alone.chunks(SCALES.len()).all(|row| row[3].is_nan() && row[4].is_nan()));
        near(&among(65)?, &alone.repeat(65), 0.0)?;
    }
    Ok(())
}

fn a_system_without_equations_has_zeros(subject: &impl Subject) -> Result<()> {
    for (m, n, r) in [(0, 3, 2), (3, 0, 2), (3, 2, 0)] {
        let operands = [(m, n), (m, r)].map(|(rows, cols)| {
            Tensor::ones((1, 2, rows, cols), DType::F32, &Device::Cpu).unwrap()
        });
        let outcome = subject.run(LSTSQ, &operands, &|len| vec![1.0; len])?;
        ensure!(
            outcome.result == vec![0.0; 2 * n * r]
                && outcome.gradients.concat() == vec![0.0; 2 * m * (n + r)]
        );
        ensure!(subject.forward(PINV, &operands[..1])?.len() == 2 * m * n);
    }
    Ok(())
}
