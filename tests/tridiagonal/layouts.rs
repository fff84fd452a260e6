//! Shapes, broadcasting and views, and the errors for operands that do not fit.

use anyhow::Result;
use batchlin::Method;
use batchlin::candle::Tridiagonal;
use batchlin::candle::ops::GtsvInterleavedOp;
use candle_core::{D, DType, Device, Tensor, Var};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::families::Family;
use crate::reference::{LIMIT, METHODS, Setup, assert_close, bits, dominant, uniform, values};

fn matrices(operands: &[Tensor]) -> Tridiagonal {
    Tridiagonal::new(&operands[0], &operands[1], &operands[2])
}

/// `A x` by Candle's own operations, for operands of one shape.
fn product(bands: &[Tensor], x: &Tensor, axis: usize, periodic: bool) -> Result<Tensor> {
    let m = x.dim(axis)?;
    let neighbour = |shift: i32, start| match periodic {
        true => x.roll(shift, axis),
        false => x.pad_with_zeros(axis, 1, 1)?.narrow(axis, start, m),
    };
    Ok(((&bands[0] * neighbour(1, 0)?)? + (&bands[1] * x)? + (&bands[2] * neighbour(-1, 2)?)?)?)
}

/// A view of the shape `dims`, with an offset, gaps and another order of dims if `twist` says so.
fn view(seed: u64, dims: &[usize], shift: f64, twist: u8, device: &Device) -> Result<Tensor> {
    let mut stored: Vec<_> = dims.iter().map(|dim| dim + usize::from(twist & 1) * 3).collect();
    let swapped = if twist & 2 == 0 { 0 } else { dims.len() - 1 };
    stored.swap(0, swapped);
    let mut tensor = uniform(seed, &stored, shift, device)?.transpose(0, swapped)?;
    for (dim, &len) in dims.iter().enumerate() {
        tensor = tensor.narrow(dim, usize::from(twist & 1), len)?;
    }
    Ok(tensor)
}

fn check_views(
    dims: &[usize],
    axis: usize,
    kinds: [(u8, u8, bool); 4],
    method: Method,
    periodic: bool,
    device: &Device,
) -> Result<()> {
    let (mut views, mut copies) = (Vec::new(), Vec::new());
    for (at, (shared, twist, short)) in kinds.into_iter().enumerate() {
        let mut own: Vec<_> = (0..dims.len())
            .map(|dim| if at < 3 && shared >> dim & 1 == 1 { 1 } else { dims[dim] })
            .collect();
        let short = short && at % 2 == 0 && !periodic && own[axis] > 2;
        own[axis] -= usize::from(short);
        let operand = view(at as u64, &own, if at == 1 { 4.0 } else { 0.0 }, twist, device)?;
        let padded = operand.pad_with_zeros(
            axis,
            usize::from(short && at == 0),
            usize::from(short && at == 2),
        )?;
        copies.push(padded.broadcast_as(dims)?.force_contiguous()?);
        views.push(if twist & 4 == 0 || short { operand } else { operand.broadcast_as(dims)? });
    }
    let built = |operands: &[Tensor]| {
        let plain = matrices(operands).along(axis).method(method);
        if periodic { plain.periodic() } else { plain }
    };
    let x = built(&views).solve(&views[3])?;
    assert_eq!(x.dims(), dims);
    let dense: Vec<_> = views.iter().map(Tensor::force_contiguous).collect::<Result<_, _>>()?;
    assert!(bits(&x)? == bits(&built(&dense).solve(&dense[3])?)?);
    assert_close(
        &values(&product(&copies, &x, axis, periodic)?)?,
        &values(&copies[3])?,
        1e-14,
        "solve",
    );
    let expected = product(&copies, &copies[3], axis, periodic)?;
    assert_close(&values(&built(&views).matvec(&views[3])?)?, &values(&expected)?, 1e-15, "matvec");
    if !periodic && views[1].dim(axis)? == dims[axis] {
        let expected = built(&copies).slogdet()?.1;
        assert!(
            bits(&built(&views).slogdet()?.1.broadcast_as(expected.shape())?)? == bits(&expected)?
        );
    }
    Ok(())
}

