//! QR, eigendecompositions and SVDs.

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Tensor};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

#[cfg(feature = "burn")]
use crate::frameworks::Burn;
use crate::frameworks::{Case, Subject};
use crate::kit::{each, generator, random};
use crate::reference::Matrix;
use crate::spectra::Form::{self, Square, Tall, Wide};
use crate::spectra::*;

check_everywhere!(
    cases,
    small_matrices_have_their_known_factors,
    every_family_is_factored_stably,
    bidiagonals_with_zeros_converge_as_quickly_as_others,
    graded_matrices_keep_their_small_values,
    a_bad_item_is_nan_and_leaves_the_others_their_bits,
    ties_and_zeros_harm_only_gradients_through_their_vectors,
    half_types_keep_the_rule_for_signs,
    empty_shapes_have_factors_and_gradients,
);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Task {
    Qr,
    Eigh,
    Eigvalsh,
    Svd,
    Svdvals,
}

use Task::*;

/// The outputs whose bits are set, one after another for each item.
#[derive(Clone, Copy, Debug)]
struct Factors(Task, Form, u8);

fn all(task: Task) -> Factors {
    Factors(task, Square, 0b111)
}

fn cases() -> Vec<Factors> {
    let mut cases = [Qr, Eigh, Svd, Eigvalsh, Svdvals].map(all).to_vec();
    cases.extend(
        [Qr, Svd].into_iter().flat_map(|task| [Tall, Wide].map(|form| Factors(task, form, 0b111))),
    );
    cases.extend([
        Factors(Qr, Wide, 0b01),
        Factors(Qr, Tall, 0b10),
        Factors(Svd, Square, 0b100),
        Factors(Svd, Tall, 0b110),
    ]);
    cases
}

impl Factors {
    fn is_symmetric(self) -> bool {
        matches!(self.0, Eigh | Eigvalsh)
    }

    fn chosen<T>(self, outputs: Vec<T>) -> impl Iterator<Item = T> {
        outputs
            .into_iter()
            .enumerate()
            .filter(move |(at, _)| self.2 >> at & 1 == 1)
            .map(|(_, own)| own)
    }
}

impl Case for Factors {
    fn operands(
        self,
        rng: &mut StdRng,
        n: usize,
        [own, ..]: &[[usize; 2]; 4],
    ) -> Result<Vec<Tensor>> {
        Ok(vec![spaced(rng, *own, self.1.dims(n), self.is_symmetric())?])
    }

    fn sizes(self) -> Vec<usize> {
        self.1.sizes()
    }

    fn make_singular(self, operands: &mut [Tensor]) -> Result<()> {
        zero_second(operands)
    }

    /// The vectors' condition is the norm over the gap, 2 over `1 / n`.
    fn roundings(self, n: usize) -> f64 {
        30.0 * if self.0 == Qr { 1.0 } else { 2.0 * n as f64 }
    }

    fn terms(self) -> f64 {
        1.0
    }

    fn candle(self, operands: &[Tensor]) -> candle_core::Result<Tensor> {
        use batchlin::candle::LinalgExt;
        let outputs = match (self.0, &operands[0]) {
            (Qr, a) => <[_; 2]>::from(a.qr()?).into(),
            (Eigh, a) => <[_; 2]>::from(a.eigh()?).into(),
            (Svd, a) => <[_; 3]>::from(a.svd()?).into(),
            (Eigvalsh, a) => vec![a.eigvalsh()?],
            (Svdvals, a) => vec![a.svdvals()?],
        };
        let mut flat =
            self.chosen(outputs).map(|x| x.flatten_from(2)).collect::<Result<Vec<_>, _>>()?;
        flat.truncate(if flat[0].elem_count() == 0 { 1 } else { 3 });
        Tensor::cat(&flat, 2)
    }

