//! Candle and Burn agree on values and gradients.

use anyhow::Result;
use batchlin::burn::LinalgExt as _;
use batchlin::candle::LinalgExt as _;
use batchlin::{Method, Pivoting, Triangle};
use burn::tensor::{Device, Int, Tensor};
use candle_core::{DType, Device::Cpu, Tensor as Theirs};

use crate::arrays::{assert_close, dtype, from_candle, gradients, precisions};
use crate::kit::{self, generator, steady, steady_batch, uniform, unit_roundoff};

on_every_device!(
    dense_operations_agree,
    rectangular_factors_agree,
    broadcast_solves_agree,
    trained_factors_agree,
    bad_items_agree,
    tridiagonal_operations_agree,
    bad_tridiagonal_systems_agree,
    half_types_agree,
);

/// One function, as each framework writes it.
struct Both<'a, const N: usize> {
    name: &'a str,
    ours: &'a dyn Fn([Tensor<4>; N]) -> Tensor<4>,
    theirs: &'a dyn Fn(&[Theirs; N]) -> candle_core::Result<Theirs>,
}

macro_rules! both {
    (|$($x:ident),*| $ours:expr, $theirs:expr) => {
        Both { name: stringify!($ours), ours: &|[$($x),*]| $ours, theirs: &|[$($x),*]| $theirs }
    };
}

impl<const N: usize> Both<'_, N> {
    /// Compares the results, and the gradients of a random weighted sum. The weights of the
    /// `silent` first items of `items` are zero.
    fn agree_but(
        &self,
        inputs: [&Theirs; N],
        (silent, items): (usize, usize),
        device: &Device,
    ) -> Result<()> {
        let (precision, device) = (inputs[N - 1].dtype(), &device.clone().autodiff());
        let what = (self.name, precision, inputs.map(Theirs::dims));
        let theirs = inputs.map(|x| kit::variable(x).unwrap());
        let ours = inputs.map(|x| from_candle::<4>(x, device).unwrap().require_grad());
        let (expected, got) = ((self.theirs)(&theirs)?, (self.ours)(ours.clone()));
        // Both sides round, in different orders; the half types only once.
        let half = matches!(precision, DType::F16 | DType::BF16);
        let tolerance = unit_roundoff(precision) * if half { 8.0 } else { 500.0 };
        assert_eq!(got.dtype(), dtype(expected.dtype()), "{what:?}");
        assert_close(&got, &kit::values(&expected)?, tolerance, what);
        if !expected.track_op() {
            assert!(!got.is_tracked(), "{what:?}");
            return Ok(());
        }
        let mut weights = kit::random(&mut generator(1), 1, expected.elem_count()).data;
        weights[..silent * expected.elem_count() / items].fill(0.0);
        let weights = kit::tensor(weights, expected.shape(), expected.dtype(), &Cpu)?;
        let all = (&expected * &weights)?.backward()?;
        let weights = from_candle::<4>(&weights.flatten_all()?, device)?.reshape(got.dims());
        for (at, got) in gradients(got * weights, ours.each_ref()).iter().enumerate() {
            let expected = kit::values(all.get(&theirs[at]).expect("a gradient"))?;
            assert_close(got, &expected, tolerance, (what, "gradient", at));
        }
        Ok(())
    }

    fn agree(&self, inputs: [&Theirs; N], device: &Device) -> Result<()> {
        self.agree_but(inputs, (0, 1), device)
    }
}

/// Everything that takes one square matrix, and then everything that takes right sides too.
fn on_square(a: &Theirs, b: &Theirs, silent: (usize, usize), device: &Device) -> Result<()> {
    for both in [
        both!(|a| a.lu().packed(), Ok(a.lu()?.packed().clone())),
        both!(|a| a.inv(), a.inv()),
        both!(|a| a.det(), a.det()),
        both!(|a| a.lu().slogdet().1, Ok(a.lu()?.slogdet()?.1)),
        both!(|a| a.slogdet().0, Ok(a.slogdet()?.0)),
        both!(|a| a.lu().rcond(), a.lu()?.rcond()),
    ] {
        both.agree_but([a], silent, device)?;
    }
    for both in [
        both!(|a, b| a.solve(b), a.solve(b)),
        both!(|a, b| a.lu().solve_transposed(b), a.lu()?.solve_transposed(b)),
    ] {
        both.agree_but([a, b], silent, device)?;
    }
    Ok(())
}

/// Matrices whose triangles are all well conditioned, as they are without pivoting.
fn dominant(shape: &[usize], precision: DType) -> Result<Theirs> {
    let (m, n) = (shape[shape.len() - 2], shape[shape.len() - 1]);
    let diagonal = Theirs::eye(m.max(n), precision, &Cpu)?.narrow(0, 0, m)?.narrow(1, 0, n)?;
    let small = (uniform(&mut generator(n), shape, precision, &Cpu)? * (0.5 / n as f64))?;
    Ok(small.broadcast_add(&diagonal)?)
}

