//! The runner, and the random operands that the properties share.

use std::fmt::Debug;

use anyhow::{Result, anyhow};
use candle_core::{DType, Device, Tensor};
use proptest::prelude::{Strategy, TestCaseError};
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use crate::kit::tensor;

/// Tries the same `cases` values in every run, and shrinks the first that fails.
pub fn check<T: Debug>(
    cases: u32,
    strategy: impl Strategy<Value = T>,
    property: impl Fn(T) -> Result<()>,
) -> Result<()> {
    let asked = std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok());
    let config = Config {
        cases: asked.unwrap_or(cases),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
        .run(&strategy, |case| {
            property(case).map_err(|error| TestCaseError::fail(format!("{error:#}")))
        })
        .map_err(|error| anyhow!("{error}"))
}

pub fn float() -> impl Strategy<Value = DType> {
    select(vec![DType::F32, DType::F64, DType::F32, DType::F64, DType::F16, DType::BF16])
}

/// Up to five batch dims, which may be empty, or fill a vector and part of the next.
pub fn batch() -> impl Strategy<Value = Vec<usize>> {
    select(vec![
        vec![],
        vec![1],
        vec![3],
        vec![19],
        vec![2, 3],
        vec![2, 9],
        vec![4, 1],
        vec![0],
        vec![2, 0],
        vec![1, 1, 1],
        vec![2, 1, 3, 1],
        vec![2, 2, 1, 2, 2],
    ])
}

/// The smallest positive number.
pub fn smallest(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => f64::from_bits(1),
        DType::F32 => f32::from_bits(1).into(),
        DType::F16 => half::f16::from_bits(1).to_f64(),
        _ => half::bf16::from_bits(1).to_f64(),
    }
}

/// In half of all calls, puts special values at a few places. Returns whether it did.
pub fn sprinkle(rng: &mut StdRng, values: &mut [f64], dtype: DType) -> bool {
    let tiny = smallest(dtype);
    let specials = [0.0, -0.0, tiny, -96.0 * tiny, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    if values.is_empty() || rng.random_bool(0.5) {
        return false;
    }
    let (kinds, count) = (&specials[..*[2, 4, 7].choose(rng).unwrap()], [1, 3, 2 * values.len()]);
    for _ in 0..*count.choose(rng).unwrap() {
        values[rng.random_range(0..values.len())] = *kinds.choose(rng).unwrap();
    }
    true
}

/// A tensor of these row-major values whose dims lie in memory in any order, perhaps among NaNs.
pub fn view(
    rng: &mut StdRng,
    values: &[f64],
    dims: &[usize],
    dtype: DType,
    device: &Device,
) -> Result<Tensor> {
    let mut order: Vec<_> = (0..dims.len()).collect();
    if rng.random_bool(0.4) {
        order.shuffle(rng);
    }
    let padded = rng.random_bool(0.4);
    let margins: Vec<_> =
        dims.iter().map(|_| usize::from(padded && rng.random_bool(0.6))).collect();
    let stored: Vec<_> = order.iter().map(|&dim| dims[dim] + 2 * margins[dim]).collect();
    let mut memory = vec![f64::NAN; stored.iter().product()];
    for (at, &value) in values.iter().enumerate() {
        let index = unravel(at, dims);
        memory[order
            .iter()
            .zip(&stored)
            .fold(0, |at, (&dim, size)| at * size + index[dim] + margins[dim])] = value;
    }
    let mut view = tensor(memory, stored, dtype, device)?;
    if !order.is_sorted() {
        let mut back: Vec<_> = (0..dims.len()).collect();
        back.sort_by_key(|&place| order[place]);
        view = view.permute(back)?;
    }
    (0..dims.len()).try_fold(view, |view, dim| Ok(view.narrow(dim, margins[dim], dims[dim])?))
}

/// The index in each dim of the `at`-th element.
pub fn unravel(mut at: usize, dims: &[usize]) -> Vec<usize> {
    let mut index = vec![0; dims.len()];
    for (index, size) in index.iter_mut().zip(dims).rev() {
        (*index, at) = (at % size, at / size);
    }
    index
}

/// The element of an operand with `dims` that broadcasting puts at `index`.
pub fn broadcast_place(index: &[usize], dims: &[usize]) -> usize {
    dims.iter().zip(index).fold(0, |at, (&size, &index)| at * size + index.min(size - 1))
}

/// `dims`, with some of them 1.
pub fn shared(rng: &mut StdRng, dims: &[usize]) -> Vec<usize> {
    dims.iter().map(|&size| if rng.random_bool(0.25) { 1 } else { size }).collect()
}
