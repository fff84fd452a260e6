//! Merging a cube's segments pairwise in shared memory, and substituting back down.
//!
//! Each unit brings a *leaf*: one segment of one system. A slot holds a segment and its fault; once
//! that is merged into its left neighbour, the two eliminated equations; and on the way down, the
//! four unknowns of the segment.

use cubecl::prelude::*;

use super::entry::{im, less, re, splat};
use super::level::{Level, Pass, Plan, Site, Stage, is_pending};
use super::segment::{EQUATION, Equations, NOT_FINITE, SINGULAR, eliminate};
use super::slot::{FAULT, SLOT};
use super::{careful, quick};
use crate::tile::number::{Specials, is_finite};

/// Takes every slot from its leaf's segment to its leaf's unknowns, unless the stage is `Reduce`.
/// `above` is the next level: each number of a slot, for each tile, for each system.
#[cube]
pub(super) fn climb<F: Float, N: Size>(
    slots: &mut Shared<[Vector<F, N>]>,
    above: &mut [Vector<F, N>],
    info: &mut [u32],
    marks: &mut [u32],
    level: &Level,
    site: &Site,
    specials: &Specials,
    #[comptime] plan: Plan,
) {
    let unit = UNIT_POS_X as usize;
    let (within, pair) = (unit & ((1 << level.across) - 1), unit >> level.across);
    let present = min(1 << level.along, level.leaves - (site.tile << level.along));
    for height in 0..level.along {
        sync_cube();
        let (left, right) = ((2 * pair) << height, (2 * pair + 1) << height);
        if right < present {
            let (left, right) = ((left << level.across) + within, (right << level.across) + within);
            let fault =
                max(fault_of::<F, N>(&*slots, left, plan), fault_of::<F, N>(&*slots, right, plan));
            if comptime![plan.pass == Pass::Attempt] {
                quick::merge::<F, N>(slots, left, right, fault, plan);
            } else {
                careful::merge::<F, N>(slots, left, right, fault, plan);
            }
        }
    }
    sync_cube();
    let system = site.first + within;
    if pair == 0 && system < level.count {
        if is_pending(&*marks, system, plan) {
            summit::<F, N>(slots, within, above, info, marks, level, site, specials, plan);
        }
    }
    if comptime![plan.stage != Stage::Reduce] {
        for done in 0..level.along {
            sync_cube();
            let height = level.along - 1 - done;
            let (left, right) = ((2 * pair) << height, (2 * pair + 1) << height);
            if right < present {
                let (left, right) =
                    ((left << level.across) + within, (right << level.across) + within);
                if comptime![plan.pass == Pass::Attempt] {
                    quick::split::<F, N>(slots, left, right, plan);
                } else {
                    careful::split::<F, N>(slots, left, right, plan);
                }
            }
        }
        sync_cube();
    }
}

/// Does the stage's work on a tile's segment.
#[cube]
fn summit<F: Float, N: Size>(
    slots: &mut Shared<[Vector<F, N>]>,
    slot: usize,
    above: &mut [Vector<F, N>],
    info: &mut [u32],
    marks: &mut [u32],
    level: &Level,
    site: &Site,
    specials: &Specials,
    #[comptime] plan: Plan,
) {
    let system = site.first + slot;
    let (own, each) = (level.place(site, system), level.tiles * level.count);
    if comptime![plan.stage == Stage::Whole] {
        let fault = close::<F, N>(slots, slot, specials, plan);
        if plan.info {
            info[system] = u32::cast_from(fault == SINGULAR);
        }
        if comptime![plan.pass == Pass::Attempt] {
            if fault == 0 || fault == SINGULAR {
                marks[system] = 0;
            } else {
                level.mark(marks, system, Pass::Retry);
            }
        }
    } else if comptime![plan.stage == Stage::Reduce] {
        #[unroll]
        for number in 0..SLOT {
            above[number * each + own] = slots[number * plan.units + slot];
        }
    } else {
        #[unroll]
        for number in 0..4usize {
            slots[number * plan.units + slot] = above[number * each + own];
        }
    }
}

#[cube]
fn fault_of<F: Float, N: Size>(
    slots: &Shared<[Vector<F, N>]>,
    slot: usize,
    #[comptime] plan: Plan,
) -> u32 {
    u32::cast_from(re::<F, N>(slots[FAULT * plan.units + slot]))
}

/// Solves the segment of a whole system, in which `x[-1]` is `x[m-1]` and `x[m]` is `x[0]`. A fault
/// makes both NaN, which substitution spreads to every row.
#[cube]
fn close<F: Float, N: Size>(
    slots: &mut Shared<[Vector<F, N>]>,
    slot: usize,
    specials: &Specials,
    #[comptime] plan: Plan,
) -> u32 {
    let shape = comptime![Equations { count: 2, width: 3, method: plan.method }];
    let mut work = Array::<Vector<F, N>>::new(6usize);
    #[unroll]
    for equation in 0..2usize {
        let own = equation * EQUATION * plan.units + slot;
        work[equation * 3] = slots[own + plan.units] + slots[own + 3 * plan.units];
        work[equation * 3 + 1] = slots[own] + slots[own + 2 * plan.units];
        work[equation * 3 + 2] = slots[own + 4 * plan.units];
    }
    let mut fault = fault_of::<F, N>(&*slots, slot, plan);
    if comptime![plan.pass == Pass::Attempt] {
        fault = max(fault, quick::closing_fault::<F, N>(&work));
    }
    #[unroll]
    for step in 0..2usize {
        fault = max(fault, eliminate::<F, N>(&mut work, step, shape));
    }
    // What is not finite in the last unknown is not in the first either.
    let first = less::<F, N>(work[2], work[1], work[5]);
    let sound =
        fault == 0 && is_finite::<F>(re::<F, N>(first)) && is_finite::<F>(im::<F, N>(first));
    let nan = splat::<F, N>(F::cast_from(specials.nan));
    #[unroll]
    for number in 0..4usize {
        let value = if comptime![number % 2 == 1] { first } else { work[5] };
        slots[number * plan.units + slot] = select(sound, value, nan);
    }
    max(fault, select(sound, 0, NOT_FINITE))
}
