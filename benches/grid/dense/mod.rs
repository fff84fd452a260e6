//! The rows for LU, Cholesky and products.

mod buffers;
mod faer_peer;
pub mod verify;
mod work;

use candle_core::{DType, Device};

use crate::case::Case;
use crate::peers::{CUBLAS, Language, Program};

const FRAMEWORKS: &str = include_str!("../../peers/dense.py");
const PEERS: &[Program] = &[
    CUBLAS,
    Program {
        name: "mkl",
        file: "dense_mkl.cpp",
        source: include_str!("../../peers/dense_mkl.cpp"),
        language: Language::Mkl,
    },
    Program { name: "torch", file: "dense.py", source: FRAMEWORKS, language: Language::Python },
    Program { name: "jax", file: "dense.py", source: FRAMEWORKS, language: Language::Python },
];

const LU_SIZES: [usize; 13] = [3, 4, 8, 12, 16, 24, 32, 48, 64, 100, 128, 256, 512];
const LU_TARGETS_F32: [f64; 13] = [2.5, 2.0, 2.4, 3.0, 3.0, 2.7, 2.5, 4.0, 4.0, 2.5, 2.5, 2.3, 2.5];
const LU_TARGETS_F64: [f64; 13] = [1.7, 1.5, 1.9, 2.5, 2.3, 2.0, 1.8, 3.0, 3.0, 2.0, 2.0, 1.8, 1.8];

const OTHER_SIZES: [usize; 7] = [4, 8, 16, 32, 64, 128, 256];
/// The GPU's targets in f32, up to 128.
const OTHER_TARGETS: [(&str, [f64; 6]); 6] = [
    ("solve", [5.0, 5.0, 5.0, 5.0, 5.0, 3.0]),
    ("inv", [6.0, 6.0, 6.0, 6.0, 6.0, 4.0]),
    ("slogdet", [3.5; 6]),
    ("solve_grad", [3.0, 3.0, 2.5, 2.5, 3.0, 3.0]),
    ("lu_grad", [4.0, 4.0, 4.0, 4.0, 4.0, 2.5]),
    ("permutation", [5.0; 6]),
];

const SMALL_SIZES: [usize; 8] = [3, 4, 6, 8, 16, 32, 64, 128];

fn cpu_target(op: &str, n: usize) -> Option<f64> {
    let targets = if op == "lu" { [4.0, 2.5, 1.7, 1.3, 1.0] } else { [4.0, 3.0, 2.0, 1.5, 1.0] };
    (op != "permutation")
        .then(|| targets[[8, 16, 32, 128].iter().filter(|&&limit| n > limit).count()])
}

/// The grid's cases, or with `sizes` the same operations at those.
pub fn cases(device: &Device, sizes: &[usize]) -> Vec<Case> {
    let gpu = device.is_cuda();
    let elements: usize = if gpu { 1 << 26 } else { 1 << 22 };
    let case = |op, dtype, size, batch, target| Case {
        op,
        dtype,
        size,
        batch,
        target,
        peers: PEERS,
        prepare: work::prepare,
    };
    let mut cases = Vec::new();
    let mut row = |op, dtype, grid: &[usize], targets: &[f64]| {
        for &n in if sizes.is_empty() { grid } else { sizes } {
            let listed = grid
                .iter()
                .position(|&size| size == n)
                .and_then(|place| targets.get(place).copied());
            let target = if gpu { listed } else { cpu_target(op, n) };
            cases.push(case(op, dtype, n, (elements / (n * n).max(1)).max(1), target));
        }
    };
    row("lu", DType::F32, &LU_SIZES, &LU_TARGETS_F32);
    row("lu", DType::F64, &LU_SIZES, &LU_TARGETS_F64);
    for (op, targets) in OTHER_TARGETS {
        row(op, DType::F32, &OTHER_SIZES, &targets);
        if op != "permutation" {
            row(op, DType::F64, &OTHER_SIZES, &[]);
        }
    }

    // Cholesky's rows have a quarter of the entries on a GPU.
    for (op, entries) in [
        ("bmm", elements),
        ("bmm_ta", elements),
        ("bmm_tb", elements),
        ("bmm_shared", elements),
        ("bmm_grad", elements),
        ("matvec", elements),
        ("cholesky", elements.min(1 << 24)),
        ("cholesky_solve", elements.min(1 << 24)),
        ("cholesky_grad", elements.min(1 << 24)),
        ("cholesky_solve_grad", elements.min(1 << 24)),
    ] {
        for dtype in [DType::F32, DType::F64] {
            for &n in if sizes.is_empty() { &SMALL_SIZES[..] } else { sizes } {
                cases.push(case(op, dtype, n, (entries / (n * n).max(1)).max(1), None));
            }
        }
    }
    for n in [1024, 2048, 4096].into_iter().filter(|n| sizes.is_empty() || sizes.contains(n)) {
        cases.push(case("one_cholesky", DType::F32, n, 1, None));
    }

    let mut single = |op, dtype, size, batch, target| {
        if sizes.is_empty() || sizes.contains(&size) {
            cases.push(case(op, dtype, size, batch, Some(target)));
        }
    };
    if gpu {
        for (op, size, batch) in [
            ("small_lu", 8, 64),
            ("small_solve", 8, 64),
            ("small_lu", 32, 256),
            ("small_solve", 32, 256),
        ] {
            single(op, DType::F32, size, batch, 2.0);
        }
        single("triangular_64", DType::F32, 64, elements / (64 * 64), 2.0);
        single("triangular_128", DType::F32, 64, elements / (64 * 64), 2.0);
    } else {
        single("small_lu", DType::F32, 8, 1, 3.0);
    }
    let oblong = elements / (4 * 256 * 256);
    for (op, size, batch) in [
        ("one_lu", 2048, 1),
        ("one_lu", 4096, 1),
        ("one_solve", 2048, 1),
        ("one_inv", 2048, 1),
        ("tall_lu", 256, oblong),
        ("wide_lu", 256, oblong),
    ] {
        single(op, DType::F32, size, batch, 1.0);
        single(op, DType::F64, size, batch, 1.0);
    }
    for &n in if sizes.is_empty() { &[8] } else { sizes }.iter().filter(|_| !gpu) {
        let case = case("buffer_lu", DType::F32, n, 1, Some(1.0));
        cases.push(Case { prepare: buffers::prepare, ..case });
    }
    cases
}
