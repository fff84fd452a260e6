//! The tasks that turn on a factor's diagonal, at any size.

use std::ops::Range;

use batchlin_core::filled;
use batchlin_core::ops::cholesky::Task;

use super::call::Call;
use crate::simd::Float;

/// `Σ log |x|`, with few logarithms.
#[inline(always)]
pub(super) fn log_product(entries: impl Iterator<Item = f64>) -> f64 {
    const MODERATE: Range<f64> = 1e-150..1e150;
    let (mut sum, mut product) = (0.0, 1.0f64);
    for x in entries.map(f64::abs) {
        if MODERATE.contains(&x) && MODERATE.contains(&(product * x)) {
            product *= x;
        } else {
            (sum, product) = (sum + product.ln(), x);
        }
    }
    sum + product.ln()
}

/// # Safety
/// No other thread has any of these items.
pub(super) unsafe fn run<T: Float>(call: &Call, items: Range<usize>) {
    let (layout, result) = (&call.problem.a.layout, filled(call.results[0]));
    let (n, all) = (layout.rows, call.a.raw(0, layout.span()));
    for item in items {
        let start = layout.batch.offset(item);
        // SAFETY: `raw` has checked the span of the layout.
        let entry =
            |i, j| unsafe { all.get::<T>(start + i * layout.row_stride + j * layout.col_stride) };
        // SAFETY: `raw` checks the bounds, and the caller vouches for the item.
        unsafe {
            if call.problem.task == Task::LogDet {
                let logdet = 2.0 * log_product((0..n).map(|k| entry(k, k).as_()));
                result.raw(item, 1).set(0, T::of(logdet));
                continue;
            }
            let failed = (0..n).position(|k| entry(k, k) == T::zero() || !entry(k, k).is_finite());
            call.set_info(item, failed.map_or(0, |k| k + 1));
            let to = result.raw(item * n * n, n * n).assuming::<T, true>();
            for i in 0..n {
                let (stored, rest) =
                    if failed.is_some() { (0, T::nan()) } else { (i + 1, T::zero()) };
                (0..stored).for_each(|j| to.set(i * n + j, entry(i, j)));
                (stored..n).for_each(|j| to.set(i * n + j, rest));
            }
        }
    }
}