    #[cfg(feature = "burn")]
    fn burn(self, operands: Vec<Burn>) -> Burn {
        use batchlin::burn::LinalgExt;
        let outputs = match (self.0, operands[0].clone()) {
            (Qr, a) => <[_; 2]>::from(a.qr()).into(),
            (Eigh, a) => <[_; 2]>::from(a.eigh()).into(),
            (Svd, a) => <[_; 3]>::from(a.svd()).into(),
            (Eigvalsh, a) => vec![a.eigvalsh()],
            (Svdvals, a) => vec![a.svdvals()],
        };
        if outputs[0].dims().contains(&0) {
            return outputs[0].clone();
        }
        let flat = |x: Burn| {
            let [outer, inner, rows, cols] = x.dims();
            x.reshape([outer, inner, 1, rows * cols])
        };
        Burn::cat(self.chosen(outputs).map(flat).collect(), 3)
    }
}

/// Each item's left factor, its values as a row, and its right factor, which for `eigh` is `Vᵀ`.
fn factored(
    subject: &impl Subject,
    task: Task,
    items: &[Matrix],
    dtype: DType,
) -> Result<Vec<[Matrix; 3]>> {
    let (m, n) = (items[0].rows, items[0].cols);
    let (k, numbers) = (m.min(n), subject.forward(all(task), &[batch(items, dtype)?])?);
    let mut numbers = numbers.into_iter();
    let mut next =
        |rows, cols| Matrix { rows, cols, data: numbers.by_ref().take(rows * cols).collect() };
    let item = |_| match task {
        Qr => [next(m, k), Matrix::from_fn(1, k, |_, _| 1.0), next(k, n)],
        Svd | Svdvals => [next(m, k), next(1, k), next(k, n)],
        Eigh | Eigvalsh => {
            let (values, vectors) = (next(1, n), next(n, n));
            [vectors.clone(), values, vectors.transposed()]
        }
    };
    Ok(items.iter().map(item).collect())
}

fn has_positive_leaders(rows: &Matrix) -> bool {
    let leader = |row: &[f64]| {
        row.iter().fold(0f64, |leader, &x| if x.abs() > leader.abs() { x } else { leader })
    };
    rows.data.chunks(rows.cols).all(|row| leader(row) > 0.0)
}

fn small_matrices_have_their_known_factors(subject: &impl Subject) -> Result<()> {
    let values = |task, a: Matrix| subject.forward(all(task), &[batch(&[a], DType::F32)?]);
    near(&values(Qr, small([[0., 3.], [0., 4.]]))?, &[1., 0., 0., 1., 0., 3., 0., 4.], 0.0)?;
    let tall = values(Qr, small([[3e30], [4e30]]))?;
    near(&[tall[0], tall[1], tall[2] / 1e30], &[0.6, 0.8, 5.], 1e-6)?;
    near(
        &values(Eigvalsh, small([[0., 0., 0.], [0., 1., 1.], [0., 1., 1.]]))?,
        &[0., 0., 2.],
        3e-7,
    )?;
    near(
        &values(Svdvals, small([[2., 3e-23, 0.], [1e-23, 2., 5e-22], [0., 7e-22, 2.]]))?,
        &[2.; 3],
        0.0,
    )?;
    let blocks = small([[3., 0., 0., 0.], [0., 4., 1., 0.], [0., 1., 4., 0.], [0., 0., 0., -3.]]);
    near(&values(Svdvals, blocks)?, &[5., 3., 3., 3.], 2e-6)?;
    let many = batch(&vec![small([[5., 2.], [2., 2.]]); 70_000], DType::F32)?;
    near(&subject.forward(all(Eigvalsh), &[many])?, &[1., 6.].repeat(70_000), 2e-6)
}

