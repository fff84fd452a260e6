//! A run of rows in shared memory.

use cubecl::prelude::*;

use super::level::Plan;
use super::segment::EQUATION;

/// The numbers of a slot.
pub(super) const SLOT: usize = 2 * EQUATION + 1;
pub(super) const FAULT: usize = 2 * EQUATION;

/// The four unknowns in a slot.
#[cube]
pub(super) fn unknowns<F: Float, N: Size>(
    slots: &Shared<[Vector<F, N>]>,
    slot: usize,
    #[comptime] plan: Plan,
) -> Array<Vector<F, N>> {
    let mut known = Array::<Vector<F, N>>::new(4usize);
    #[unroll]
    for number in 0..4usize {
        known[number] = slots[number * plan.units + slot];
    }
    known
}
