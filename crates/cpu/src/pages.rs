//! Memory for results, at the least cost of fresh pages, which the system clears at their first touch. For a large
//! result that takes longer than computing it.

use std::mem::MaybeUninit;
use std::ops::Range;

use batchlin_core::{Error, Result};
use bytemuck::Pod;

use crate::memory::Shared;
use crate::parallel;

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// About the cycles that clearing a huge page takes.
const CLEARING_COST: usize = 300_000;

/// Asks for huge pages, which fault 512 times less often, under an allocation of ours.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn ask_for_huge_ones(start: *mut u8, bytes: usize) {
    #[cfg(target_os = "linux")]
    {
        let skip = start.align_offset(HUGE_PAGE);
        let whole = bytes.saturating_sub(skip) / HUGE_PAGE * HUGE_PAGE;
        if whole > 0 {
            // SAFETY: the range lies inside our allocation, and the advice changes no contents.
            // A refusal only costs speed.
            unsafe { libc::madvise(start.add(skip).cast(), whole, libc::MADV_HUGEPAGE) };
        }
    }
}

/// Whether the page at `address` is known to have been touched.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables, unused_mut))]
fn is_resident(address: *mut u8) -> bool {
    let mut resident = 0u8;
    #[cfg(target_os = "linux")]
    // SAFETY: one byte describes the one page asked about. Any address is harmless.
    unsafe {
        libc::mincore(address.map_addr(|at| at / HUGE_PAGE * HUGE_PAGE).cast(), 1, &mut resident)
    };
    resident & 1 == 1
}

/// Zeroes memory that holds nothing yet, each huge page from one thread.
pub(crate) fn zeroed<T: Pod>(memory: &mut [MaybeUninit<T>]) -> &mut [T] {
    if size_of_val(memory) < 2 * HUGE_PAGE {
        memory.fill(MaybeUninit::zeroed());
    } else {
        let bytes = Shared::uninit(memory).into_bytes();
        // SAFETY: these pages belong to this thread.
        for_pages(bytes, &|own| unsafe {
            bytes.at(own.start, own.len()).write_bytes(0, own.len())
        });
    }
    // SAFETY: zeros are a valid `T`.
    unsafe { memory.assume_init_mut() }
}

/// Faults a large, fresh buffer in, each huge page from one thread. This is for routines whose
/// threads all start within one page: the system would clear one for each, and keep only one.
///
/// # Safety
/// The buffer holds nothing yet, and no other thread accesses it.
pub(crate) unsafe fn touch(buffer: Shared<u8>) {
    let bytes = buffer.len();
    if bytes < 2 * HUGE_PAGE || is_resident(buffer.at(bytes - HUGE_PAGE, 1)) {
        return;
    }
    for_pages(buffer, &|own| {
        for at in own.step_by(PAGE) {
            // SAFETY: the caller vouches for the buffer, and these pages belong to this thread.
            unsafe { buffer.at(at, 1).write_volatile(0) };
        }
    });
}

/// Shares out a buffer's bytes, cut at huge pages.
fn for_pages(buffer: Shared<u8>, work: &(dyn Fn(Range<usize>) + Sync)) {
    let skew = buffer.at(0, 0).addr() % HUGE_PAGE;
    let pages = (skew + buffer.len()).div_ceil(HUGE_PAGE);
    let workers = parallel::workers(buffer.len() / HUGE_PAGE, CLEARING_COST);
    let edge = |page: usize| (page * HUGE_PAGE).saturating_sub(skew).min(buffer.len());
    parallel::for_ranges::<()>(pages, workers, &mut [], 0, &|own, _| {
        work(edge(own.start)..edge(own.end))
    });
}

/// An empty vector with room for `len` elements. Fill its spare capacity, then set its length.
///
/// # Errors
/// If the memory is not available.
pub(crate) fn allocate<T>(op: &'static str, len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    let mut vec = Vec::<T>::new();
    vec.try_reserve_exact(len).map_err(|_| Error::out_of_memory(op, bytes))?;
    ask_for_huge_ones(vec.as_mut_ptr().cast(), bytes);
    Ok(vec)
}

/// [`parallel::for_ranges`] with a workspace that holds nothing yet. Each thread zeroes its own part.
pub(crate) fn for_ranges_zeroed<W: Pod + Send>(
    units: usize,
    workers: usize,
    workspace: &mut [MaybeUninit<W>],
    scratch_len: usize,
    work: &(dyn Fn(Range<usize>, &mut [W]) + Sync),
) {
    let pieces = parallel::Pieces::new(units, workers, workspace.len(), scratch_len);
    parallel::on_each(pieces.workers, workspace, scratch_len, &|scratch| {
        let Some(first) = pieces.claim() else { return };
        let (scratch, later) = (zeroed(scratch), std::iter::from_fn(|| pieces.claim()));
        [first].into_iter().chain(later).for_each(|range| work(range, scratch))
    });
}

/// Calls `work` with a workspace of at least `bytes`, which holds nothing yet.
///
/// # Errors
/// If the memory is not available, or `work` fails.
pub(crate) fn with_workspace(
    op: &'static str,
    bytes: usize,
    work: impl FnOnce(&mut [MaybeUninit<u8>]) -> Result<()>,
) -> Result<()> {
    const ON_STACK: usize = 16 << 10;
    match bytes {
        ..=ON_STACK => work(&mut [MaybeUninit::uninit(); ON_STACK]),
        _ => work(allocate(op, bytes)?.spare_capacity_mut()),
    }
}
