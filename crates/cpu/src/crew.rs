//! Help from rayon's threads that the caller never has to wait for to arrive.
//!
//! A rayon scope ends only when each of its tasks has run, which in a busy pool can take any time.
//! So a helper here is a detached task. When it starts, it joins whatever work its crew has open, or
//! finds none and ends. The caller works too, and waits only for the helpers that have joined.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

/// How often a waiting thread looks before it offers its core to others.
const SPINS: usize = 200;
/// How often the caller looks whether the helpers have finished before it sleeps.
const LAST_LOOKS: usize = 1000;

type Work<'a> = &'a (dyn Fn(usize) + Sync);

/// Other threads than rayon's. It calls the work with 0, and with up to so many numbers from 1 on
/// other threads, or else returns false at once.
pub type Pool = fn(usize, Work) -> bool;

#[derive(Default)]
struct Crew {
    state: Mutex<State>,
    /// The helpers at work. It changes only under the lock.
    running: AtomicUsize,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    /// The open work, and its highest place that is still free. Place 0 is the caller's.
    open: Option<(Work<'static>, usize)>,
    /// The helpers that rayon has not started yet. They serve later calls, so they do not pile up.
    queued: usize,
    panic: Option<Box<dyn Any + Send>>,
}

thread_local! {
    /// This thread's crews that have no work open. Nested calls take one each.
    static IDLE: RefCell<Vec<Arc<Crew>>> = const { RefCell::new(Vec::new()) };
    static OFFERED: Cell<Option<Pool>> = const { Cell::new(None) };
}

/// Offers `pool` the parallel work of `call`, unless this thread belongs to one of rayon's.
pub fn with_pool<R>(pool: Pool, call: impl FnOnce() -> R) -> R {
    struct Restore(Option<Pool>);
    impl Drop for Restore {
        fn drop(&mut self) {
            OFFERED.set(self.0);
        }
    }
    let _restore = Restore(OFFERED.replace(Some(pool)));
    call()
}

/// Whether the pool that is on offer has done the work. A panic is kept from it, and goes on here.
fn run_in_offered_pool(helpers: usize, work: Work) -> bool {
    let Some(pool) = OFFERED.get().filter(|_| rayon::current_thread_index().is_none()) else {
        return false;
    };
    let first_panic = Mutex::new(None);
    let done = pool(helpers, &|place| {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(place))) {
            first_panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(panic);
        }
    });
    let panic = first_panic.into_inner().unwrap_or_else(PoisonError::into_inner);
    panic.map_or(done, |panic| resume_unwind(panic))
}

impl Crew {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn help(&self) {
        let mut state = self.state();
        state.queued -= 1;
        let Some((work, place @ 1..)) = state.open else { return };
        state.open = Some((work, place - 1));
        self.running.fetch_add(1, Ordering::Relaxed);
        drop(state);
        let panic = catch_unwind(AssertUnwindSafe(|| work(place))).err();
        let mut state = self.state();
        state.panic = state.panic.take().or(panic);
        if self.running.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.finished.notify_one();
        }
    }

    /// Lets no more helpers in, and waits for those at work. Returns the panic of one, if any.
    fn close(&self) -> Option<Box<dyn Any + Send>> {
        let done = || self.running.load(Ordering::Relaxed) == 0;
        self.state().open = None;
        wait(LAST_LOOKS, done);
        let state = self.finished.wait_while(self.state(), |_| !done());
        state.unwrap_or_else(PoisonError::into_inner).panic.take()
    }
}

/// Calls `work(0)`, while up to `helpers` other threads call it with the numbers from 1.
pub(crate) fn run(helpers: usize, work: Work) {
    if run_in_offered_pool(helpers, work) {
        return;
    }
    let crew = IDLE.try_with(|idle| idle.borrow_mut().pop()).ok().flatten().unwrap_or_default();
    // SAFETY: only helpers that joined before `close` use it, and `close` waits for them.
    let lasting = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
    let own = catch_unwind(AssertUnwindSafe(|| {
        let mut state = crew.state();
        let missing = helpers.saturating_sub(state.queued);
        (state.open, state.queued) = (Some((lasting, helpers)), state.queued + missing);
        drop(state);
        for crew in std::iter::repeat_n(crew.clone(), missing) {
            rayon::spawn(move || crew.help());
        }
        work(0)
    }));
    if let Some(panic) = crew.close().or(own.err()) {
        resume_unwind(panic);
    }
    let _ = IDLE.try_with(|idle| idle.borrow_mut().push(crew));
}

/// Waits until `ready`, looking at most `looks` times. For waits shorter than waking up would be.
pub(crate) fn wait(looks: usize, ready: impl Fn() -> bool) {
    for look in (0..looks).take_while(|_| !ready()) {
        if look < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}
