//! Reading several tensors' storage at once, while other threads may be waiting to write it.
//!
//! `Tensor::storage_and_layout` queues behind a waiting writer. If this thread already reads that
//! storage, or another that the writer's peers want, neither ever goes on. The locks that Candle takes
//! for a custom op do not queue, so each tensor is lent to an op that has no result.

use std::cell::RefCell;

use candle_core::{CustomOp1, Error, Result, Tensor};

use super::view::{Fresh, View, forward_on_every_device};

struct Borrower<'a>(RefCell<&'a mut dyn FnMut(View)>);

impl Borrower<'_> {
    fn forward(&self, views: &[View]) -> Result<Fresh> {
        self.0.borrow_mut()(views[0]);
        Err(Error::EmptyTensor { op: self.name() })
    }
}

impl CustomOp1 for Borrower<'_> {
    fn name(&self) -> &'static str {
        "read"
    }

    forward_on_every_device!(storage layout);
}

/// Adds the views of the tensors from `at` on.
fn lend<const N: usize>(
    tensors: &[Option<&Tensor>; N],
    at: usize,
    views: [Option<View>; N],
    work: &mut dyn FnMut([Option<View>; N]),
) {
    let Some((at, tensor)) = (at..N).find_map(|at| Some((at, tensors[at]?))) else {
        return work(views);
    };
    let mut go_on = |view: View| {
        let mut views = views;
        views[at] = Some(view);
        lend(tensors, at + 1, views, work)
    };
    drop(tensor.apply_op1_no_bwd(&Borrower(RefCell::new(&mut go_on))));
}

/// Calls `work` with a view of each tensor that is there.
pub(crate) fn with_views<const N: usize, R>(
    tensors: [Option<&Tensor>; N],
    mut work: impl FnMut([Option<View>; N]) -> R,
) -> R {
    let mut result = None;
    lend(&tensors, 0, [None; N], &mut |views| result = Some(work(views)));
    result.expect("Candle runs an op on each of its devices")
}

/// Where a tensor's storage is, which tells whether two are views of the same one.
pub(crate) fn address(tensor: &Tensor) -> Option<usize> {
    with_views([Some(tensor)], |[view]| view.map(|view| view.address()))
}
