//! Substitution with one triangle, on right sides in shared memory.

use cubecl::prelude::*;

use super::finish::{origin, side_entry};
use super::regime::Team;
use super::substitute::Sweep;
use super::transfer::entry;
use crate::tile::number::Divisor;

/// The most rows, and the most columns, that a unit takes at a time.
const BLOCK: [usize; 2] = [8, 4];

/// A unit's matrix, and its place in that one's group.
#[derive(CubeType)]
pub(super) struct Member {
    pub slot: usize,
    pub lane: usize,
}

#[cube]
impl Member {
    /// The tile's row that holds a row of the factors.
    pub fn row(&self, origins: &Shared<[u32]>, i: usize, #[comptime] team: Team) -> usize {
        if comptime![team.is_unsorted()] { origin(origins, self.slot, i, team) } else { i }
    }

    /// Where a row of the matrix that is solved with begins.
    fn line(&self, origins: &Shared<[u32]>, i: usize, #[comptime] team: Team) -> usize {
        if team.plan.transposed {
            entry(self.slot, 0, i, team)
        } else {
            entry(self.slot, self.row(origins, i, team), 0, team)
        }
    }

    /// How far from there its entry `k` lies.
    fn along(&self, origins: &Shared<[u32]>, k: usize, #[comptime] team: Team) -> usize {
        if team.plan.transposed { self.row(origins, k, team) * comptime![team.pitch()] } else { k }
    }
}

/// The row that a sweep takes at `step`, or its last.
#[cube]
fn nth(step: usize, #[comptime] sweep: Sweep, #[comptime] n: usize) -> usize {
    let step = min(step, comptime![n - 1]);
    if sweep.lower { step } else { n - 1 - step }
}

/// Every unit of the cube calls it.
#[cube]
pub(super) fn sweep_through<F: Float>(
    tile: &Shared<[F]>,
    origins: &Shared<[u32]>,
    sides: &mut Shared<[F]>,
    own: &Member,
    count: usize,
    #[comptime] sweep: Sweep,
    #[comptime] team: Team,
) {
    if comptime![team.group > 1 && 4 * team.plan.sides < team.rows] {
        for col in 0..count {
            by_rows::<F>(tile, origins, sides, own, col, sweep, team);
        }
    } else {
        sync_cube();
        let across = comptime![team.group * columns(team)];
        for col in range_stepped(own.lane, team.plan.sides, across) {
            by_columns::<F>(tile, origins, sides, own, col, sweep, team);
        }
    }
}

fn columns(team: Team) -> usize {
    team.plan.sides.div_ceil(team.group).min(BLOCK[1])
}

/// A unit owns a few rows of one side, and each solved entry goes round.
#[cube]
fn by_rows<F: Float>(
    tile: &Shared<[F]>,
    origins: &Shared<[u32]>,
    sides: &mut Shared<[F]>,
    own: &Member,
    col: usize,
    #[comptime] sweep: Sweep,
    #[comptime] team: Team,
) {
    let (n, group) = (comptime![team.rows], comptime![team.group]);
    let (owned, pitch) = (comptime![team.owned()], comptime![team.plan.sides | 1]);
    let (mut sums, mut lines) = (Array::<F>::new(owned), Array::<usize>::new(owned));
    let side = side_entry(own.slot, 0, col, team);
    sync_cube();
    #[unroll]
    for r in 0..owned {
        let row = nth(own.lane + r * group, sweep, n);
        lines[r] = own.line(origins, row, team);
        sums[r] = sides[side + row * pitch];
    }
    #[unroll]
    for turn in 0..owned {
        let diagonal = own.along(origins, nth(own.lane + turn * group, sweep, n), team);
        let divisor = Divisor::<F>::new(tile[lines[turn] + diagonal]);
        for owner in 0..comptime![group.min(n - turn * group)] {
            let k = nth(turn * group + owner, sweep, n);
            let (place, along) = (side + k * pitch, own.along(origins, k, team));
            if own.lane == owner {
                sides[place] = if sweep.unit { sums[turn] } else { divisor.divide(sums[turn]) };
            }
            sync_cube();
            // Finished rows are updated too, and never read again.
            #[unroll]
            for r in turn..owned {
                sums[r] = fma(-tile[lines[r] + along], sides[place], sums[r]);
            }
        }
    }
}

/// A unit owns a few sides from `first` on, and works down them a block of rows at a time.
#[cube]
fn by_columns<F: Float>(
    tile: &Shared<[F]>,
    origins: &Shared<[u32]>,
    sides: &mut Shared<[F]>,
    own: &Member,
    first: usize,
    #[comptime] sweep: Sweep,
    #[comptime] team: Team,
) {
    let (n, width) = (comptime![team.rows], comptime![columns(team)]);
    let height = comptime![n.div_ceil(n.div_ceil(BLOCK[0]))];
    let pitch = comptime![team.plan.sides | 1];
    let mut cols = Array::<usize>::new(width);
    #[unroll]
    for c in 0..width {
        let col = select(first + c * team.group < team.plan.sides, first + c * team.group, first);
        cols[c] = side_entry(own.slot, 0, col, team);
    }
    for top in range_stepped(0usize, n, height) {
        let (mut rows, mut lines) = (Array::<usize>::new(height), Array::<usize>::new(height));
        let mut sums = Array::<F>::new(comptime![height * width]);
        #[unroll]
        for i in 0..height {
            rows[i] = nth(top + i, sweep, n);
            lines[i] = own.line(origins, rows[i], team);
            #[unroll]
            for c in 0..width {
                sums[i * width + c] = sides[cols[c] + rows[i] * pitch];
            }
        }
        for step in 0..top {
            let k = nth(step, sweep, n);
            #[unroll]
            for i in 0..height {
                let factor = tile[lines[i] + own.along(origins, k, team)];
                #[unroll]
                for c in 0..width {
                    let known = sides[cols[c] + k * pitch];
                    sums[i * width + c] = fma(-factor, known, sums[i * width + c]);
                }
            }
        }
        #[unroll]
        for i in 0..height {
            #[unroll]
            for k in 0..i {
                let factor = tile[lines[i] + own.along(origins, rows[k], team)];
                #[unroll]
                for c in 0..width {
                    sums[i * width + c] = fma(-factor, sums[k * width + c], sums[i * width + c]);
                }
            }
            if comptime![!sweep.unit] {
                let divisor = Divisor::<F>::new(tile[lines[i] + own.along(origins, rows[i], team)]);
                #[unroll]
                for c in 0..width {
                    sums[i * width + c] = divisor.divide(sums[i * width + c]);
                }
            }
        }
        #[unroll]
        for at in 0..comptime![height * width] {
            let i = comptime![at / width];
            if comptime![n.is_multiple_of(height)] || top + i < n {
                sides[cols[comptime![at % width]] + rows[i] * pitch] = sums[at];
            }
        }
    }
}
