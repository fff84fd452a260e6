//! What one launch of a solve does, and which cube and unit has which leaf.

use batchlin_core::ops::tridiagonal::Method;
use cubecl::prelude::*;

use crate::tile::layout::small;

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

/// Which systems a launch solves, and how. Each system has a *mark*: how many passes it has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pass {
    /// All, without pivoting.
    Attempt,
    /// All, by the plan's method, if there is no attempt.
    Only,
    /// Those where the attempt has failed, by the plan's method.
    Retry,
    /// Those whose residuals were too large after that, by a round that weighs the rows.
    Repair,
}

impl Pass {
    /// The least mark of the systems that it solves.
    pub fn mark(self) -> u32 {
        match self {
            Self::Attempt | Self::Only => 0,
            Self::Retry => 1,
            Self::Repair => 2,
        }
    }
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
    /// Whether it marks the systems whose residuals are too large.
    pub checks: bool,
}

/// How the leaves of one level are spread over cubes. A cube has `2^across` systems, and a *tile*
/// of `2^along` consecutive leaves of each.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Level {
    pub count: usize,
    pub leaves: usize,
    pub tiles: usize,
    /// The cubes that hold one tile of every system.
    groups: usize,
    pub across: usize,
    pub along: usize,
    /// Whether neighbouring units have neighbouring systems, and not neighbouring leaves.
    interleaved: u32,
    /// A number that tells this call from earlier ones. After the marks come two words, which hold
    /// it if any system has the first mark, or the second. So they need not be cleared.
    stamp: u32,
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
    pub tile: usize,
    /// The first of its systems.
    pub first: usize,
}

#[cube]
impl Level {
    pub fn site(&self, number: usize) -> Site {
        let tile = number / self.groups;
        let first = (number - tile * self.groups) << self.across;
        Site { live: tile < self.tiles, tile: min(tile, self.tiles - 1), first }
    }

    /// The sites that a pass goes through: all, or none if no system has its mark.
    pub fn sites(&self, marks: &[u32], #[comptime] plan: Plan) -> usize {
        let mut sites = self.tiles * self.groups;
        if comptime![plan.pass.mark() > 0] {
            let mut needed = Shared::<[u32]>::new_slice(1usize);
            if UNIT_POS_X == 0 {
                needed[0] = marks[self.count + comptime![plan.pass.mark() as usize - 1]];
            }
            sites = select(workgroup_uniform_load(&needed[0]) == self.stamp, sites, 0);
        }
        sites
    }

    /// Whether the pass solves any system of a site.
    pub fn is_wanted(&self, marks: &[u32], site: &Site, #[comptime] plan: Plan) -> bool {
        let mut wanted = Shared::<[u32]>::new_slice(1usize);
        if UNIT_POS_X == 0 {
            wanted[0] = 0;
        }
        sync_cube();
        if is_pending(marks, self.leaf(site).system, plan) {
            wanted[0] = 1;
        }
        workgroup_uniform_load(&wanted[0]) != 0
    }

    pub fn mark(&self, marks: &mut [u32], system: usize, #[comptime] pass: Pass) {
        marks[system] = comptime![pass.mark()];
        marks[self.count + comptime![pass.mark() as usize - 1]] = self.stamp;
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
            slot: small((place << self.across) + within),
        }
    }
}

/// Whether the pass solves this system.
#[cube]
pub(super) fn is_pending(marks: &[u32], system: usize, #[comptime] plan: Plan) -> bool {
    let mut pending = true;
    if comptime![plan.pass.mark() > 0] {
        pending = marks[system] >= comptime![plan.pass.mark()];
    }
    pending
}
