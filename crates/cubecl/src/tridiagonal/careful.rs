//! Elimination by the plan's method, which may choose among equations or rotate them.

use cubecl::prelude::*;

use super::entry::{less, splat, zero};
use super::level::Plan;
use super::segment::{EQUATION, Equations, eliminate, unknown};
use super::slot::{FAULT, SLOT, unknowns};

/// Writes the chunk's segment to its slot, and returns the equation of each inner unknown.
#[cube]
pub(super) fn reduce<F: Float, N: Size>(
    rows: &Array<Vector<F, N>>,
    len: usize,
    slots: &mut Shared<[Vector<F, N>]>,
    slot: usize,
    #[comptime] plan: Plan,
) -> Array<Vector<F, N>> {
    let mut segment = Array::<Vector<F, N>>::new(comptime![2 * EQUATION]);
    #[unroll]
    for t in 0..2usize {
        #[unroll]
        for at in 0..3usize {
            segment[t * EQUATION + t + at] = rows[4 * t + at];
        }
        segment[t * EQUATION + 3 * (1 - t)] = zero::<F, N>();
        segment[t * EQUATION + 4] = rows[4 * t + 3];
    }
    let shape = comptime![Equations { count: 3, width: 1 + EQUATION, method: plan.method }];
    let mut kept = Array::<Vector<F, N>>::new(comptime![(plan.chunk - 2) * EQUATION]);
    let mut fault = 0u32;
    #[unroll]
    for t in 2..plan.chunk {
        // The segment's last unknown comes first, and so does the equation with it on its diagonal.
        let mut work = Array::<Vector<F, N>>::new(comptime![shape.count * shape.width]);
        #[unroll]
        for at in 0..comptime![shape.count * shape.width] {
            work[at] = zero::<F, N>();
        }
        #[unroll]
        for number in 0..comptime![2 * EQUATION] {
            let at = comptime![
                (1 - number / EQUATION) * shape.width + [1usize, 2, 0, 3, 5][number % EQUATION]
            ];
            work[at] = segment[number];
        }
        #[unroll]
        for at in 0..4usize {
            work[comptime![2 * shape.width + [0usize, 3, 4, 5][at]]] = rows[4 * t + at];
        }
        let shown = eliminate::<F, N>(&mut work, 0usize, shape);
        #[unroll]
        for at in 0..EQUATION {
            kept[(t - 2) * EQUATION + at] = work[1 + at];
        }
        if t < len {
            fault = max(fault, shown);
            #[unroll]
            for number in 0..comptime![2 * EQUATION] {
                segment[number] =
                    work[comptime![(1 + number / EQUATION) * shape.width + 1 + number % EQUATION]];
            }
        }
    }
    #[unroll]
    for number in 0..comptime![2 * EQUATION] {
        slots[number * plan.units + slot] = segment[number];
    }
    slots[FAULT * plan.units + slot] = splat::<F, N>(F::cast_from(fault));
    kept
}

/// Eliminates the two unknowns where two segments meet.
#[cube]
pub(super) fn merge<F: Float, N: Size>(
    slots: &mut Shared<[Vector<F, N>]>,
    left: usize,
    right: usize,
    known_fault: u32,
    #[comptime] plan: Plan,
) {
    // Those two come first, and so do the equations that have them on their diagonal.
    let shape = comptime![Equations { count: 4, width: 2 + EQUATION, method: plan.method }];
    let mut work = Array::<Vector<F, N>>::new(comptime![shape.count * shape.width]);
    #[unroll]
    for equation in 0..shape.count {
        let (on_left, half) =
            (comptime![equation % 2 == 0], comptime![[1usize, 0, 0, 1][equation]]);
        let slot = if on_left { left } else { right };
        #[unroll]
        for at in 0..shape.width {
            work[equation * shape.width + at] = zero::<F, N>();
        }
        #[unroll]
        for at in 0..EQUATION {
            let column = comptime![if on_left {
                [2usize, 3, 0, 1, 6][at]
            } else {
                [0usize, 1, 4, 5, 6][at]
            }];
            work[equation * shape.width + column] =
                slots[(half * EQUATION + at) * plan.units + slot];
        }
    }
    let mut fault = known_fault;
    #[unroll]
    for step in 0..2usize {
        fault = max(fault, eliminate::<F, N>(&mut work, step, shape));
    }
    #[unroll]
    for number in 0..comptime![2 * EQUATION] {
        let at = comptime![number / EQUATION * shape.width + 2 + number % EQUATION];
        slots[number * plan.units + right] = work[at];
        slots[number * plan.units + left] = work[2 * shape.width + at];
    }
    // The first kept equation also holds the second unknown.
    slots[FAULT * plan.units + right] = work[1];
    slots[FAULT * plan.units + left] = splat::<F, N>(F::cast_from(fault));
}

/// Undoes a merge: from the unknowns of the merged segment, finds those of both parts.
#[cube]
pub(super) fn split<F: Float, N: Size>(
    slots: &mut Shared<[Vector<F, N>]>,
    left: usize,
    right: usize,
    #[comptime] plan: Plan,
) {
    let mut kept = Array::<Vector<F, N>>::new(SLOT);
    #[unroll]
    for number in 0..SLOT {
        kept[number] = slots[number * plan.units + right];
    }
    let known = unknowns::<F, N>(&*slots, left, plan);
    let second = unknown::<F, N>(&kept, EQUATION, &known);
    let first = less::<F, N>(unknown::<F, N>(&kept, 0usize, &known), kept[FAULT], second);
    slots[2 * plan.units + left] = first;
    slots[3 * plan.units + left] = second;
    slots[right] = first;
    slots[plan.units + right] = second;
    slots[2 * plan.units + right] = known[2];
    slots[3 * plan.units + right] = known[3];
}
