//! A rayon loop over faer, with scratch for each thread and outputs that are allocated beforehand.

use std::sync::Mutex;

use anyhow::Result;
use candle_core::{DType, Tensor, WithDType};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::lu::partial_pivoting::{factor, inverse, solve};
use faer::traits::RealField;
use faer::{Mat, MatMut, MatRef, Par};
use rayon::prelude::*;

type Run = Box<dyn Fn() -> Result<()>>;

#[derive(Clone, Copy, PartialEq)]
enum Op {
    Lu,
    Solve,
    Inv,
    Slogdet,
    Cholesky,
}

pub fn prepare(op: &str, inputs: &[Tensor]) -> Result<Option<Run>> {
    let op = match op {
        "lu" => Op::Lu,
        "solve" => Op::Solve,
        "inv" => Op::Inv,
        "slogdet" => Op::Slogdet,
        "cholesky" => Op::Cholesky,
        _ => return Ok(None),
    };
    if inputs[0].dtype() == DType::F64 {
        typed::<f64>(op, inputs)
    } else {
        typed::<f32>(op, inputs)
    }
    .map(Some)
}

/// Reads the matrices as column-major, which is faer's fast layout.
fn typed<T: WithDType + RealField + num_traits::Float>(op: Op, inputs: &[Tensor]) -> Result<Run> {
    let (batch, n, _) = inputs[0].dims3()?;
    let flat = |tensor: &Tensor| tensor.flatten_all()?.to_vec1::<T>();
    let (a, b) = (flat(&inputs[0])?, inputs.get(1).map(flat).transpose()?.unwrap_or_default());
    let width = match op {
        Op::Lu | Op::Inv | Op::Cholesky => n * n,
        Op::Solve => n,
        Op::Slogdet => 1,
    };
    let results = Mutex::new(vec![T::zero(); batch * width]);
    let scratch = move || {
        let needs = factor::lu_in_place_scratch::<u32, T>(n, n, Par::Seq, Default::default())
            .or(solve::solve_in_place_scratch::<u32, T>(n, n, Par::Seq))
            .or(llt::cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default()))
            .or(inverse::inverse_scratch::<u32, T>(n, Par::Seq));
        (MemBuffer::new(needs), Mat::<T>::zeros(n, n), vec![0u32; n], vec![0u32; n])
    };
    Ok(Box::new(move || {
        let mut results = results.lock().unwrap();
        results.par_chunks_mut(width).enumerate().for_each_init(
            scratch,
            |(memory, copy, forward, back), (item, result)| {
                let stack = MemStack::new(memory);
                let mut lu = if matches!(op, Op::Lu | Op::Cholesky) {
                    MatMut::from_column_major_slice_mut(result, n, n)
                } else {
                    copy.as_mut()
                };
                lu.copy_from(MatRef::from_column_major_slice(&a[item * n * n..][..n * n], n, n));
                if op == Op::Cholesky {
                    let (plain, tuning) = (Default::default(), Default::default());
                    llt::cholesky_in_place(lu, plain, Par::Seq, stack, tuning).expect("positive");
                    return;
                }
                let (_, order) =
                    factor::lu_in_place(lu, forward, back, Par::Seq, stack, Default::default());
                let lu = copy.as_ref();
                match op {
                    Op::Lu | Op::Cholesky => {}
                    Op::Solve => {
                        result.copy_from_slice(&b[item * n..][..n]);
                        solve::solve_in_place(
                            lu,
                            lu,
                            order,
                            MatMut::from_column_major_slice_mut(result, n, 1),
                            Par::Seq,
                            stack,
                        );
                    }
                    Op::Inv => inverse::inverse(
                        MatMut::from_column_major_slice_mut(result, n, n),
                        lu,
                        lu,
                        order,
                        Par::Seq,
                        stack,
                    ),
                    Op::Slogdet => {
                        result[0] = (0..n).fold(T::zero(), |sum, k| {
                            sum + num_traits::Float::ln(num_traits::Float::abs(lu[(k, k)]))
                        })
                    }
                }
            },
        );
        Ok(())
    }))
}
