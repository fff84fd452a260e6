//! Merging a cube's segments pairwise in shared memory, and substituting back down.
//!
//! Each unit brings a *leaf*: one segment of one system. A slot holds a segment and its fault; once
//! that is merged into its left neighbour, the two eliminated equations; and on the way down, the
//! four unknowns of the segment.

use batchlin_core::tridiagonal::Method;
use cubecl::prelude::*;

use super::entry::{im, less, re, splat, zero};
use super::quick;
use super::segment::{EQUATION, Equations, NOT_FINITE, SINGULAR, eliminate, unknown};
use crate::number::{Specials, is_finite};

/// The numbers of a slot.
pub(super) const SLOT: usize = 2 * EQUATION + 1;
pub(super) const FAULT: usize = 2 * EQUATION;

/// What a launch does with the segment that a cube's leaves merge to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    /// It is a whole system's: solves it.
    Whole,
    /// Writes it to the level above, and stops.
    Reduce,
    /// Reads its unknowns from the level above.
    Substitute,
}

/// Which systems a launch solves, and how. The *verdict* on each tile of each system, nonzero if
/// the attempt has failed, goes from the attempt to the retry through the `info` buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pass {
    /// All, by the plan's method.
    Only,
    /// All, without pivoting.
    Attempt,
    /// Those where the attempt has failed, by the plan's method.
    Retry,
}

/// What is compiled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Plan {
    pub stage: Stage,
    pub pass: Pass,
    pub method: Method,
    pub units: usize,
    /// The rows of a leaf at the lowest level.
    pub chunk: usize,
    /// Whether some leaves may have another number.
    pub ragged: bool,
    pub info: bool,
}

/// How the leaves of one level are spread over cubes. A cube has `2^across` systems, and a *tile*
/// of `2^along` consecutive leaves of each.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Level {
    pub count: usize,
    pub leaves: usize,
    tiles: usize,
    /// The cubes that hold one tile of every system.
    groups: usize,
    across: usize,
    along: usize,
    /// Whether neighbouring units have neighbouring systems, and not neighbouring leaves.
    interleaved: u32,
}

/// A unit's leaf.
#[derive(CubeType)]
pub(super) struct Leaf {
    /// Whether it exists. If not, `system` and `index` are those of one that does.
    pub live: bool,
    pub system: usize,
    pub index: usize,
    pub slot: usize,
}

/// A cube's share of a level.
#[derive(CubeType)]
pub(super) struct Site {
    /// Whether it exists. If not, `tile` is one that does.
    pub live: bool,
    tile: usize,
    /// The first of its systems.
    first: usize,
}

#[cube]
impl Level {
    pub fn site(&self, number: usize) -> Site {
        let tile = number / self.groups;
        let first = (number - tile * self.groups) << self.across;
        Site { live: tile < self.tiles, tile: min(tile, self.tiles - 1), first }
    }

    /// The number of a system's tile at this site, among the tiles of all systems.
    pub fn place(&self, site: &Site, system: usize) -> usize {
        site.tile * self.count + system
    }

    pub fn leaf(&self, site: &Site) -> Leaf {
        let (unit, interleaved) = (UNIT_POS_X as usize, self.interleaved != 0);
        let within = select(interleaved, unit & ((1 << self.across) - 1), unit >> self.along);
        let place = select(interleaved, unit >> self.across, unit & ((1 << self.along) - 1));
        let (system, index) = (site.first + within, (site.tile << self.along) + place);
        Leaf {
            live: site.live && system < self.count && index < self.leaves,
            system: min(system, self.count - 1),
            index: min(index, self.leaves - 1),
            slot: (place << self.across) + within,
        }
    }
}

/// Takes every slot from its leaf's segment to its leaf's unknowns, unless the stage is `Reduce`.
/// `above` is the next level: each number of a slot, for each tile, for each system.
#[cube]
pub(super) fn climb<F: Float, N: Size>(
    slots: &mut Shared<[Vector<F, N>]>,
    above: &mut [Vector<F, N>],
    info: &mut [u32],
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
                merge::<F, N>(slots, left, right, fault, plan);
            }
        }
    }
    sync_cube();
    let system = site.first + within;
    if pair == 0 && system < level.count {
        let (own, each) = (level.place(site, system), level.tiles * level.count);
        let mut pending = true;
        if comptime![plan.pass == Pass::Retry] {
            pending = info[own] != 0;
        }
        if pending {
            summit::<F, N>(slots, within, above, info, own, each, specials, plan);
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
                    split::<F, N>(slots, left, right, plan);
                }
            }
        }
        sync_cube();
    }
}

/// Does the stage's work on a tile's segment. The tile is number `own` of `each`.
#[cube]
fn summit<F: Float, N: Size>(
    slots: &mut Shared<[Vector<F, N>]>,
    slot: usize,
    above: &mut [Vector<F, N>],
    info: &mut [u32],
    own: usize,
    each: usize,
    specials: &Specials,
    #[comptime] plan: Plan,
) {
    if comptime![plan.stage == Stage::Whole] {
        let fault = close::<F, N>(slots, slot, specials, plan);
        if comptime![plan.pass == Pass::Attempt] {
            info[own] = fault;
        } else if plan.info {
            info[own] = u32::cast_from(fault == SINGULAR);
        }
    } else if comptime![plan.stage == Stage::Reduce] {
        #[unroll]
        for number in 0..SLOT {
            above[number * each + own] = slots[number * plan.units + slot];
        }
        if comptime![plan.pass == Pass::Attempt] {
            info[own] = fault_of::<F, N>(&*slots, slot, plan);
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

/// Eliminates the two unknowns where two segments meet.
#[cube]
fn merge<F: Float, N: Size>(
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
fn split<F: Float, N: Size>(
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
