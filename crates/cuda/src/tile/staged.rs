//! How a few matrices lie in shared memory, and how wide the accesses that move them can be.

use batchlin_core::{Batch, Element, Matrices};

use super::Placed;

/// Mirrors `Staged` in `tile/staged.cuh`. All is counted in entries.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Staged {
    pub slots: usize,
    rows: usize,
    cols: usize,
    pitch: usize,
    stride: usize,
    /// The entries in 16 bytes.
    widest: usize,
}

impl Staged {
    /// One slot. Threads that read the same place of different slots, or of different rows if
    /// `by_rows`, meet in no bank: those lie an odd number of the widest accesses apart.
    pub fn new([rows, cols]: [usize; 2], by_rows: bool, compute: Element) -> Self {
        let widest = 16 / compute.bytes();
        let odd = |len: usize, wanted: bool| match wanted && cols.is_multiple_of(widest) {
            true => ((len / widest) | 1) * widest,
            false => len,
        };
        let pitch = odd(cols, by_rows && rows > 1);
        Self { slots: 1, rows, cols, pitch, stride: odd(rows * pitch, true), widest }
    }

    /// Without gaps, if a row is at most a sector of 32 bytes. Gaps split the copies of such rows, which
    /// costs more than the banks do.
    #[must_use]
    pub fn packed_if_narrow(self) -> Self {
        let packed = Self { pitch: self.cols, stride: self.rows * self.cols, ..self };
        if self.cols <= 2 * self.widest { packed } else { self }
    }

    #[must_use]
    pub fn times(self, slots: usize) -> Self {
        Self { slots, ..self }
    }

    pub fn bytes(&self) -> usize {
        (self.slots * self.stride).div_ceil(self.widest) * 16
    }

    /// The macro for a tile of `matrices`, whose slots walk through `batch`, and whose blocks may
    /// start anywhere in the `others` too.
    pub fn code(&self, matrices: &Placed, batch: &Batch, others: &Batch) -> u64 {
        let Matrices { rows, cols, row_stride, col_stride, .. } = matrices.layout;
        let steps = |batch: &Batch| batch.dims().iter().fold(0, |all, dim| all | dim.1);
        let start = (matrices.address as usize / matrices.element.bytes()) | steps(others);
        let is_flat = [rows, cols, rows * cols] == [self.rows, self.cols, self.stride]
            && matrices.layout.has_dense_items()
            && batch.has_stride(self.stride)
            && (start | (self.slots * self.stride)).is_multiple_of(self.widest);
        let offsets =
            start | steps(batch) | cols | self.cols | if rows > 1 { row_stride } else { 0 };
        let width = match (is_flat, col_stride) {
            (true, _) => 0,
            (false, 1) => 1 << (offsets | self.widest).trailing_zeros(),
            (false, _) => 1,
        };
        let fields = [
            (self.slots, 0),
            (self.rows, 9),
            (self.cols, 18),
            (self.pitch, 27),
            (self.stride, 36),
            (width, 52),
        ];
        fields.into_iter().map(|(value, shift)| (value as u64) << shift).sum()
    }

    /// The same for matrices with one batch.
    pub fn code_for(&self, matrices: &Placed) -> u64 {
        self.code(matrices, &matrices.layout.batch, &Batch::default())
    }
}
