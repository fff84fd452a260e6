//! Operands of any shape and dtype: a call works exactly if they fit.

use anyhow::{Result, ensure};
use batchlin::Triangle;
use batchlin::candle::{LinalgExt, Lu, Tridiagonal};
use candle_core::{DType, Device, Tensor};
use proptest::collection::vec;
use proptest::prelude::Strategy;
use proptest::sample::select;

use crate::draw::check;
use crate::kit::{integers, tensor};
use crate::reference::permutation;

on_every_device!(
    dense_calls_work_exactly_if_their_operands_fit,
    tridiagonal_calls_give_the_broadcast_shape_or_name_their_operation,
    pivots_are_applied_or_refused,
);

/// Sizes that often agree.
fn operand(dtypes: &[DType]) -> impl Strategy<Value = (Vec<usize>, DType)> + use<> {
    (vec(select(vec![2, 2, 2, 2, 2, 2, 1, 3, 0]), 0..5), select(dtypes.to_vec()))
}

const DTYPES: [DType; 8] = {
    use DType::*;
    [F32, F32, F32, F32, F32, F64, F16, U32]
};

fn ones((dims, dtype): &(Vec<usize>, DType), device: &Device) -> Result<Tensor> {
    tensor(vec![1.0; dims.iter().product()], &dims[..], *dtype, device)
}

/// NumPy's rule.
fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let size = |dims: &[usize], back: usize| dims.len().checked_sub(back).map_or(1, |at| dims[at]);
    let joined = |back| match (size(a, back), size(b, back)) {
        (1, size) | (size, 1) => Some(size),
        (a, b) => (a == b).then_some(a),
    };
    (1..=a.len().max(b.len())).rev().map(joined).collect()
}

fn ensure_shape(
    op: &str,
    got: candle_core::Result<Tensor>,
    expected: Option<Vec<usize>>,
) -> Result<()> {
    match got {
        Ok(got) => {
            ensure!(Some(got.dims()) == expected.as_deref(), "{op} gave {got:?}, not {expected:?}")
        }
        Err(error) => {
            ensure!(expected.is_none() && error.to_string().contains(op), "{op}: {error}")
        }
    }
    Ok(())
}

fn dense_calls_work_exactly_if_their_operands_fit(device: &Device) -> Result<()> {
    check(600, (operand(&DTYPES), operand(&DTYPES)), |(a, b)| {
        let (a, b) = (ones(&a, device)?, ones(&b, device)?);
        let matrices = Some(a.dims()).filter(|dims| dims.len() >= 2 && a.dtype().is_float());
        let square = matrices.and_then(|dims| match dims {
            [batch @ .., rows, cols] if rows == cols => Some((batch, *rows)),
            _ => None,
        });
        let solution = |own: usize| {
            let (batch, n) = square.filter(|_| a.dtype() == b.dtype())?;
            let (theirs, rest) = b.dims().split_at(b.rank().checked_sub(own)?);
            Some([&broadcast(batch, theirs)?, rest].concat()).filter(|_| rest[0] == n)
        };
        ensure_shape("lu", a.lu().map(|lu| lu.packed().clone()), matrices.map(<[_]>::to_vec))?;
        ensure_shape("inv", a.inv(), square.map(|_| a.dims().to_vec()))?;
        ensure_shape("det", a.det(), square.map(|(batch, _)| batch.to_vec()))?;
        ensure_shape(
            "slogdet",
            a.slogdet().map(|both| both.1),
            square.map(|(batch, _)| batch.to_vec()),
        )?;
        ensure_shape("solve", a.solve(&b), solution(2))?;
        ensure_shape("solve_vec", a.solve_vec(&b), solution(1))?;
        ensure_shape("solve_triangular", a.solve_triangular(&b, Triangle::Upper), solution(2))
    })
}

fn tridiagonal_calls_give_the_broadcast_shape_or_name_their_operation(
    device: &Device,
) -> Result<()> {
    let dtypes = [[DType::F32; 24].as_slice(), &DTYPES].concat();
    check(600, (vec(operand(&dtypes), 4), 0..4usize, 0..8), |(operands, along, options)| {
        let tensors =
            operands.iter().map(|operand| ones(operand, device)).collect::<Result<Vec<_>>>()?;
        let mut matrices = Tridiagonal::new(&tensors[0], &tensors[1], &tensors[2]);
        matrices = if options & 1 == 0 { matrices } else { matrices.periodic() };
        matrices = if options & 2 == 0 { matrices } else { matrices.complex() };
        matrices = if options & 4 == 0 { matrices } else { matrices.along(along) };
        let alike = tensors.iter().all(|x| x.dtype() == tensors[1].dtype() && x.dtype().is_float());
        let plain = tensors
            .iter()
            .try_fold(Vec::new(), |dims, x| broadcast(&dims, x.dims()).filter(|_| x.rank() > 0));
        // Operands that simply broadcast, with the length of the diagonal or of b, must be taken.
        let plain =
            plain.filter(|dims| [1, 3].iter().any(|&at| tensors[at].dims().last() == dims.last()));
        for (op, result) in
            [("solve", matrices.solve(&tensors[3])), ("matvec", matrices.matvec(&tensors[3]))]
        {
            match (result, &plain) {
                (result, Some(_)) if alike && options < 2 => {
                    ensure_shape(op, result, plain.clone())?
                }
                (Ok(x), _) => ensure!(alike && x.rank() >= tensors[3].rank(), "{op} gave {x:?}"),
                (result, _) => ensure_shape(op, result, None)?,
            }
        }
        Ok(())
    })
}

fn pivots_are_applied_or_refused(device: &Device) -> Result<()> {
    let pivot = select(
        [(0..5).cycle().take(40).collect(), vec![-1, 5, 1 << 31, 1 << 32, i64::MIN]].concat(),
    );
    check(300, (vec(pivot, 1..6), 0..7usize), |(pivots, size)| {
        let tensor = Tensor::new(&pivots[..], device)?;
        let within = |size: usize| pivots.iter().all(|pivot| (0..size as i64).contains(pivot));
        match tensor.pivots_to_permutation(size) {
            Ok(order) => {
                ensure!(within(size) && pivots.len() <= size);
                ensure!(integers(&order)? == permutation(&integers(&tensor)?, size));
            }
            Err(error) => ensure!(!within(size) || pivots.len() > size, "{error}"),
        }
        let packed = ones(&(vec![pivots.len(); 2], DType::F32), device)?;
        ensure!(Lu::from_parts(&packed, &tensor).is_ok() == within(pivots.len()));
        Ok(())
    })
}