fn any_view_gives_the_bits_of_a_contiguous_copy(device: &Device) -> Result<()> {
    let dims = prop::collection::vec(prop::sample::select(&[1usize, 2, 3, 8, 17, 40][..]), 1..4);
    let kind = (prop_oneof![Just(0u8), 0..8u8], 0..8u8, any::<bool>());
    let cases = (
        dims,
        0..3usize,
        [kind.clone(), kind.clone(), kind.clone(), kind],
        0..4usize,
        any::<bool>(),
    );
    let config = Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&cases, |(dims, axis, kinds, method, periodic)| {
        check_views(&dims, axis % dims.len(), kinds, METHODS[method], periodic, device).unwrap();
        Ok(())
    });
    Ok(outcome?)
}

fn views_of_long_and_of_shared_systems_do_too(device: &Device) -> Result<()> {
    for (dims, axis) in [
        (&[3, 6000][..], 1),
        (&[6000, 19], 0),
        (&[2, 4300, 3], 1),
        (&[300, 70], 0),
        (&[70, 300], 1),
    ] {
        let others = !(1u8 << axis);
        for (kinds, periodic) in [
            ([(0, 1, true), (0, 2, false), (0, 3, true), (0, 1, false)], false),
            ([(others, 0, true), (others, 0, false), (others, 4, false), (0, 0, false)], false),
            ([(7, 0, false), (0, 1, false), (others, 2, false), (0, 3, false)], true),
        ] {
            check_views(dims, axis, kinds, Method::Auto, periodic, device)?;
        }
    }
    Ok(())
}

fn many_right_sides_share_their_bands(device: &Device) -> Result<()> {
    let kinds = [
        (Method::Auto, DType::F32, false),
        (Method::Auto, DType::F64, false),
        (Method::Lu, DType::F32, true),
        (Method::Qr, DType::F32, false),
    ];
    for ((method, dtype, complex), (m, sides)) in
        kinds.into_iter().flat_map(|kind| [(90, 1001), (2601, 35)].map(|size| (kind, size)))
    {
        let setup = Setup { method, dtype, complex, ..Setup::PLAIN };
        let mut systems = [Family::RowDominant, Family::Random, Family::Diagonal]
            .map(|family| family.system(m, setup, 1));
        systems[2][m / 2][1] = 0.0.into();
        let operands = setup.operands(&systems, device)?;
        let dims = &[3, sides, m, 2][..3 + usize::from(complex)];
        let b = uniform(3, dims, 0.0, device)?.to_dtype(dtype)?;
        for axis in [1, 2] {
            let placed = |operand: &Tensor| operand.transpose(axis, 2)?.contiguous();
            let bands: Vec<_> = operands
                .iter()
                .map(|operand| placed(&operand.unsqueeze(1)?))
                .collect::<Result<_, _>>()?;
            let (x, info) = setup.matrices(&bands).along(axis).solve_with_info(&placed(&b)?)?;
            let (x, b, info) =
                (setup.entries(&placed(&x)?)?, setup.entries(&b)?, info.to_vec2::<u32>()?);
            for (at, (x, b)) in x.chunks(m).zip(b.chunks(m)).enumerate() {
                let system = systems[at / sides]
                    .iter()
                    .zip(b)
                    .map(|(row, &b)| [row[0], row[1], row[2], b])
                    .collect();
                let singular = at / sides == 2;
                assert_eq!(info[at / sides][at % sides] != 0, singular);
                assert!(
                    if singular { x[0].is_nan() } else { setup.ratio(&system, x) < LIMIT },
                    "system {at}, m {m}, {setup:?}"
                );
            }
        }
    }
    Ok(())
}

