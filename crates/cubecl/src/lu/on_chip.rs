//! LU of matrices that fit in registers.
//!
//! A cube stages a few matrices in shared memory. A tiny one belongs to a single unit, which swaps
//! rows by selects. A larger one belongs to a group of units, each of which holds some of its rows.

use cubecl::prelude::*;

use super::bid::Search;
use super::regime::{PACK, Team};
use super::transfer::entry;
use crate::tile::layout::small;
use crate::tile::number::{Divisor, is_finite, is_zero};

type Pack<F> = Vector<F, Const<PACK>>;

/// Factors the matrices that are on their way into the tile, and writes their info if that is kept.
#[cube]
pub(super) fn eliminate<F: Float>(
    tile: &mut Shared<[F]>,
    records: &mut Shared<[u32]>,
    info: &mut [u32],
    first: usize,
    filled: usize,
    #[comptime] team: Team,
) {
    sync_cube();
    let (slot, lane) = (UNIT_POS_X as usize / team.group, UNIT_POS_X as usize % team.group);
    let first_zero = if comptime![team.group == 1] {
        alone::<F>(tile, records, slot, team)
    } else {
        together::<F>(tile, records, slot, lane, team.rows, comptime![team.steps()], team)
    };
    if team.plan.keeps_factors && lane == 0 && slot < filled {
        info[first + slot] = first_zero;
    }
    sync_cube();
}

/// `info` after the pivot of step `k`.
#[cube]
fn noted<F: Float>(info: u32, pivot: F, k: usize) -> u32 {
    select(info == 0, select(is_zero::<F>(pivot), k as u32 + 1, 0), info)
}

/// One unit holds the whole matrix. The tile ends in pivoted order.
#[cube]
fn alone<F: Float>(
    tile: &mut Shared<[F]>,
    records: &mut Shared<[u32]>,
    slot: usize,
    #[comptime] team: Team,
) -> u32 {
    let (m, n) = (comptime![team.rows], comptime![team.cols]);
    let (mut a, start) = (Array::<F>::new(comptime![m * n]), entry(slot, 0, 0, team));
    #[unroll]
    for at in 0..comptime![m * n] {
        a[at] = tile[start + at];
    }
    let mut info = 0u32;
    #[unroll]
    for k in 0..comptime![team.steps()] {
        let mut pivot = (k as u32).runtime();
        if team.plan.pivoting {
            let mut largest = a[k * n + k].abs();
            #[unroll]
            for i in comptime![k + 1]..m {
                let size = a[i * n + k].abs();
                pivot = select(size > largest, i as u32, pivot);
                largest = select(size > largest, size, largest);
            }
            #[unroll]
            for i in comptime![k + 1]..m {
                let swap = pivot == i as u32;
                #[unroll]
                for j in 0..n {
                    let (upper, lower) = (a[k * n + j], a[i * n + j]);
                    a[k * n + j] = select(swap, lower, upper);
                    a[i * n + j] = select(swap, upper, lower);
                }
            }
        }
        records[slot * comptime![team.records()] + k] = pivot << comptime![team.origin_bits()];
        info = noted::<F>(info, a[k * n + k], k);
        let divisor = Divisor::<F>::new(a[k * n + k]);
        #[unroll]
        for i in comptime![k + 1]..m {
            let below = a[i * n + k];
            let factor = divisor.divide(below);
            a[i * n + k] = factor;
            #[unroll]
            for j in comptime![k + 1]..n {
                let (own, upper) = (a[i * n + j], a[k * n + j]);
                a[i * n + j] = fma(-factor, upper, own);
                if comptime![m == 2 && n == 2] {
                    // The fused operation keeps the factor's rounding error, and would not find
                    // [[1, 2], [3, 6]] singular. Some drivers round only their own quotient correctly.
                    let equal = factor * upper == own || below / a[k * n + k] * upper == own;
                    let finite = is_finite::<F>(own);
                    a[i * n + j] = select(equal && finite, F::new(0.0f32), a[i * n + j]);
                }
            }
        }
    }
    #[unroll]
    for at in 0..comptime![m * n] {
        tile[start + at] = a[at];
    }
    info
}

/// Where the best row of a lane's part goes round. Even and odd steps take turns.
#[cube]
fn line_of(slot: usize, lane: usize, k: usize, #[comptime] team: Team) -> usize {
    let part = slot * comptime![team.parts()] + lane / comptime![team.group / team.parts()];
    small(part * comptime![2 * team.packs() + 1] + k % 2 * comptime![team.packs()])
}

