//! The kernels for LU, what is computed from it, and permutations.

use crate::{COMMON, Kernel, Source};

const HEADERS: &[Source] = &[
    COMMON,
    source!("dense/job.cuh"),
    source!("dense/scalar.cuh"),
    source!("dense/diagonal.cuh"),
    source!("dense/team.cuh"),
    source!("dense/factor.cuh"),
    source!("dense/substitute.cuh"),
];

/// Every task on matrices that fit in shared memory.
pub static ON_CHIP: Kernel =
    Kernel { entry: "dense_on_chip", source: source!("dense/on_chip.cu"), headers: HEADERS };

/// LU of larger matrices.
pub static LARGE_FACTOR: Kernel = Kernel {
    entry: "dense_large_factor",
    source: source!("dense/large_factor.cu"),
    headers: HEADERS,
};

/// Solves, inverses and determinants from larger factors.
pub static LARGE_APPLY: Kernel = Kernel {
    entry: "dense_large_apply",
    source: source!("dense/large_apply.cu"),
    headers: HEADERS,
};

/// Checks and converts pivots, and makes permutations.
pub static PERMUTATION: Kernel =
    Kernel { entry: "permutation", source: source!("permutation.cu"), headers: &[COMMON] };
