//! Copies between global memory and a cube's matrices in shared memory.
//!
//! A cube's matrices are neighbours, so all its units copy them together, in the order that coalesces.

use cubecl::prelude::*;

use super::regime::Team;
use crate::tile::layout::{Strided, small};

/// The most loads that a unit has under way.
const IN_FLIGHT: usize = 16;

/// The vectors of one matrix.
fn vectors(team: Team) -> usize {
    team.rows * team.cols / team.width
}

/// The accesses that a unit makes, as batches and the accesses in each.
fn accesses(team: Team) -> (usize, usize) {
    let rounds = (team.slots() * vectors(team)).div_ceil(team.units);
    let batches = rounds.div_ceil(IN_FLIGHT);
    (batches, rounds.div_ceil(batches))
}

/// The slot, the row and the column where the `index`-th vector of a cube's matrices begins.
#[cube]
fn locate(index: usize, #[comptime] team: Team) -> (usize, usize, usize) {
    let across = comptime![team.cols / team.width];
    let line = index / across;
    (line / team.rows, line % team.rows, index % across * team.width)
}

/// Where an entry of a slot lies in the tile.
#[cube]
pub(super) fn entry(slot: usize, row: usize, col: usize, #[comptime] team: Team) -> usize {
    small(slot * comptime![team.stride()] + row * comptime![team.pitch()] + col)
}

/// Loads the `filled` matrices from item `first` on. Other slots get leftovers.
#[cube]
pub(super) fn load<F: Float, A: Float, N: Size>(
    a: &[Vector<A, N>],
    layout: &Strided,
    tile: &mut Shared<[F]>,
    first: usize,
    filled: usize,
    #[comptime] team: Team,
) {
    let (batches, rounds) = (comptime![accesses(team).0], comptime![accesses(team).1]);
    let (each, all) = (comptime![vectors(team)], comptime![team.slots() * vectors(team)]);
    let unit = UNIT_POS_X as usize % team.units;
    for batch in 0..batches {
        // Without a branch between them, all loads start before the first has to arrive.
        let mut loaded = Array::<Vector<A, N>>::new(rounds);
        #[unroll]
        for round in 0..rounds {
            let index = min((batch * rounds + round) * team.units + unit, filled * each - 1);
            if team.dense {
                loaded[round] = a[first * each + index];
            } else {
                let (slot, row, col) = locate(index, team);
                loaded[round] =
                    a[layout.at(layout.batch.offset(first + slot), row, col) / team.width];
            }
        }
        #[unroll]
        for round in 0..rounds {
            let index = (batch * rounds + round) * team.units + unit;
            if comptime![batches * rounds * team.units == all] || index < all {
                let (slot, row, col) = locate(index, team);
                let to = entry(slot, row, col, team);
                #[unroll]
                for w in 0..team.width {
                    tile[to + w] = F::cast_from(loaded[round].extract(w));
                }
            }
        }
    }
}

/// Stores the factors and their pivots. A group leaves each row where it came from.
#[cube]
pub(super) fn store<F: Float, N: Size>(
    packed: &mut [Vector<F, N>],
    pivots: &mut [u32],
    tile: &Shared<[F]>,
    records: &Shared<[u32]>,
    first: usize,
    filled: usize,
    #[comptime] team: Team,
) {
    let (batches, rounds) = (comptime![accesses(team).0], comptime![accesses(team).1]);
    let (each, steps) = (comptime![vectors(team)], comptime![team.steps()]);
    let unit = UNIT_POS_X as usize % team.units;
    for batch in 0..batches {
        #[unroll]
        for round in 0..rounds {
            let index = (batch * rounds + round) * team.units + unit;
            if index < filled * each {
                let (slot, row, col) = locate(index, team);
                let mut origin = row;
                if comptime![team.group > 1] {
                    origin = (records[slot * comptime![team.records()] + row]
                        & comptime![team.origin()]) as usize;
                }
                let (mut vector, from) = (Vector::<F, N>::empty(), entry(slot, origin, col, team));
                #[unroll]
                for w in 0..team.width {
                    vector.insert(w, tile[from + w]);
                }
                packed[first * each + index] = vector;
            }
        }
    }
    #[unroll]
    for round in 0..comptime![steps.div_ceil(team.group)] {
        let index = round * team.units + unit;
        if index < filled * steps {
            let record = records[index / steps * comptime![team.records()] + index % steps];
            pivots[first * steps + index] = record >> comptime![team.origin_bits()];
        }
    }
}