fn is_stable(
    task: Task,
    (a, scale): (&Matrix, f64),
    [left, values, right]: &[Matrix; 3],
    dtype: DType,
) -> Result<()> {
    let (plain, size) = (|x: &Matrix| x.map(|_, _, x| x / scale), a.rows.max(a.cols));
    let (a, right, values) = match task {
        Qr => (plain(a), plain(right), values.data.clone()),
        _ => (plain(a), right.clone(), plain(values).data),
    };
    let product = left.map(|_, j, x| x * values[j]).times(&right);
    passes("the residual", product.distance(&a), size as f64 * a.norm(), dtype)?;
    is_orthonormal(left, size, dtype)?;
    if task == Qr {
        let is_upper = |i| right[(i, i)] >= 0.0 && (0..i).all(|j| right[(i, j)] == 0.0);
        ensure!((0..right.rows).all(is_upper), "R is {right:?}");
        // Each column is as accurate as if it stood alone.
        let column = |x: &Matrix, j| Matrix::from_fn(x.rows, 1, |i, _| x[(i, j)]);
        return (0..a.cols).try_for_each(|j| {
            let own = column(&a, j);
            passes("a column", column(&product, j).distance(&own), size as f64 * own.norm(), dtype)
        });
    }
    is_orthonormal(&right.transposed(), size, dtype)?;
    ensure!(has_positive_leaders(&right), "the signs");
    ensure!(if task == Svd {
        values.iter().rev().is_sorted() && values[values.len() - 1] >= 0.0
    } else {
        values.is_sorted()
    });
    if size <= 40 {
        let (mut sizes, expected): (Vec<_>, _) =
            (values.iter().map(|x| x.abs()).collect(), singular_values(&a));
        sizes.sort_by(|x, y| y.total_cmp(x));
        let error =
            sizes.iter().zip(&expected).fold(0f64, |error, (x, y)| error.max((x - y).abs()));
        passes("the values", error, (size as f64).sqrt() * expected[0], dtype)?;
    }
    Ok(())
}

fn every_family_is_factored_stably(subject: &impl Subject) -> Result<()> {
    let (squares, oblong): (&[usize], &[[usize; 2]]) = match subject.is_thorough() {
        true => (
            &[1, 2, 3, 4, 6, 7, 8, 9, 16, 17, 32, 33, 64, 65, 128, 150, 257],
            &[
                [5, 3],
                [2, 7],
                [20, 18],
                [18, 40],
                [600, 2],
                [3, 1001],
                [700, 70],
                [70, 300],
                [280, 257],
                [257, 280],
            ],
        ),
        false => (&[3, 18, 80], &[[5, 3], [3, 5], [301, 3]]),
    };
    let squares = squares.iter().flat_map(|&n| [Qr, Eigh, Svd].map(|task| (task, [n, n])));
    let shapes = squares.chain(oblong.iter().flat_map(|&dims| [(Qr, dims), (Svd, dims)]));
    let dtypes = subject.floats();
    each(
        shapes.flat_map(|shape| dtypes.iter().map(move |&dtype| (shape, dtype))),
        |((task, dims), dtype)| {
            let mut all = families(&mut generator(dims[0]), dims, task == Eigh, dtype)?;
            // The largest take a few families each, in turn.
            let mut turn = task as usize + dtype.size_in_bytes() / 8..;
            all.retain(|own| {
                dims[0] * dims[1] < 30_000
                    || task == Eigh && own.0.starts_with("both")
                    || turn.next().is_some_and(|turn| turn % 3 == 0)
            });
            let items: Vec<_> = all.iter().map(|(_, a, _)| a.clone()).collect();
            let factors = factored(subject, task, &items, dtype)?;
            for ((name, a, scale), own) in all.iter().zip(&factors) {
                is_stable(task, (a, *scale), own, dtype).context(*name)?;
            }
            if task != Qr && dims[0] < 20 {
                let alone = subject.forward(
                    self::all(if task == Svd { Svdvals } else { Eigvalsh }),
                    &[batch(&items, dtype)?],
                )?;
                for (alone, [_, values, _]) in alone.chunks(dims[0].min(dims[1])).zip(&factors) {
                    let largest = values.data.iter().fold(0f64, |largest, x| largest.max(x.abs()));
                    near(alone, &values.data, 30.0 * crate::kit::unit_roundoff(dtype) * largest)?;
                }
            }
            Ok(())
        },
    )
}