/// Each unit of a group holds a few rows, which never move: `places` tracks where the swaps would
/// have put them. A finished entry goes back to the tile, where it came from.
///
/// Registers hold only the unfinished columns, and shift left in each step. So one loop body serves
/// a whole phase of steps, which keeps the code small. `rows` and `steps` are at most the team's.
#[cube]
pub(super) fn together<F: Float>(
    tile: &mut Shared<[F]>,
    records: &mut Shared<[u32]>,
    slot: usize,
    lane: usize,
    rows: usize,
    steps: usize,
    #[comptime] team: Team,
) -> u32 {
    let (n, group) = (comptime![team.cols], comptime![team.group]);
    let (owned, bits) = (comptime![team.owned()], comptime![team.origin_bits()]);
    let mut lines = Shared::<[Pack<F>]>::new_slice(comptime![team.lines()]);
    let mut search = Search::new(team);
    let own_records = slot * comptime![team.records()];

    // Single variables, since a shader compiler may leave an array of this size in memory.
    let mut held = Sequence::<RuntimeCell<F>>::new();
    let mut places = Array::<i32>::new(owned);
    #[unroll]
    for r in 0..owned {
        let row = lane + r * group;
        places[r] = select(row < rows, row as i32, -1);
        let start = entry(slot, min(row, rows - 1), 0, team);
        #[unroll]
        for j in 0..n {
            held.push(RuntimeCell::<F>::new(tile[start + j]));
        }
    }

    let mut info = 0u32;
    #[unroll]
    for phase in 0..comptime![team.steps().div_ceil(team.phase)] {
        let start = comptime![phase * team.phase];
        let (width, packs) = (comptime![n - start], comptime![(n - start).div_ceil(PACK)]);
        for k in start..min(steps, comptime![start + team.phase]) {
            let (mut entries, mut tags) = (Array::<F>::new(owned), Array::<u32>::new(owned));
            let mut waiting = Array::<bool>::new(owned);
            #[unroll]
            for r in 0..owned {
                entries[r] = held[r * n].read();
                tags[r] = ((places[r] as u32) << bits) | (lane + r * group) as u32;
                waiting[r] = places[r] >= k as i32;
            }
            let mut source = k;
            if team.plan.pivoting {
                source = search.begin::<F>(&entries, &tags, &waiting, lane, k, team);
            }
            let mut line = line_of(slot, lane, k, team);
            #[unroll]
            for r in 0..owned {
                if lane + r * group == source && (comptime![team.parts() == 1] || waiting[r]) {
                    #[unroll]
                    for p in 0..packs {
                        let mut pack = Pack::<F>::new(F::new(0.0f32));
                        #[unroll]
                        for w in 0..comptime![PACK.min(width - p * PACK)] {
                            pack.insert(w, held[r * n + p * PACK + w].read());
                        }
                        lines[line + p] = pack;
                    }
                    if comptime![team.parts() == 1] {
                        records[own_records + k] = tags[r];
                    } else {
                        search.claim::<F>(entries[r], tags[r], k, team);
                    }
                }
            }
            sync_cube();
            let tag = if comptime![team.parts() == 1] {
                records[own_records + k]
            } else {
                search.finish::<F>(slot, k, team)
            };
            if comptime![team.parts() > 1] {
                source = (tag & comptime![team.origin()]) as usize;
                line = line_of(slot, source % group, k, team);
                if lane == 0 {
                    records[own_records + k] = tag;
                }
            }

            let pivot = lines[line].extract(0usize);
            info = noted::<F>(info, pivot, k);
            let divisor = Divisor::<F>::new(pivot);
            let (mut factors, column) = (Array::<F>::new(owned), entry(slot, lane, k, team));
            #[unroll]
            for r in 0..owned {
                let row = lane + r * group;
                let displaced = select(places[r] == k as i32, (tag >> bits) as i32, places[r]);
                places[r] = select(row == source, k as i32, displaced);
                factors[r] = divisor.divide(held[r * n].read());
                if places[r] > k as i32 {
                    tile[column + comptime![r * group * team.pitch()]] = factors[r];
                }
            }
            // Finished rows are updated too: it is cheaper than a mask, and they are never read again.
            #[unroll]
            for p in 0..packs {
                let upper = lines[line + p];
                #[unroll]
                for w in comptime![usize::from(p == 0)]..comptime![PACK.min(width - p * PACK)] {
                    #[unroll]
                    for r in 0..owned {
                        let at = r * n + p * PACK + w;
                        held[at - 1].store(fma(-factors[r], upper.extract(w), held[at].read()));
                    }
                }
            }
            #[unroll]
            for round in 0..comptime![packs.div_ceil(group)] {
                let p = lane + round * group;
                let (upper, col) = (lines[line + min(p, packs - 1)], k + p * PACK);
                let to = entry(slot, source, col, team);
                #[unroll]
                for w in 0..PACK {
                    if col + w < n {
                        tile[to + w] = upper.extract(w);
                    }
                }
            }
        }
    }
    #[unroll]
    for r in 0..owned {
        if places[r] >= steps as i32 {
            records[own_records + places[r] as usize] = (lane + r * group) as u32;
        }
    }
    info
}
