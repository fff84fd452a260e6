//! Splitting work over rayon's threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::crew;
use crate::memory::Shared;

/// The work, in about a cycle a unit, below which waking another thread does not pay.
const COST_PER_WORKER: usize = 150_000;
/// Several pieces a worker even out threads that start late or run slowly.
const PIECES_PER_WORKER: usize = 32;

/// How many threads should share `units` pieces of work that each cost about `cost` cycles.
pub(crate) fn workers(units: usize, cost: usize) -> usize {
    match (units.saturating_mul(cost) / COST_PER_WORKER).min(units) {
        0 | 1 => 1,
        useful => useful.min(rayon::current_num_threads()),
    }
}

/// Calls `work` from up to `workers` threads, each with its own `scratch_len` elements of
/// `workspace`. Only the caller's own call is sure to happen, so it must be able to do everything.
pub(crate) fn on_each<W: Send>(
    workers: usize,
    workspace: &mut [W],
    scratch_len: usize,
    work: &(dyn Fn(&mut [W]) + Sync),
) {
    if workers <= 1 {
        return work(&mut workspace[..scratch_len]);
    }
    let workspace = Shared::new(workspace);
    crew::run(workers - 1, &|place| {
        let scratch = workspace.at(place * scratch_len, scratch_len);
        // SAFETY: `at` has checked the bounds, and each place is taken once.
        work(unsafe { std::slice::from_raw_parts_mut(scratch, scratch_len) });
    });
}

/// Ranges that together cover `0..units` once, for threads to claim.
pub(crate) struct Pieces {
    units: usize,
    pub workers: usize,
    /// The pieces a worker.
    share: usize,
    claimed: AtomicUsize,
}

impl Pieces {
    /// For as many of `workers` as a workspace of `len` has `scratch_len` for, and at least one.
    pub fn new(units: usize, workers: usize, len: usize, scratch_len: usize) -> Self {
        let workers =
            workers.min(len.checked_div(scratch_len).unwrap_or(workers)).min(units).max(1);
        let share = if workers == 1 { 1 } else { units.div_ceil(workers).min(PIECES_PER_WORKER) };
        Self { units, workers, share, claimed: AtomicUsize::new(0) }
    }

    pub fn claim(&self) -> Option<Range<usize>> {
        let pieces = self.workers * self.share;
        let start = |piece: usize| piece * (self.units / pieces) + piece.min(self.units % pieces);
        // Claims made together lie far apart. Threads that met in a fresh huge page would each have
        // the system clear one, and all but one in vain.
        std::iter::repeat_with(|| self.claimed.fetch_add(1, Ordering::Relaxed))
            .take_while(|&claim| claim < pieces)
            .map(|claim| claim % self.workers * self.share + claim / self.workers)
            .map(|piece| start(piece)..start(piece + 1))
            .find(|range| !range.is_empty())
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
    let pieces = Pieces::new(units, workers, workspace.len(), scratch_len);
    on_each(pieces.workers, workspace, scratch_len, &|scratch| {
        std::iter::from_fn(|| pieces.claim()).for_each(|range| work(range, scratch))
    });
}
