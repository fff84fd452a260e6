//! The kernels of a solve: one for the rows, and one for each level of segments above them.
//!
//! A unit owns a chunk of rows in registers and reduces it to a segment, or it reads one. A cube
//! merges those in a tree.

use batchlin_core::tridiagonal::Method;
use cubecl::prelude::*;

use super::entry::{of, size, splat, zero};
use super::level::{Leaf, Level, Pass, Plan, Site, Stage};
use super::lines::Systems;
use super::segment::{EQUATION, unknown};
use super::tree::{SLOT, climb, unknowns};
use super::{careful, quick};
use crate::number::{Specials, normalizer};

/// The most sites of one cube in a retry. Usually it has nothing to do at any, and fewer cubes are
/// done sooner.
pub(super) const TURNS: usize = 8;

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn of_segments<F: Float, N: Size>(
    own: &mut [Vector<F, N>],
    above: &mut [Vector<F, N>],
    info: &mut [u32],
    level: &Level,
    specials: &Specials,
    #[comptime] plan: Plan,
    #[define(F)] _float: ElemType,
) {
    let site = level.site(CUBE_POS);
    if !site.live {
        terminate!();
    }
    let leaf = level.leaf(&site);
    let (at, each) = (leaf.index * level.count + leaf.system, level.leaves * level.count);
    let mut slots = Shared::<[Vector<F, N>]>::new_slice(comptime![SLOT * plan.units]);
    #[unroll]
    for number in 0..SLOT {
        slots[number * plan.units + leaf.slot] = own[number * each + at];
    }
    climb::<F, N>(&mut slots, above, info, level, &site, specials, plan);
    if comptime![plan.stage != Stage::Reduce] && leaf.live {
        #[unroll]
        for number in 0..4usize {
            own[number * each + at] = slots[number * plan.units + leaf.slot];
        }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn of_rows<F: Float, N: Size>(
    lower: &[F],
    diag: &[F],
    upper: &[F],
    b: &[F],
    x: &mut [F],
    above: &mut [Vector<F, N>],
    info: &mut [u32],
    systems: &Systems,
    level: &Level,
    specials: &Specials,
    #[comptime] plan: Plan,
    #[define(F)] _float: ElemType,
) {
    if comptime![plan.pass == Pass::Retry] {
        let failed = failures(&*info, level);
        for turn in 0..TURNS {
            if workgroup_uniform_load(&failed[turn]) != 0 {
                let site = level.site(CUBE_POS + turn * CUBE_COUNT);
                solve::<F, N>(
                    lower, diag, upper, b, x, above, info, systems, level, &site, specials, plan,
                );
            }
        }
    } else {
        let site = level.site(CUBE_POS);
        if site.live {
            solve::<F, N>(
                lower, diag, upper, b, x, above, info, systems, level, &site, specials, plan,
            );
        }
    }
}

/// Whether the attempt has failed at each of this cube's sites. It holds after the next barrier.
#[cube]
fn failures(verdicts: &[u32], level: &Level) -> Shared<[u32]> {
    let mut own = Array::<u32>::new(TURNS);
    #[unroll]
    for turn in 0..TURNS {
        let site = level.site(CUBE_POS + turn * CUBE_COUNT);
        own[turn] =
            verdicts[level.place(&site, level.leaf(&site).system)] * u32::cast_from(site.live);
    }
    let mut failed = Shared::<[u32]>::new_slice(TURNS);
    failed[UNIT_POS_X as usize % TURNS] = 0;
    sync_cube();
    #[unroll]
    for turn in 0..TURNS {
        if own[turn] != 0 {
            failed[turn] = 1;
        }
    }
    failed
}

#[cube]
fn solve<F: Float, N: Size>(
    lower: &[F],
    diag: &[F],
    upper: &[F],
    b: &[F],
    x: &mut [F],
    above: &mut [Vector<F, N>],
    info: &mut [u32],
    systems: &Systems,
    level: &Level,
    site: &Site,
    specials: &Specials,
    #[comptime] plan: Plan,
) {
    let (leaf, m) = (level.leaf(site), systems.rows);
    let mut pending = leaf.live;
    if comptime![plan.pass == Pass::Retry] {
        let verdict = info[level.place(site, leaf.system)];
        pending = pending && verdict != 0;
    }
    let mut start = leaf.index * plan.chunk;
    let mut len = plan.chunk.runtime();
    if plan.ragged {
        // A segment needs two rows, so the last chunk may take one from its neighbour.
        let last_start = max(m, 2) - 2;
        let next = min(start + plan.chunk, last_start);
        start = min(start, last_start);
        len = select(leaf.index + 1 == level.leaves, m, next) - start;
    }

    let rows = load::<F, N>(lower, diag, upper, b, systems, &leaf, start, len, plan);
    // This keeps the compiler from moving loads down among the arithmetic, where they wait in turn.
    sync_cube();
    let mut slots = Shared::<[Vector<F, N>]>::new_slice(comptime![SLOT * plan.units]);
    let kept = if comptime![plan.pass == Pass::Attempt] {
        quick::reduce::<F, N>(&rows, len, &mut slots, leaf.slot, plan)
    } else {
        careful::reduce::<F, N>(&rows, len, &mut slots, leaf.slot, plan)
    };
    climb::<F, N>(&mut slots, above, info, level, site, specials, plan);
    if comptime![plan.stage != Stage::Reduce] && pending {
        let mut known = unknowns::<F, N>(&slots, leaf.slot, plan);
        let (output, own) = (&systems.output, systems.output.batch.offset(leaf.system));
        output.write::<F, N>(x, output.at(own, start), known[1]);
        if len > 1 {
            output.write::<F, N>(x, output.at(own, start + len - 1), known[2]);
        }
        #[unroll]
        for done in 0..comptime![plan.chunk - 2] {
            let row = comptime![plan.chunk - 2 - done];
            if row + 1 < len {
                let value = if comptime![plan.pass == Pass::Attempt] {
                    quick::inner::<F, N>(&kept, row, &known)
                } else {
                    unknown::<F, N>(&kept, comptime![(row - 1) * EQUATION], &known)
                };
                output.write::<F, N>(x, output.at(own, start + row), value);
                known[3] = known[2];
                known[2] = value;
            }
        }
    }
}

/// A chunk's rows, as lower, diagonal, upper and right side. The last one fills up the array, so
/// that no branch keeps the loads from starting together.
#[cube]
fn load<F: Float, N: Size>(
    lower: &[F],
    diag: &[F],
    upper: &[F],
    b: &[F],
    systems: &Systems,
    leaf: &Leaf,
    start: usize,
    len: usize,
    #[comptime] plan: Plan,
) -> Array<Vector<F, N>> {
    let (own_lower, own_diag) =
        (systems.lower.batch.offset(leaf.system), systems.diag.batch.offset(leaf.system));
    let (own_upper, own_b) =
        (systems.upper.batch.offset(leaf.system), systems.input.batch.offset(leaf.system));
    let mut rows = Array::<Vector<F, N>>::new(comptime![4 * plan.chunk]);
    #[unroll]
    for t in 0..plan.chunk {
        let row = start + min(t, len - 1);
        let opens = row == 0 && comptime![t == 0 || plan.ragged];
        let closes = row + 1 == systems.rows && comptime![t + 1 == plan.chunk || plan.ragged];
        rows[4 * t] = systems.band::<F, N>(lower, &systems.lower, own_lower, row, opens);
        rows[4 * t + 1] = systems.band::<F, N>(diag, &systems.diag, own_diag, row, false);
        rows[4 * t + 2] = systems.band::<F, N>(upper, &systems.upper, own_upper, row, closes);
        rows[4 * t + 3] = systems.input.read::<F, N>(b, systems.input.at(own_b, row));
    }
    if comptime![plan.pass == Pass::Only && plan.ragged] {
        // A single row is its own neighbour, and gets the row `y = 0` for company.
        let single = systems.rows == 1;
        rows[1] = select(single, rows[0] + rows[1] + rows[2], rows[1]);
        rows[5] = select(single, of::<F, N>(F::new(1.0f32), F::new(0.0f32)), rows[5]);
        #[unroll]
        for at in 0..8usize {
            if comptime![at % 2 == 0 || at == 7] {
                rows[at] = select(single, zero::<F, N>(), rows[at]);
            }
        }
    }
    if comptime![plan.method == Method::Qr] {
        // A rotation would lose a row that is far smaller than its neighbour.
        #[unroll]
        for t in 0..plan.chunk {
            let beside = max(size::<F, N>(rows[4 * t]), size::<F, N>(rows[4 * t + 2]));
            let scale = splat::<F, N>(normalizer::<F>(max(beside, size::<F, N>(rows[4 * t + 1]))));
            #[unroll]
            for at in 0..4usize {
                rows[4 * t + at] *= scale;
            }
        }
    }
    rows
}
