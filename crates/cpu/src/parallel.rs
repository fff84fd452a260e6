//! Splitting a batch over rayon's threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

/// The work, in about a cycle a unit, below which waking another thread does not pay.
const COST_PER_WORKER: usize = 150_000;
/// Several pieces a worker even out threads that start late or run slowly.
const PIECES_PER_WORKER: usize = 8;

/// How many threads should share `units` pieces of work that each cost about `cost` cycles.
pub(crate) fn workers(units: usize, cost: usize) -> usize {
    match (units.saturating_mul(cost) / COST_PER_WORKER).min(units) {
        0 | 1 => 1,
        useful => useful.min(rayon::current_num_threads()),
    }
}

/// Calls `work` on ranges that together cover `0..units` once, from up to `workers` threads.
///
/// Each thread gets its own `scratch_len` elements of `workspace`. A short workspace means fewer
/// threads; it must be enough for one.
pub(crate) fn for_ranges<W: Send>(
    units: usize,
    workers: usize,
    workspace: &mut [W],
    scratch_len: usize,
    work: &(dyn Fn(Range<usize>, &mut [W]) + Sync),
) {
    let workers = workers.min(workspace.len().checked_div(scratch_len).unwrap_or(workers));
    if workers <= 1 {
        return work(0..units, &mut workspace[..scratch_len]);
    }
    let (pieces, next) = (workers * PIECES_PER_WORKER, AtomicUsize::new(0));
    let piece = units.div_ceil(pieces);
    let drain = |scratch: &mut [W]| {
        loop {
            let claim = next.fetch_add(1, Ordering::Relaxed);
            if claim >= pieces {
                break;
            }
            // Claims made together lie far apart. Threads that met in a fresh huge page would each
            // have the system clear one, and all but one in vain.
            let start = (claim % workers * PIECES_PER_WORKER + claim / workers) * piece;
            if start < units {
                work(start..units.min(start + piece), scratch);
            }
        }
    };
    if scratch_len == 0 {
        (0..workers).into_par_iter().with_max_len(1).for_each(|_| drain(&mut []));
    } else {
        let scratches = workspace[..workers * scratch_len].par_chunks_mut(scratch_len);
        scratches.with_max_len(1).for_each(drain);
    }
}
