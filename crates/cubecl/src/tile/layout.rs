//! Core's layouts, as kernel arguments.

use batchlin_core::Matrices;
use cubecl::prelude::*;

/// A map from an item's number to its offset: core's `Batch`, with at least one dim.
#[derive(CubeLaunch, CubeType)]
pub(crate) struct Walk {
    sizes: Sequence<usize>,
    strides: Sequence<usize>,
}

#[cube]
impl Walk {
    pub fn offset(&self, item: usize) -> usize {
        let last = comptime![self.strides.len() - 1];
        let mut rest = item;
        let mut offset = 0usize;
        #[unroll]
        for dim in 0..last {
            offset += rest % self.sizes[dim] * self.strides[dim];
            rest /= self.sizes[dim];
        }
        offset + rest * self.strides[last]
    }
}

/// From `(size, stride)` pairs, innermost first.
pub(crate) fn walk(dims: &[(usize, usize)]) -> WalkLaunch {
    let (mut sizes, mut strides) = (SequenceArg::new(), SequenceArg::new());
    for &(size, stride) in if dims.is_empty() { &[(1, 0)] } else { dims } {
        sizes.push(size);
        strides.push(stride);
    }
    WalkLaunch::new(sizes, strides)
}

/// Where the entries of a batch of matrices lie.
#[derive(CubeLaunch, CubeType)]
pub(crate) struct Strided {
    pub batch: Walk,
    pub row_stride: usize,
    pub col_stride: usize,
}

#[cube]
impl Strided {
    /// The offset of an entry in the matrix that begins at `start`.
    pub fn at(&self, start: usize, row: usize, col: usize) -> usize {
        start + row * self.row_stride + col * self.col_stride
    }
}

pub(crate) fn strided(layout: &Matrices) -> StridedLaunch {
    StridedLaunch::new(walk(layout.batch.dims()), layout.row_stride, layout.col_stride)
}

/// This unit's number in a grid of flat cubes.
#[cube]
pub(crate) fn unit_number() -> usize {
    CUBE_POS * CUBE_DIM_X as usize + UNIT_POS_X as usize
}

/// The same offset into shared memory, which a compiler now knows to be small. Since adding a constant
/// cannot wrap round, it folds that into the access.
#[cube]
pub(crate) fn small(offset: usize) -> usize {
    offset & 0xf_ffff
}