fn complex_parts_may_lie_apart(device: &Device) -> Result<()> {
    let planes = dominant([&[2, 11, 20]; 4], device)?;
    let views: Vec<_> =
        planes.iter().map(|planes| planes.permute((1, 2, 0))).collect::<Result<_, _>>()?;
    let copies: Vec<_> = views.iter().map(Tensor::contiguous).collect::<Result<_, _>>()?;
    for along in [D::Minus1, D::Minus2] {
        let built = |operands| matrices(operands).complex().along(along);
        let x = built(&views).solve(&views[3])?;
        assert!(bits(&x)? == bits(&built(&copies).solve(&copies[3])?)?);
        assert_close(&values(&built(&views).matvec(&x)?)?, &values(&copies[3])?, 1e-14, along);
    }
    Ok(())
}

fn the_interleaved_op_reads_a_narrowed_batch(device: &Device) -> Result<()> {
    let wide = dominant([&[30, 50]; 4], device)?;
    let [lower, diag, upper, b] = wide.each_ref().map(|operand| operand.narrow(1, 3, 37));
    let x = GtsvInterleavedOp::new(Method::Qr).apply(&lower?, &diag?, &upper?, &b?)?;
    let all = matrices(&wide).along(0).method(Method::Qr).solve(&wide[3])?;
    assert!(bits(&x)? == bits(&all.narrow(1, 3, 37)?)?);
    Ok(())
}

fn empty_dims_give_the_right_shapes(device: &Device) -> Result<()> {
    for dims in [[0, 3], [2, 0], [0, 0]] {
        let operands = [(); 4].map(|()| Tensor::zeros(&dims, DType::F32, device).unwrap());
        let (x, info) = matrices(&operands).solve_with_info(&operands[3])?;
        assert_eq!((x.dims(), info.to_vec1::<u32>()?), (&dims[..], vec![0; dims[0]]));
        assert_eq!(matrices(&operands).matvec(&operands[3])?.dims(), dims);
        let (sign, log) = matrices(&operands).slogdet()?;
        assert_eq!(
            (sign.to_vec1::<f32>()?, log.to_vec1::<f32>()?),
            (vec![1.; dims[0]], vec![0.; dims[0]])
        );
    }
    let [none, diag, _, b] = dominant([&[2, 0], &[2, 1], &[2, 0], &[2, 1]], device)?;
    assert_close(
        &values(&Tridiagonal::new(&none, &diag, &none).solve(&b)?)?,
        &values(&(&b / &diag)?)?,
        1e-15,
        "m = 1",
    );
    Ok(())
}

on_every_device!(
    any_view_gives_the_bits_of_a_contiguous_copy,
    views_of_long_and_of_shared_systems_do_too,
    many_right_sides_share_their_bands,
    complex_parts_may_lie_apart,
    the_interleaved_op_reads_a_narrowed_batch,
    empty_dims_give_the_right_shapes,
);

#[test]
fn empty_results_have_zero_gradients() -> Result<()> {
    for dims in
        [[&[3][..], &[3], &[2], &[0, 3]], [&[1], &[2, 0], &[0], &[2, 0]], [&[0], &[1], &[0], &[1]]]
    {
        let operands = dominant(dims, &Device::Cpu)?
            .map(|operand| Var::from_tensor(&operand).unwrap().into_inner());
        let (solved, log) =
            (matrices(&operands).solve(&operands[3])?, matrices(&operands).slogdet()?.1);
        let (gradients, of_log) = (solved.backward()?, log.backward()?);
        for operand in &operands {
            assert_eq!(gradients.get(operand).unwrap().dims(), operand.dims());
        }
        assert!(values(gradients.get(&operands[0]).unwrap())?.iter().all(|&value| value == 0.0));
        assert_eq!(of_log.get(&operands[0]).unwrap().dims(), dims[0]);
    }
    Ok(())
}

