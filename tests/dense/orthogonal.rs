//! What only Candle shows of the orthogonal factorizations: errors, views, and `det`'s second derivative.

use anyhow::{Result, ensure};
use batchlin::Function;
use batchlin::candle::{LinalgExt, grad};
use candle_core::{DType, Device, Tensor};

use crate::errors::assert_names;
use crate::kit::*;
use crate::reference::Matrix;
use crate::support::with_second_derivatives;

on_every_device!(
    wrong_arguments_are_named,
    a_view_gives_what_its_copy_does,
    the_second_derivative_of_det_holds_at_any_rank_and_near_it,
);

fn wrong_arguments_are_named(device: &Device) -> Result<()> {
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32, device).unwrap();
    let (wide, square) = (ones(&[2, 3]), ones(&[2, 2]));
    assert_names(ones(&[3]).qr(), &["qr: a", "rank 2", "[3]"]);
    assert_names(ones(&[]).pinv(), &["pinv: a", "rank 2"]);
    assert_names(square.to_dtype(DType::U32)?.svd(), &["svd: a", "dtype", "U32"]);
    assert_names(wide.eigh(), &["eigh: a", "square", "[2, 3]"]);
    assert_names(wide.eigvalsh(), &["eigvalsh: a", "square", "[2, 3]"]);
    assert_names(wide.nearest_rotation(), &["nearest_rotation: a", "square", "[2, 3]"]);
    assert_names(wide.matrix_function(Function::Log), &["matrix_function: a", "square", "[2, 3]"]);
    assert_names(square.matrix_function(Function::Pow(f64::NAN)), &["finite exponent", "Pow(NaN)"]);
    assert_names(wide.lstsq(&ones(&[3, 1])), &["lstsq: b", "(.., 2, r)", "[2, 3]", "[3, 1]"]);
    assert_names(wide.lstsq(&ones(&[2])), &["lstsq: b", "(.., 2, r)", "[2]"]);
    assert_names(
        ones(&[2, 2, 3]).lstsq(&ones(&[5, 2, 1])),
        &["broadcast", "[2, 2, 3]", "[5, 2, 1]"],
    );
    assert_names(wide.lstsq(&square.to_dtype(DType::F64)?), &["lstsq: b", "F32", "F64"]);
    for rtol in [-1e-3, f64::NAN, f64::INFINITY] {
        assert_names(
            wide.lstsq_with(&square, rtol),
            &["lstsq: rtol", "not negative", &rtol.to_string()],
        );
        assert_names(wide.pinv_with(rtol), &["pinv: rtol", &rtol.to_string()]);
    }
    Ok(())
}

type Call = fn(&Tensor) -> candle_core::Result<Tensor>;

/// Those from the sixth on need square matrices.
const CALLS: [Call; 8] = [
    |a| Ok(a.qr()?.0),
    |a| Ok(a.svd()?.2),
    |a| a.polar(),
    |a| a.pinv(),
    |a| a.lstsq(&a.narrow(a.rank() - 1, 0, 1)?.cos()?),
    |a| Ok(a.eigh()?.1),
    |a| a.matrix_function(Function::Exp),
    |a| a.nearest_rotation(),
];

fn a_view_gives_what_its_copy_does(device: &Device) -> Result<()> {
    let shapes = [(3, 3), (12, 12), (5, 3), (3, 5), (259, 2)];
    each(
        shapes
            .into_iter()
            .flat_map(|(m, n)| (0..if m == n { 8 } else { 5 }).map(move |call| (m, n, call))),
        |(m, n, call)| {
            let base =
                variable(&uniform(&mut generator(m), &[3, 2, n + 1, m + 1], DType::F64, device)?)?;
            let turned = base.narrow(2, 1, n)?.narrow(3, 1, m)?.permute((1, 0, 3, 2))?;
            for view in [turned.narrow(1, 1, 1)?.broadcast_as((2, 3, m, n))?, turned] {
                let (got, expected) = (CALLS[call](&view)?, CALLS[call](&view.contiguous()?)?);
                ensure!(got.is_contiguous() && got.dims() == expected.dims());
                assert_close(&got, &values(&expected)?, 1e-13);
                assert_close(
                    &gradient(&got.sin()?, &base)?,
                    &values(&gradient(&expected.sin()?, &base)?)?,
                    1e-10,
                );
            }
            Ok(())
        },
    )
}

/// The determinant without some rows and columns, by Laplace's expansion.
fn minor(a: &Matrix, rows: &[usize], cols: &[usize]) -> f64 {
    let Some(i) = (0..a.rows).find(|i| !rows.contains(i)) else { return 1.0 };
    let left = (0..a.cols).filter(|j| !cols.contains(j));
    let term = |(at, j)| {
        (-1f64).powi(at as i32)
            * a[(i, j)]
            * minor(a, &[rows, &[i]].concat(), &[cols, &[j]].concat())
    };
    left.enumerate().map(term).sum()
}

/// The gradient of `|C|²`. A cofactor is linear in each entry, so a difference gives its slope exactly.
fn penalty_gradient(a: &Matrix) -> Matrix {
    a.map(|k, l, _| {
        let with = |value: f64| a.map(|i, j, x| if (i, j) == (k, l) { value } else { x });
        let terms = a.map(|i, j, _| {
            let [own, one, zero] = [a.clone(), with(1.0), with(0.0)].map(|a| minor(&a, &[i], &[j]));
            2.0 * own * (one - zero)
        });
        terms.data.iter().sum()
    })
}

fn the_second_derivative_of_det_holds_at_any_rank_and_near_it(device: &Device) -> Result<()> {
    with_second_derivatives(|| {
        each_float([1, 2, 3, 5], |n, dtype| {
            let (rng, u) = (&mut generator(n), unit_roundoff(dtype));
            let whole = |x: Matrix| x.map(|_, _, x| (3.0 * x).round() + 0.5);
            let mut items = vec![
                Matrix::identity(n),
                Matrix::identity(n).map(|i, _, x| x * i as f64),
                steady(rng, n, n),
            ];
            for rank in 1..n {
                let low = whole(random(rng, n, rank)).times(&whole(random(rng, rank, n)));
                let moved = |by: f64| {
                    low.map(|i, j, x| x + by * (1 + (i + 2 * j) % 3) as f64 * f64::from(i == j))
                };
                items.extend([0.0, 30.0 * u, u.sqrt(), 0.01].map(moved));
            }
            if n == 2 {
                items.extend([[1., 2., 3., 6.], [1., 2., 2., 4.], [0.; 4]].map(|data| Matrix {
                    rows: 2,
                    cols: 2,
                    data: data.into(),
                }));
            }
            let a = variable(&stack(&items, dtype, device)?)?;
            for det in [a.det()?, a.lu()?.det()?] {
                let slope = &grad(&det.sum_all()?, &[&a])?[0];
                for (a, got) in matrices(&a)?.iter().zip(matrices(&gradient(&slope.sqr()?, &a)?)?) {
                    // The gradient has this degree, so a rounding of the matrix moves it by this many.
                    let size = a.norm().powi((2 * n as i32 - 3).max(0));
                    let expected = penalty_gradient(a);
                    ensure!(
                        got.distance(&expected) <= 30.0 * u * (size + expected.norm()),
                        "{a:?}: {got:?}, not {expected:?}"
                    );
                }
            }
            Ok(())
        })
    })
}
