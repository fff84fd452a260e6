//! What the custom ops share: each runs one operation, once, on the storage that Candle hands it.

use std::sync::atomic::{AtomicBool, Ordering};

use batchlin_core::{Op, Slots, Spec, filled};

use crate::algebra::Term;
use crate::device::{self, Fresh, View};
use crate::fault::{Result, refuse};

/// Makes sure that an op, which holds one call's state, runs once.
#[derive(Debug, Default)]
pub(super) struct Once(AtomicBool);

impl Once {
    /// The outputs of an operation that every backend has a kernel for.
    pub fn run(&self, op: &impl Op, views: Slots<View>) -> Result<Slots<Fresh>> {
        if self.0.swap(true, Ordering::Relaxed) {
            return refuse(op.name(), "op", "a new op for each call", "one that has already run");
        }
        let specs = views
            .map(|view| view.map(View::placed).map(|view| Spec::new(&[view.dims], view.dtype)));
        device::run(op, views, &op.signature::<Term>(&specs)).map(filled)
    }
}
