//! The kernels for LU, what is computed from it, and permutations.

use crate::{COMMON, Kernel, Source};

const ON_CHIP_HEADERS: &[Source] = &[
    COMMON,
    source!("dense/copy.cuh"),
    source!("dense/cofactors.cuh"),
    source!("dense/diagonal.cuh"),
    source!("dense/norms.cuh"),
    source!("dense/factor.cuh"),
    source!("dense/job.cuh"),
    source!("dense/scalar.cuh"),
    source!("dense/substitute.cuh"),
    source!("dense/team.cuh"),
    source!("dense/triangles.cuh"),
];

const LARGE_HEADERS: &[Source] = &[
    COMMON,
    source!("cluster.cuh"),
    source!("dense/copy.cuh"),
    source!("dense/cofactors.cuh"),
    source!("dense/diagonal.cuh"),
    source!("dense/norms.cuh"),
    source!("dense/job.cuh"),
    source!("dense/scalar.cuh"),
    source!("dense/triangles.cuh"),
    source!("dense/large/factored.cuh"),
    source!("dense/large/mailbox.cuh"),
    source!("dense/large/stage.cuh"),
    source!("dense/large/strip.cuh"),
    source!("dense/large/tile.cuh"),
    source!("dense/large/window.cuh"),
];

/// Every task on matrices that fit in shared memory.
pub static ON_CHIP: Kernel = Kernel {
    entry: "dense_on_chip",
    source: source!("dense/on_chip.cu"),
    headers: ON_CHIP_HEADERS,
};

const fn large(entry: &'static str, source: Source) -> Kernel {
    Kernel { entry, source, headers: LARGE_HEADERS }
}

/// LU of a panel of a larger matrix, on chip.
pub static PANEL: Kernel = large("dense_panel", source!("dense/large/panel.cu"));

/// LU of a panel that is too tall for that.
pub static TALL_PANEL: Kernel = large("dense_tall_panel", source!("dense/large/tall_panel.cu"));

/// The copy, swaps, solves and products around the panels.
pub static UPDATE: Kernel = large("dense_update", source!("dense/large/update.cu"));

/// Solves, inverses, determinants and gradients from larger factors.
pub static APPLY: Kernel = large("dense_apply", source!("dense/large/apply.cu"));

/// One step of their substitutions, for a few matrices.
pub static WAVE: Kernel = large("dense_wave", source!("dense/large/wave.cu"));

/// Their condition numbers.
pub static CONDITION: Kernel = large("dense_condition", source!("dense/large/condition.cu"));

/// Checks and converts pivots, and makes permutations.
pub static PERMUTATION: Kernel =
    Kernel { entry: "permutation", source: source!("permutation.cu"), headers: &[COMMON] };
