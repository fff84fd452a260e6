//! A batch of matrices as a kernel's argument.

use batchlin_core::{Element, Matrices, Result};
use cudarc::driver::CudaStream;

use crate::runtime::{BatchMap, Buffer};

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

/// Matrices at an address, from which they have been checked to lie in a buffer.
#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub address: u64,
    pub layout: Matrices,
    pub element: Element,
}

impl Placed {
    pub fn view(&self, op: &'static str, name: &'static str) -> Result<View> {
        View::new(op, name, self.address, &self.layout)
    }

    #[must_use]
    pub fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// Whether its entries lie closer down its columns than along its rows.
    pub fn is_turned(&self) -> bool {
        let Matrices { rows, cols, row_stride, col_stride, .. } = self.layout;
        rows > 1 && (cols == 1 || row_stride == 1 && col_stride != 1)
    }

    /// `rows × cols` entries of each matrix, from (`top`, `left`).
    pub fn block(&self, [top, left]: [usize; 2], [rows, cols]: [usize; 2]) -> Self {
        let offset = top * self.layout.row_stride + left * self.layout.col_stride;
        let address = self.address + (offset * self.element.bytes()) as u64;
        Self { address, layout: Matrices { rows, cols, ..self.layout.clone() }, ..*self }
    }
}

impl Buffer<'_> {
    /// Checks that it holds these matrices, on the stream's device.
    pub(crate) fn place(
        &self,
        op: &'static str,
        name: &'static str,
        layout: &Matrices,
        element: Element,
        stream: &CudaStream,
    ) -> Result<Placed> {
        self.require(op, name, layout.span(), element.bytes(), stream)?;
        Ok(Placed { address: self.address, layout: layout.clone(), element })
    }
}
