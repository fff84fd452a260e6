//! Faulting fresh outputs in before the strips start.
//!
//! The strips of several threads begin within one huge page. If they met it fresh, the system would
//! clear a page for each of them and keep only one.

use std::mem::MaybeUninit;

use crate::memory::Shared;
use crate::parallel;

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// About the cycles that clearing a huge page takes.
const CLEARING_COST: usize = 300_000;

/// Writes to every page of a large buffer, to each huge page from one thread.
pub(super) fn touch<T>(buffer: &mut [MaybeUninit<T>]) {
    let bytes = size_of_val(buffer);
    if bytes < 2 * HUGE_PAGE {
        return;
    }
    let skew = buffer.as_ptr().addr() % HUGE_PAGE;
    let (buffer, pages) = (Shared::uninit(buffer).into_bytes(), (skew + bytes).div_ceil(HUGE_PAGE));
    parallel::for_ranges::<()>(
        pages,
        parallel::workers(pages, CLEARING_COST),
        &mut [],
        0,
        &|own, _| {
            let (start, end) =
                ((own.start * HUGE_PAGE).saturating_sub(skew), own.end * HUGE_PAGE - skew);
            for at in (start..end.min(bytes)).step_by(PAGE) {
                // SAFETY: the buffer holds nothing yet, and these pages belong to this thread.
                unsafe { buffer.at(at, 1).write_volatile(0) };
            }
        },
    );
}