/// Sweeps that make no progress still round, which shows in the vectors' lengths.
fn bidiagonals_with_zeros_converge_as_quickly_as_others(subject: &impl Subject) -> Result<()> {
    for n in [3, 8].into_iter().take(if subject.is_thorough() { 2 } else { 1 }) {
        let rng = &mut generator(n);
        let mut entry = |i: usize, j: usize| match j.wrapping_sub(i) {
            0 => *[1., -1., 0., 0., 1e-7, 1e-14].choose(rng).unwrap(),
            distance => f64::from(distance == 1),
        };
        let items = rounded(
            &Vec::from_iter((0..2000).map(|_| Matrix::from_fn(n, n, &mut entry))),
            DType::F32,
        )?;
        for (a, [u, values, vt]) in items.iter().zip(factored(subject, Svd, &items, DType::F32)?) {
            passes(
                "the residual",
                composed(&u, |j| values.data[j], &vt.transposed()).distance(a),
                n as f64 * a.norm(),
                DType::F32,
            )?;
            let loss = vt.times(&vt.transposed()).distance(&Matrix::identity(n));
            passes("three times the loss of orthogonality", 3.0 * loss, n as f64, DType::F32)?;
        }
    }
    Ok(())
}

/// As covariances of features in falling units are.
fn graded_matrices_keep_their_small_values(subject: &impl Subject) -> Result<()> {
    for n in [3, 18] {
        let (base, fall) = (
            with_values(&mut generator(n), [n, n], true, |j| 1.0 + j as f64 / n as f64),
            |i: usize| 1e-9f64.powf(i as f64 / n as f64),
        );
        let wide: Vec<_> = (0..n).map(|i| 1e15 * 1e-30f64.powf(i as f64 / n as f64)).collect();
        let items =
            rounded(&[base.map(|i, j, x| x * fall(i) * fall(j)), diagonal(&wide)], DType::F32)?;
        let ascending = subject.forward(all(Eigvalsh), &[batch(&items, DType::F32)?])?;
        let descending = subject.forward(all(Svdvals), &[batch(&items, DType::F32)?])?;
        for (at, a) in items.iter().enumerate() {
            for (i, expected) in singular_values(a).into_iter().enumerate() {
                let got = [ascending[at * n + n - 1 - i], descending[at * n + i]];
                near(&got.map(|x| x / expected), &[1.; 2], 1e-4)?;
            }
        }
    }
    Ok(())
}

fn a_bad_item_is_nan_and_leaves_the_others_their_bits(subject: &impl Subject) -> Result<()> {
    let sizes = [3, 18, 8, 70, 257].into_iter().take(if subject.is_thorough() { 5 } else { 2 });
    let squares = sizes.flat_map(|n| [Qr, Eigh, Svd].map(|task| (task, [n, n])));
    each(
        squares.chain([(Qr, [3, 5]), (Svd, [5, 3]), (Svd, [3, 5]), (Qr, [45, 9]), (Qr, [601, 3])]),
        |(task, [m, n])| {
            let (rng, count) = (&mut generator(n), if n > 20 { 4 } else { 37 });
            let mut items: Vec<_> = (0..count).map(|_| random(rng, m, n)).collect();
            items[0] = items[0].map(|i, j, x| if (i + j) % 2 == 0 { x } else { 0.0 });
            (items[1][(m - 1, n - 1)], items[2][(0, n - 1)]) = (f64::NAN, f64::INFINITY);
            let run = |items: &[Matrix]| subject.forward(all(task), &[batch(items, DType::F32)?]);
            let together = run(&items)?;
            for (at, own) in together.chunks(together.len() / count).enumerate() {
                if at == 1 || at == 2 {
                    ensure!(own.iter().all(|x| x.is_nan()), "item {at} is {own:?}");
                } else if at % 3 == 0 && at % 33 < 4 {
                    ensure!(
                        run(&items[at..=at])?
                            .iter()
                            .zip(own)
                            .all(|(x, y)| x.to_bits() == y.to_bits()),
                        "item {at}"
                    );
                }
            }
            Ok(())
        },
    )
}

