//! A few small matrices in a cube's shared memory, row by row.

use batchlin_core::Matrices;
use cubecl::prelude::*;

use super::layout::Strided;
use crate::launch::UNITS;

/// Their number and their shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slots {
    pub count: usize,
    pub rows: usize,
    pub cols: usize,
    /// Whether their entries lie closer down the columns in global memory.
    turned: bool,
}

impl Slots {
    pub fn new(layout: &Matrices, count: usize) -> Self {
        let Matrices { rows, cols, row_stride, col_stride, .. } = *layout;
        Self { count, rows, cols, turned: row_stride < col_stride }
    }

    /// It is odd, so that a column meets in no bank.
    pub fn pitch(&self) -> usize {
        self.cols | 1
    }

    pub fn len(&self) -> usize {
        self.count * self.rows * self.pitch()
    }
}

/// Fills the slots from item `first` on. Those beyond the batch repeat its last item.
#[cube]
pub(crate) fn load<F: Float>(
    from: &[F],
    layout: &Strided,
    tile: &mut Shared<[F]>,
    first: usize,
    count: usize,
    #[comptime] slots: Slots,
) {
    let (rows, cols) = (comptime![slots.rows], comptime![slots.cols]);
    let len = comptime![slots.count * rows * cols];
    // A unit starts this many reads before it waits for one. Those past the end repeat the last.
    let together = comptime![len.div_ceil(UNITS).min(8)];
    for own in range_stepped(UNIT_POS_X as usize, len, comptime![together * UNITS]) {
        let mut entries = Array::<F>::new(together);
        let mut places = Array::<usize>::new(together);
        #[unroll]
        for read in 0..together {
            let at = min(own + read * UNITS, comptime![len - 1]);
            let slot = at / comptime![rows * cols];
            let row = if comptime![slots.turned] { at % rows } else { at / cols % rows };
            let col = if comptime![slots.turned] { at / rows % cols } else { at % cols };
            entries[read] =
                from[layout.at(layout.batch.offset(min(first + slot, count - 1)), row, col)];
            places[read] = (slot * rows + row) * comptime![slots.pitch()] + col;
        }
        #[unroll]
        for read in 0..together {
            if own + read * UNITS < len {
                tile[places[read]] = entries[read];
            }
        }
    }
}
