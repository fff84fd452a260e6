//! Keeping down the cost of fresh pages, which the system clears at their first touch. For a large
//! result that takes longer than computing it.

use crate::memory::Shared;
use crate::parallel;

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// About the cycles that clearing a huge page takes.
const CLEARING_COST: usize = 300_000;

/// At the first large allocation, makes glibc reuse freed blocks of up to 256 MiB, unless it has
/// been tuned through the environment or `BATCHLIN_KEEP_MEMORY` is `0`.
///
/// By itself it returns every block of 32 MiB or more to the system, and smaller ones as soon as a
/// few are free together.
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), allow(unused_variables))]
pub(crate) fn keep_freed_memory(bytes: usize) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if bytes >= 2 * HUGE_PAGE {
        const LARGEST_KEPT: libc::c_int = 256 << 20;
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| {
            let declined = std::env::vars_os().any(|(name, value)| {
                let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
                match &*name {
                    "BATCHLIN_KEEP_MEMORY" => value == "0",
                    "GLIBC_TUNABLES" => value.contains("glibc.malloc."),
                    // The variables for the thresholds end like this, and the one for arenas does not.
                    _ => name.starts_with("MALLOC_") && name.ends_with('_'),
                }
            });
            // SAFETY: it takes the allocator's lock, and changes only where later blocks come from.
            // An older glibc refuses the first value, and is then left alone.
            unsafe {
                if !declined && libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_KEPT) == 1 {
                    libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGEST_KEPT);
                }
            }
        });
    }
}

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
    let skew = buffer.at(0, 0).addr() % HUGE_PAGE;
    let pages = (skew + bytes).div_ceil(HUGE_PAGE);
    let workers = parallel::workers(pages, CLEARING_COST);
    parallel::for_ranges::<()>(pages, workers, &mut [], 0, &|own, _| {
        let (start, end) =
            ((own.start * HUGE_PAGE).saturating_sub(skew), own.end * HUGE_PAGE - skew);
        for at in (start..end.min(bytes)).step_by(PAGE) {
            // SAFETY: the caller vouches for the buffer, and these pages belong to this thread.
            unsafe { buffer.at(at, 1).write_volatile(0) };
        }
    });
}