/// Each case with one of the device's precisions, in turn.
fn alternating<T>(
    cases: impl IntoIterator<Item = T>,
    device: &Device,
) -> impl Iterator<Item = (T, DType)> {
    cases.into_iter().zip(precisions(device).into_iter().cycle())
}

fn dense_operations_agree(device: &Device) -> Result<()> {
    for (n, precision) in alternating([3, 4, 23, 67], device) {
        let rng = &mut generator(n);
        let b = uniform(rng, &[3, n, 2], precision, &Cpu)?;
        on_square(&steady_batch(rng, &[3, n, n], precision, &Cpu)?, &b, (0, 1), device)?;
        let a = dominant(&[3, n, n], precision)?;
        for part in [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper] {
            both!(|a, b| a.solve_triangular(b, part), a.solve_triangular(b, part))
                .agree([&a, &b], device)?;
        }
        both!(|a, b| a.lu_with(Pivoting::None).solve(b), a.lu_with(Pivoting::None)?.solve(b))
            .agree([&a, &b], device)?;
    }
    Ok(())
}

fn rectangular_factors_agree(device: &Device) -> Result<()> {
    for ((m, n), precision) in alternating([(8, 3), (2, 7), (5, 42), (70, 20)], device) {
        let a = steady_batch(&mut generator(m), &[2, m, n], precision, &Cpu)?;
        for both in [
            both!(|a| a.lu().packed(), Ok(a.lu()?.packed().clone())),
            both!(|a| a.lu().unpack().0, Ok(a.lu()?.unpack()?.0)),
            both!(|a| a.lu().unpack().1, Ok(a.lu()?.unpack()?.1)),
            both!(|a| a.lu().unpack().2, Ok(a.lu()?.unpack()?.2)),
        ] {
            both.agree([&a], device)?;
        }
    }
    Ok(())
}

fn broadcast_solves_agree(device: &Device) -> Result<()> {
    let batches = [([1, 1], [2, 3]), ([2, 3], [1, 1]), ([2, 1], [1, 3]), ([1, 1], [1, 700])];
    for ((of_a, of_b), precision) in alternating(batches, device) {
        let rng = &mut generator(of_a[0]);
        let a = steady_batch(rng, &[of_a[0], of_a[1], 4, 4], precision, &Cpu)?;
        let b = uniform(rng, &[of_b[0], of_b[1], 4, 2], precision, &Cpu)?;
        both!(|a, b| a.solve(b), a.solve(b)).agree([&a, &b], device)?;
        both!(|a, b| a.lu().solve_transposed(b), a.lu()?.solve_transposed(b))
            .agree([&a, &b], device)?;
    }
    Ok(())
}

fn trained_factors_agree(device: &Device) -> Result<()> {
    let pivots = Theirs::new(&[2u32, 3, 2, 3], &Cpu)?;
    let ours = |packed: Tensor<4>| {
        let pivots = Tensor::<4, Int>::from_ints([[[[2], [3], [2], [3]]]], &packed.device());
        let start = batchlin::burn::Lu::from_parts(packed.zeros_like(), pivots).unwrap();
        start.with_packed(packed)
    };
    let theirs = |packed: &Theirs| batchlin::candle::Lu::from_parts(packed, &pivots);
    for precision in precisions(device) {
        let packed = dominant(&[3, 4, 4], precision)?;
        let b = uniform(&mut generator(0), &[3, 4, 2], precision, &Cpu)?;
        both!(|a, b| ours(a).solve(b), theirs(a)?.solve(b)).agree([&packed, &b], device)?;
        both!(|a| ours(a).inv(), theirs(a)?.inv()).agree([&packed], device)?;
        both!(|a| ours(a).det(), theirs(a)?.det()).agree([&packed], device)?;
        both!(|a| ours(a).slogdet().1, Ok(theirs(a)?.slogdet()?.1)).agree([&packed], device)?;
    }
    Ok(())
}

/// Singular and non-finite items get zero if no gradient reaches them, and determinants their
/// cofactors if one does.
fn bad_items_agree(device: &Device) -> Result<()> {
    for (n, precision) in alternating([4, 23], device) {
        let rng = &mut generator(n);
        let mut items: Vec<_> = (0..4).map(|_| steady(rng, n, n)).collect();
        items[0] = items[0].map(|_, j, x| if j == n - 1 { 0.0 } else { x });
        items[1][(1, 2)] = f64::NAN;
        let (a, b) =
            (kit::stack(&items, precision, &Cpu)?, uniform(rng, &[4, n, 2], precision, &Cpu)?);
        both!(|a, b| a.solve(b), a.solve(b)).agree_but([&a, &b], (2, 4), device)?;
        items[1] = items[2].map(|i, _, x| if i == 1 { 0.0 } else { x });
        on_square(&kit::stack(&items, precision, &Cpu)?, &b, (2, 4), device)?;

        let zeroed =
            |columns: &[usize]| items[3].map(|_, j, x| if columns.contains(&j) { 0.0 } else { x });
        let singular = [&[0][..], &[2], &[n - 1], &[0, 2], &[1, 2]].map(zeroed);
        both!(|a| a.det(), a.det()).agree([&kit::stack(&singular, precision, &Cpu)?], device)?;
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, Default)]
struct Options {
    along: Option<usize>,
    method: Method,
    periodic: bool,
    complex: bool,
}

