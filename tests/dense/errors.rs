//! Bad input gives an error that names the operation, the argument and what came.

use anyhow::Result;
use batchlin::candle::ops::{LuOp, PivotsToPermutationOp};
use batchlin::candle::{LinalgExt, Lu, identity_permutation};
use batchlin::{Pivoting, Triangle};
use candle_core::{DType, Device, Tensor};

on_every_device!(
    wrong_shapes_are_named,
    wrong_dtypes_are_named,
    wrong_pivots_are_named,
    an_op_runs_once
);

#[track_caller]
pub fn assert_names<T, E: std::fmt::Display>(result: Result<T, E>, parts: &[&str]) {
    let message = result.err().expect("an error").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}

fn wrong_shapes_are_named(device: &Device) -> Result<()> {
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32, device).unwrap();
    assert_names(ones(&[3]).lu(), &["lu: a", "rank 2", "[3]"]);
    assert_names(ones(&[]).det(), &["det: a", "rank 2", "[]"]);
    assert_names(ones(&[2, 3]).inv(), &["inv: a", "square", "[2, 3]"]);
    assert_names(ones(&[2, 3]).lu()?.rcond(), &["rcond", "square", "[2, 3]"]);
    assert_names(ones(&[2, 3]).solve(&ones(&[2, 1])), &["solve: a", "square", "[2, 3]", "[2, 1]"]);
    assert_names(ones(&[3, 3]).solve(&ones(&[3])), &["solve: b", "[3, 3]", "[3]"]);
    assert_names(
        ones(&[3, 3]).lu()?.solve_vec(&ones(&[3, 1])),
        &["solve_vec: b", "[3, 3]", "[3, 1]"],
    );
    assert_names(
        ones(&[3, 3]).solve_triangular(&ones(&[4, 2]), Triangle::Lower),
        &["solve_triangular: b", "[3, 3]", "[4, 2]"],
    );
    assert_names(
        ones(&[2, 3, 3]).solve(&ones(&[5, 3, 1])),
        &["broadcast", "[2, 3, 3]", "[5, 3, 1]"],
    );
    assert_names(
        ones(&[3, 3]).lu()?.with_packed(&ones(&[2, 2])),
        &["with_packed", "[3, 3]", "[2, 2]"],
    );
    let vast = |shape: &[usize]| ones(&[2, 2]).broadcast_as(shape).unwrap();
    assert_names(vast(&[1 << 31, 1, 2, 2]).solve(&vast(&[1 << 31, 2, 2])), &["solve", "at most"]);
    assert_names(
        identity_permutation(1 << 32, DType::I32, device),
        &["identity_permutation", "4294967296", "i32"],
    );
    Ok(())
}

fn wrong_dtypes_are_named(device: &Device) -> Result<()> {
    let ones = |dtype| Tensor::ones((2, 2), dtype, device).unwrap();
    assert_names(ones(DType::I64).lu(), &["lu: a", "I64"]);
    assert_names(ones(DType::U8).slogdet(), &["slogdet: a", "U8"]);
    assert_names(ones(DType::F32).solve(&ones(DType::F64)), &["solve: b", "F32", "F64"]);
    assert_names(ones(DType::F16).solve(&ones(DType::BF16)), &["solve: b", "F16", "BF16"]);
    assert_names(ones(DType::F64).lu()?.solve(&ones(DType::F16)), &["solve: b", "F64", "F16"]);
    assert_names(
        ones(DType::F32).pivots_to_permutation(2),
        &["pivots_to_permutation: pivots", "F32"],
    );
    assert_names(
        identity_permutation(2, DType::U8, device),
        &["identity_permutation: dtype", "U8"],
    );
    Ok(())
}

fn wrong_pivots_are_named(device: &Device) -> Result<()> {
    let (packed, pivots) = (Tensor::ones((3, 2), DType::F32, device)?, |values: &[i64]| {
        Tensor::new(values, device).unwrap()
    });
    assert_names(Lu::from_parts(&packed, &pivots(&[7, 1])), &["from_parts", "0..3", "got 7"]);
    assert_names(Lu::from_parts(&packed, &pivots(&[-1, 1])), &["from_parts", "got -1"]);
    assert_names(Lu::from_lapack(&packed, &pivots(&[3, 0])), &["from_lapack", "1..4", "got 0"]);
    assert_names(
        Lu::from_parts(&packed, &pivots(&[0, 1, 2])),
        &["from_parts: pivots", "[3, 2]", "[3]"],
    );
    assert_names(pivots(&[0, 0]).pivots_to_permutation(1), &["size", "2", "got 1"]);
    assert_names(Tensor::new(0u32, device)?.pivots_to_permutation(1), &["pivots", "rank 1"]);
    Ok(())
}

fn an_op_runs_once(device: &Device) -> Result<()> {
    let (a, op) = (Tensor::ones((2, 2), DType::F32, device)?, LuOp::new(Pivoting::Partial));
    assert_eq!(a.apply_op1_no_bwd(&op)?.to_vec2::<f32>()?, [[1., 1.], [1., 0.]]);
    assert_names(op.apply(&a), &["lu", "already run"]);
    let (pivots, op) = (Tensor::new(&[1u32], device)?, PivotsToPermutationOp::new(2));
    assert_eq!(pivots.apply_op1_no_bwd(&op)?.to_vec1::<u32>()?, [1, 0]);
    assert_names(op.apply(&pivots), &["pivots_to_permutation", "already run"]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU and the `cuda` feature"]
fn cuda_and_cpu_operands_do_not_mix() -> Result<()> {
    let (a, b) = (
        Tensor::eye(2, DType::F32, &Device::new_cuda(0)?)?,
        Tensor::eye(2, DType::F32, &Device::Cpu)?,
    );
    assert_names(a.solve(&b), &["solve: b", "Cuda", "Cpu"]);
    assert_names(Lu::from_parts(&b, a.lu()?.pivots()), &["from_parts: pivots", "Cuda", "Cpu"]);
    Ok(())
}
