//! The kernels for the steps between products with orthonormal factors.

use crate::{COMMON, Kernel, Source};

const HEADERS: &[Source] = &[
    COMMON,
    source!("tile/limits.cuh"),
    source!("tile/scalar.cuh"),
    source!("tile/view.cuh"),
    source!("weigh/function.cuh"),
    source!("weigh/middle.cuh"),
];

/// Those steps alone.
pub static ENTRIES: Kernel =
    Kernel { entry: "weigh_entries", source: source!("weigh/entries.cu"), headers: HEADERS };

/// A whole gradient of small matrices.
pub static GRADIENT: Kernel =
    Kernel { entry: "weigh_gradient", source: source!("weigh/gradient.cu"), headers: HEADERS };
