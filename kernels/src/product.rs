//! The kernels for products of matrices.

use crate::{COMMON, Kernel, Source};

const HEADERS: &[Source] = &[
    COMMON,
    source!("tile/copy.cuh"),
    source!("tile/scalar.cuh"),
    source!("tile/staged.cuh"),
    source!("tile/view.cuh"),
    source!("product/job.cuh"),
];

/// Tiles of the result, or parts of their sums.
pub static TILES: Kernel =
    Kernel { entry: "product_tiles", source: source!("product/tiles.cu"), headers: HEADERS };

/// Adds those parts.
pub static PARTS: Kernel =
    Kernel { entry: "product_parts", source: source!("product/parts.cu"), headers: HEADERS };
