//! Candle's own threads, borrowed while they would otherwise be in the way.
//!
//! After each large sum of a backward pass they spin for about a millisecond, on the cores that rayon's
//! would need. So the calls of a training loop run on them. Other calls do not: Candle's pool serves one
//! caller at a time, and waits for all its threads.

use std::cell::Cell;
use std::sync::{Mutex, TryLockError};
use std::time::{Duration, Instant};

use candle_core::utils::barrier_pool;

/// How long after a backward pass, or a call that followed one, a thread still counts as training.
const LINGER: Duration = Duration::from_millis(5);

thread_local! {
    static TRAINED: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Runs one node of a backward pass.
pub(crate) fn going_backward<R>(step: impl FnOnce() -> R) -> R {
    TRAINED.set(Some(Instant::now()));
    let result = step();
    TRAINED.set(Some(Instant::now()));
    result
}

/// A [`batchlin_cpu::Pool`] of Candle's threads.
pub(super) fn borrow(helpers: usize, work: &(dyn Fn(usize) + Sync)) -> bool {
    // A second caller, or one inside the work, takes rayon's threads and does not wait.
    static BORROWED: Mutex<()> = Mutex::new(());
    if TRAINED.get().is_none_or(|time| time.elapsed() > LINGER) {
        return false;
    }
    let _borrowed = match BORROWED.try_lock() {
        Err(TryLockError::WouldBlock) => return false,
        held => held,
    };
    let (pool, threads) = (barrier_pool(), barrier_pool().n_workers() + 1);
    if threads == 1 {
        return false;
    }
    // The caller is Candle's last thread, and our first.
    pool.execute(|thread| {
        if (thread + 1) % threads <= helpers {
            work((thread + 1) % threads);
        }
    });
    TRAINED.set(Some(Instant::now()));
    true
}