fn ties_and_zeros_harm_only_gradients_through_their_vectors(subject: &impl Subject) -> Result<()> {
    for n in [3, 18] {
        // The gradient of one entry of one output, at a diagonal with these `first` entries.
        let slope = |task, output: u8, first: [f64; 3], rest: f64, (i, j): (usize, usize)| {
            let a = diagonal(
                &(0..n).map(|i| first.get(i).copied().unwrap_or(rest)).collect::<Vec<_>>(),
            );
            let weights = |len| (0..len).map(|at| f64::from(at == i * n + j)).collect();
            let outcome = subject.run(
                Factors(task, Square, output),
                &[batch(&[a], DType::F32)?],
                &weights,
            )?;
            anyhow::Ok(outcome.gradients.concat())
        };
        let only = |entries: &[((usize, usize), f64)]| {
            Matrix::from_fn(n, n, |i, j| {
                entries.iter().find(|own| own.0 == (i, j)).map_or(0.0, |own| own.1)
            })
            .data
        };
        let nan = &vec![f64::NAN; n * n];
        near(
            &slope(Eigh, 0b10, [2., 2., 6.], 2., (0, n - 1))?,
            &only(&[((0, 2), 0.125), ((2, 0), 0.125)]),
            1e-7,
        )?;
        near(&slope(Eigh, 0b10, [2., 2., 6.], 2., (0, 0))?, nan, 0.0)?;
        near(&slope(Eigh, 0b01, [2., 2., 6.], 2., (0, n - 1))?, &only(&[((2, 2), 1.)]), 0.0)?;
        near(&slope(Svd, 0b001, [2., 0., 0.], 0., (1, 0))?, &only(&[((1, 0), 0.5)]), 1e-7)?;
        near(&slope(Svd, 0b100, [2., 2., 1.], 1., (0, 0))?, nan, 0.0)?;
        // A lone zero has a null vector that moves smoothly, and a left one whose sign does not.
        near(&slope(Svd, 0b100, [0., 2., 2.], 2., (n - 1, 1))?, &only(&[((1, 0), -0.5)]), 1e-7)?;
        near(&slope(Svd, 0b001, [0., 2., 2.], 2., (1, n - 1))?, nan, 0.0)?;
    }
    Ok(())
}

fn half_types_keep_the_rule_for_signs(subject: &impl Subject) -> Result<()> {
    // Its vectors' entries differ by less than a half type can tell.
    let a = [
        small([[1., -2048., 0.], [-2048., 1.0625, 0.], [0., 0., 9.]]),
        small([[1.0625, -2048., 0.], [-2048., 1., 0.], [0., 0., 9.]]),
    ];
    for dtype in subject.dtypes().into_iter().filter(|dtype| dtype.size_in_bytes() == 2) {
        for task in [Eigh, Svd] {
            for (a, [left, values, right]) in a.iter().zip(factored(subject, task, &a, dtype)?) {
                ensure!(has_positive_leaders(&right), "{right:?}");
                passes(
                    "the residual",
                    composed(&left, |j| values.data[j], &right.transposed()).distance(a),
                    a.norm(),
                    dtype,
                )?;
            }
        }
    }
    Ok(())
}

fn empty_shapes_have_factors_and_gradients(subject: &impl Subject) -> Result<()> {
    for dims in
        [[1, 0, 3, 3], [1, 2, 0, 0], [1, 2, 0, 3], [1, 2, 3, 0], [1, 0, 300, 2], [1, 0, 2, 3]]
    {
        for task in
            [Qr, Svd, Svdvals, Eigh].into_iter().filter(|&task| task != Eigh || dims[2] == dims[3])
        {
            let a = [Tensor::zeros(&dims, DType::F32, &candle_core::Device::Cpu)?];
            let outcome = subject.run(all(task), &a, &|len| vec![1.0; len])?;
            ensure!(outcome.result.is_empty() && outcome.gradients.concat().is_empty());
        }
    }
    Ok(())
}
