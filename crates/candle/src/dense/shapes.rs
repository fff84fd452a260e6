//! Core's shape checks, on Candle's shapes and with its errors.

use batchlin_core::{Batch, Matrices, operands};
use candle_core::{Layout, Result, Shape};

use crate::check::OrCandle;

/// The batch dims, the rows and the columns.
pub(crate) fn matrices<'a>(
    op: &'static str,
    argument: &'static str,
    dims: &'a [usize],
) -> Result<(&'a [usize], usize, usize)> {
    operands::matrices(op, argument, dims).or_candle()
}

/// The batch dims and the length.
pub(crate) fn vectors<'a>(
    op: &'static str,
    argument: &'static str,
    dims: &'a [usize],
) -> Result<(&'a [usize], usize)> {
    operands::vectors(op, argument, dims).or_candle()
}

pub(crate) fn with(batch: &[usize], last: &[usize]) -> Shape {
    [batch, last].concat().into()
}

/// Vectors as matrices of one row, broadcast to `batch`.
pub(crate) fn rows(layout: &Layout, batch: &[usize]) -> Matrices {
    let (dims, strides, last) = (layout.dims(), layout.stride(), layout.dims().len() - 1);
    let batch = Batch::broadcast(&dims[..last], &strides[..last], batch);
    Matrices { batch, rows: 1, cols: dims[last], row_stride: 0, col_stride: strides[last] }
}
