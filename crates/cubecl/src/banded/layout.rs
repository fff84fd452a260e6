//! Where a matrix lies in the workspace and in its parts, and where its sides lie.

use batchlin_core::ops::banded::{self, Problem, Profile};
use cubecl::prelude::*;

use crate::tile::layout::{Walk, WalkLaunch, walk};

/// What follows a matrix's places in the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Note {
    /// Not 0 if it is not finite.
    Poisoned,
    /// Not 0 if it is that, or singular.
    Flawed,
    /// Of the product of its pivots so far.
    Mantissa,
}

/// A matrix's share of the workspace: its places, the [`Note`]s, a pivot a row, and a spare column.
pub(super) fn share(profile: Profile) -> usize {
    profile.places().saturating_add(3 + profile.rows() + profile.window()[0])
}

/// Core's `Profile`, for a batch.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Band {
    pub count: usize,
    pub blocks: usize,
    pub size: usize,
    pub lower: usize,
    pub upper: usize,
    stride: usize,
    /// From one matrix to the next in the workspace, and from one of its numbers to the next.
    between: usize,
    within: usize,
}

/// Matrices that each have one unit are interleaved, so that neighbours access memory together.
pub(super) fn band(problem: &Problem, team: usize) -> BandLaunch {
    let (count, profile @ Profile { blocks, size, lower, upper }) =
        (problem.count(), problem.profile);
    let [between, within] = if team == 1 { [1, count] } else { [share(profile), 1] };
    BandLaunch::new(count, blocks, size, lower, upper, profile.stride(), between, within)
}

#[cube]
impl Band {
    pub fn rows(&self) -> usize {
        self.blocks * self.size
    }

    /// The rows and the columns of step `k`'s window.
    pub fn window(&self, k: usize) -> (usize, usize) {
        let end = k / self.size + self.lower + 1;
        (min(self.blocks, end) * self.size - k, min(self.blocks, end + self.upper) * self.size - k)
    }

    fn place(&self, item: usize, at: usize) -> usize {
        item * self.between + at * self.within
    }

    pub fn at(&self, item: usize, i: usize, j: usize) -> usize {
        self.place(item, i * self.stride + j)
    }

    pub fn note(&self, item: usize, #[comptime] which: Note) -> usize {
        self.place(item, self.rows() * (self.stride + 1) + comptime![which as usize])
    }

    /// The spare column follows the last.
    pub fn pivot(&self, item: usize, k: usize) -> usize {
        self.place(item, self.rows() * (self.stride + 1) + 3 + k)
    }
}

/// One of core's parts.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Part {
    starts: Walk,
    block: usize,
    row: usize,
    col: usize,
    first: usize,
}

pub(super) fn part(own: &Option<banded::Part>) -> PartLaunch {
    let banded::Part { starts, strides: [block, row, col], first, .. } =
        own.clone().unwrap_or_default();
    PartLaunch::new(walk(starts.dims()), block, row, col, first)
}

#[cube]
impl Part {
    pub fn at(&self, item: usize, i: usize, c: usize, size: usize) -> usize {
        self.starts.offset(item)
            + (i / size - self.first) * self.block
            + i % size * self.row
            + c * self.col
    }
}

/// Core's sides.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Sides {
    firsts: Walk,
    members: Walk,
    block: usize,
    row: usize,
}

pub(super) fn sides(own: &banded::Sides) -> SidesLaunch {
    let [firsts, members]: [WalkLaunch; 2] =
        [&own.firsts, &own.members].map(|own| walk(own.dims()));
    SidesLaunch::new(firsts, members, own.strides[0], own.strides[1])
}

#[cube]
impl Sides {
    pub fn start(&self, item: usize, side: usize) -> usize {
        self.firsts.offset(item) + self.members.offset(side)
    }

    /// From there to row `i`.
    pub fn down(&self, i: usize, size: usize) -> usize {
        i / size * self.block + i % size * self.row
    }
}