#[test]
fn operands_that_do_not_fit_are_refused_with_all_four_shapes() -> Result<()> {
    type Adjust = fn(Tridiagonal) -> Tridiagonal;
    let cases: [([&[usize]; 4], Adjust, &str); 8] = [
        ([&[3], &[5], &[4], &[5]], |plain| plain, "lower: expected a length of 5, 4 or 1"),
        ([&[5], &[5], &[6], &[5]], |plain| plain, "upper: expected a length"),
        ([&[5], &[5], &[5], &[4]], |plain| plain, "b: expected shapes that broadcast"),
        ([&[2, 5], &[3, 5], &[5], &[5]], |plain| plain, "lower: expected shapes that broadcast"),
        ([&[5], &[5], &[4], &[5]], Tridiagonal::periodic, "upper: expected a length of 5 or 1"),
        ([&[5, 2], &[5, 2], &[5, 2], &[5, 3]], Tridiagonal::complex, "b: expected a last dim of 2"),
        (
            [&[5], &[5], &[5], &[2, 5]],
            |plain| plain.along(2),
            "along: expected operands with a dim 2",
        ),
        ([&[], &[], &[], &[]], |plain| plain, "along: expected operands with a dim -1"),
    ];
    for (dims, adjust, expected) in cases {
        let operands = dominant(dims, &Device::Cpu)?;
        let message = adjust(matrices(&operands)).solve(&operands[3]).unwrap_err().to_string();
        let shapes = format!(
            "lower {:?}, diag {:?}, upper {:?}, b {:?}",
            dims[0], dims[1], dims[2], dims[3]
        );
        assert!(
            message.contains("Tridiagonal::solve")
                && message.contains(expected)
                && message.contains(&shapes),
            "{message}"
        );
    }
    Ok(())
}

#[test]
fn other_misuse_is_refused_by_name() -> Result<()> {
    let operands = dominant([&[4, 2]; 4], &Device::Cpu)?;
    let ([lower, diag, upper, b], plain) = (&operands, matrices(&operands));
    let whole = diag.to_dtype(DType::U32)?;
    let op = || GtsvInterleavedOp::new(Method::Auto);
    for (outcome, expected) in [
        (plain.solve(&b.to_dtype(DType::F32)?), "b: expected the dtype of diag, F64, got F32"),
        (Tridiagonal::new(&whole, &whole, &whole).matvec(&whole), "got U32"),
        (plain.clone().along(1000).solve(b), "along"),
        (plain.clone().periodic().slogdet().map(|pair| pair.1), "periodic"),
        (plain.clone().complex().slogdet().map(|pair| pair.1), "complex"),
        (
            op().apply(&lower.narrow(0, 1, 3)?, diag, upper, b),
            "lower [3, 2], diag [4, 2], upper [4, 2], b [4, 2]",
        ),
        (diag.apply_op2(b, op()), "through `apply`"),
    ] {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU with 20 GB and the `cuda` feature"]
fn offsets_beyond_32_bits_reach_the_last_system() -> Result<()> {
    let device = Device::new_cuda(0)?;
    for (m, axis) in [(64, 1), (64, 0), (1 << 17, 1), (1 << 17, 0)] {
        let count = (1 << 32) / m + 64;
        let shape = |count| if axis == 0 { [m, count] } else { [count, m] };
        let one = dominant([&shape(1); 4], &device)?
            .map(|operand| operand.to_dtype(DType::BF16).unwrap());
        let twice = |count| -> Result<Tensor> {
            let all: Vec<_> =
                one.iter().map(|one| one.broadcast_as(&shape(count))).collect::<Result<_, _>>()?;
            let built = matrices(&all).along(axis);
            let x = built.solve(&built.solve(&all[3])?)?;
            // Candle's own kernels stop at 32 bits, so ours picks the last system out.
            let (zero, unit) = (one[0].zeros_like()?, one[0].ones_like()?);
            let last = x.narrow(1 - axis, count - 1, 1)?;
            Ok(Tridiagonal::new(&zero, &unit, &zero).along(axis).matvec(&last)?)
        };
        assert!(bits(&twice(count)?)? == bits(&twice(64)?)?, "m {m}, along {axis}");
    }
    Ok(())
}
