//! What a long-running program depends on: faults, threads, flat memory, graphs and tracing.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod endurance;
mod faults;
#[cfg(feature = "cuda")]
mod graphs;
mod host;
mod passes;
mod spans;
mod threads;
mod work;

/// Runs `test` in a process of its own, for what other tests would disturb.
fn alone(test: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
    support::with_switch("BATCHLIN_TEST_ALONE", test)
}