/// Applies the options to either framework's builder.
macro_rules! configured {
    ($options:expr, $matrix:expr) => {{
        let mut matrix = $matrix.method($options.method);
        if let Some(dim) = $options.along {
            matrix = matrix.along(dim);
        }
        matrix = if $options.periodic { matrix.periodic() } else { matrix };
        if $options.complex { matrix.complex() } else { matrix }
    }};
}

fn on_bands(
    options: Options,
    operands: &[Theirs; 4],
    silent: (usize, usize),
    device: &Device,
) -> Result<()> {
    let ours = |l, d, u| configured!(options, batchlin::burn::Tridiagonal::new(l, d, u));
    let theirs =
        |l: &_, d: &_, u: &_| configured!(options, batchlin::candle::Tridiagonal::new(l, d, u));
    for both in [
        both!(|l, d, u, b| ours(l, d, u).solve(b), theirs(l, d, u).solve(b)),
        both!(|l, d, u, x| ours(l, d, u).matvec(x), theirs(l, d, u).matvec(x)),
    ] {
        both.agree_but(operands.each_ref(), silent, device)?;
    }
    let [lower, diag, upper, _] = operands;
    if !options.periodic && !options.complex && diag.elem_count() >= lower.elem_count() {
        for both in [
            both!(|l, d, u| ours(l, d, u).slogdet().0, Ok(theirs(l, d, u).slogdet()?.0)),
            both!(|l, d, u| ours(l, d, u).slogdet().1, Ok(theirs(l, d, u).slogdet()?.1)),
        ] {
            both.agree_but([lower, diag, upper], silent, device)?;
        }
    }
    Ok(())
}

fn bands(dims: [[usize; 4]; 4], precision: DType) -> Result<[Theirs; 4]> {
    let operands =
        crate::tridiagonal_reference::dominant(dims.each_ref().map(|dims| &dims[..]), &Cpu)?;
    Ok(operands.map(|operand| operand.to_dtype(precision).unwrap()))
}

fn tridiagonal_operations_agree(device: &Device) -> Result<()> {
    let plain = Options::default();
    let along = |dim| Options { along: Some(dim), ..plain };
    let periodic = Options { periodic: true, ..plain };
    let cases = [
        (plain, [[1, 1, 3, 19]; 4]),
        (along(2), [[1, 1, 19, 5]; 4]),
        (along(1), [[2, 9, 1, 1], [1, 10, 3, 1], [1, 9, 1, 1], [2, 10, 3, 2]]),
        (plain, [[1, 1, 1, 1], [1, 1, 2, 300], [1, 1, 1, 1], [1, 1, 1, 300]]),
        (plain, [[1, 1, 3, 1]; 4]),
        (periodic, [[1, 1, 3, 1]; 4]),
        (periodic, [[1, 1, 3, 2]; 4]),
        (Options { method: Method::Thomas, ..periodic }, [[1, 1, 3, 17]; 4]),
        (
            Options { complex: true, ..plain },
            [[1, 3, 8, 2], [1, 3, 9, 2], [1, 1, 1, 2], [1, 3, 9, 2]],
        ),
        (Options { complex: true, periodic: true, ..along(1) }, [[1, 11, 3, 2]; 4]),
    ];
    for ((options, dims), precision) in alternating(cases, device) {
        on_bands(options, &bands(dims, precision)?, (0, 1), device)?;
    }
    Ok(())
}

fn bad_tridiagonal_systems_agree(device: &Device) -> Result<()> {
    let mut operands = bands([[1, 1, 3, 19]; 4], DType::F32)?;
    for band in &mut operands[..3] {
        let mut entries = kit::values(band)?;
        entries[7] = 0.0;
        *band = kit::tensor(entries, band.shape(), DType::F32, &Cpu)?;
    }
    on_bands(Options::default(), &operands, (1, 3), device)
}

fn half_types_agree(device: &Device) -> Result<()> {
    for precision in [DType::F16, DType::BF16] {
        if !device.supports_dtype(dtype(precision)) {
            continue;
        }
        let rng = &mut generator(0);
        let a = steady_batch(rng, &[3, 3, 3], precision, &Cpu)?;
        on_square(&a, &uniform(rng, &[3, 3, 2], precision, &Cpu)?, (0, 1), device)?;
        on_bands(Options::default(), &bands([[1, 1, 3, 19]; 4], precision)?, (0, 1), device)?;
    }
    Ok(())
}
