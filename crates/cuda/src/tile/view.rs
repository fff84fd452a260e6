//! A batch of matrices as a kernel's argument.

use batchlin_core::{Matrices, Result};

use crate::runtime::BatchMap;

/// Mirrors `View` in `tile/view.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct View {
    pub data: u64,
    row_stride: u64,
    col_stride: u64,
    batch: BatchMap,
}

impl View {
    pub fn new(op: &'static str, name: &'static str, data: u64, layout: &Matrices) -> Result<Self> {
        let (row_stride, col_stride) = (layout.row_stride as u64, layout.col_stride as u64);
        Ok(Self { data, row_stride, col_stride, batch: BatchMap::new(op, name, &layout.batch)? })
    }
}
