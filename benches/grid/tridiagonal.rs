//! The rows for tridiagonal systems.

use candle_core::Device;

use crate::case::Case;

/// The grid's cases, or with `sizes` the same operations at those.
pub fn cases(_: &Device, _: &[usize]) -> Vec<Case> {
    Vec::new()
}
