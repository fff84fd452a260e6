//! Splitting work over rayon's threads.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::memory::Shared;

/// The work, in about a cycle a unit, below which waking another thread does not pay.
const COST_PER_WORKER: usize = 150_000;
/// Several pieces a worker even out threads that start late or run slowly.
const PIECES_PER_WORKER: usize = 32;
/// How often a waiting thread looks before it offers its core to others.
const SPINS: usize = 200;
/// How often the caller looks whether the others have finished before it sleeps.
const LAST_LOOKS: usize = 1000;

/// How many threads should share `units` pieces of work that each cost about `cost` cycles.
pub(crate) fn workers(units: usize, cost: usize) -> usize {
    match (units.saturating_mul(cost) / COST_PER_WORKER).min(units) {
        0 | 1 => 1,
        useful => useful.min(rayon::current_num_threads()),
    }
}

/// Waits until `ready`, looking at most `looks` times. For waits shorter than waking up would be.
pub(crate) fn wait(looks: usize, ready: impl Fn() -> bool) {
    for look in (0..looks).take_while(|_| !ready()) {
        if look < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}

/// Calls `work` once for each of `workers` threads, with its own `scratch_len` elements of
/// `workspace`. The calls need not overlap in time, so none may wait for another to start.
///
/// The caller is one of the threads: waking a sleeping one takes as long as a small batch does.
pub(crate) fn on_each<W: Send>(
    workers: usize,
    workspace: &mut [W],
    scratch_len: usize,
    work: &(dyn Fn(&mut [W]) + Sync),
) {
    if workers <= 1 {
        return work(&mut workspace[..scratch_len]);
    }
    let (workspace, running) = (Shared::new(workspace), AtomicUsize::new(0));
    let member = &|index: usize| {
        let scratch = workspace.at(index * scratch_len, scratch_len);
        running.fetch_add(1, Ordering::Relaxed);
        // SAFETY: `at` has checked the bounds, and each index is used once.
        work(unsafe { std::slice::from_raw_parts_mut(scratch, scratch_len) });
        running.fetch_sub(1, Ordering::Relaxed);
    };
    rayon::in_place_scope(|scope| {
        (1..workers).for_each(|index| scope.spawn(move |_| member(index)));
        member(0);
        if rayon::current_thread_index().is_none() {
            wait(LAST_LOOKS, || running.load(Ordering::Relaxed) == 0);
        }
    });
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
    let share = units.div_ceil(workers).min(PIECES_PER_WORKER);
    let (pieces, next) = (workers * share, AtomicUsize::new(0));
    let (least, longer) = (units / pieces.max(1), units % pieces.max(1));
    let start = |piece: usize| piece * least + piece.min(longer);
    on_each(workers, workspace, scratch_len, &|scratch| {
        loop {
            let claim = next.fetch_add(1, Ordering::Relaxed);
            if claim >= pieces {
                break;
            }
            // Claims made together lie far apart. Threads that met in a fresh huge page would each
            // have the system clear one, and all but one in vain.
            let piece = claim % workers * share + claim / workers;
            if start(piece) < units {
                work(start(piece)..start(piece + 1), scratch);
            }
        }
    });
}
