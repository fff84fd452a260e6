//! How a product is cut into tiles, steps and parts.

use batchlin_core::Matrices;
use batchlin_core::ops::product::Problem;

use crate::simd::lanes;
use crate::tile::scratch;

/// The most entries of matrices that go one a lane.
pub(super) const TINY: usize = 64;
/// A tile's rows are at most this many bytes: four of the widest vectors.
const ROW_BYTES: usize = 256;
/// Its most rows. They share the cost of copying `b`.
const ROWS: usize = 144;
/// The terms of one step, whose rows of `b` fill the first-level cache.
const DEPTH: usize = 128;
/// Longer sums than this are cut, so that threads can share them.
const PART: usize = 8192;
const MOST_PARTS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    /// The items in a vector, if they go one a lane. Then the rest does not matter.
    pub lanes: Option<usize>,
    /// The rows, the inner size and the columns of a step on a tile.
    pub tile: [usize; 3],
    /// How many of those each size has.
    pub counts: [usize; 3],
    pub parts: usize,
    /// From one row of a tile to the next, in scratch.
    pub pitch: usize,
    bytes: usize,
}

/// Whether it is quicker with one item a lane.
pub(super) fn suits_lanes(problem: &Problem) -> bool {
    let is_tiny = |own: &Matrices| (1..=TINY).contains(&own.entries());
    let fits = |own: &Matrices| {
        is_tiny(own) && (own.has_dense_items() || own.clone().transposed().has_dense_items())
    };
    let [rows, _, cols] = problem.dims();
    problem.members() == 1
        && problem.count() >= 8
        && fits(&problem.a.layout)
        && fits(&problem.b.layout)
        && rows * cols <= TINY
        && problem.addend.as_ref().is_none_or(|c| c.layout.has_dense_items())
}

impl Plan {
    pub fn new(problem: &Problem, in_lanes: bool) -> Self {
        let (dims, bytes) = (problem.dims(), problem.result.compute().bytes());
        let rows = dims[0].div_ceil(dims[0].div_ceil(ROWS)).next_multiple_of(24);
        let most = [rows, DEPTH, ROW_BYTES / bytes];
        let tile = [0, 1, 2].map(|at| dims[at].clamp(1, most[at]));
        Self {
            lanes: in_lanes.then(|| lanes(problem.result)),
            tile,
            counts: [0, 1, 2].map(|at| dims[at].div_ceil(tile[at])),
            parts: problem.parts(PART).min(MOST_PARTS),
            pitch: tile[2].next_multiple_of(64 / bytes),
            bytes,
        }
    }

    /// The entries for the copies of the factors, a step's sums, their totals and the errors of those.
    pub fn scratch_lens(&self) -> [usize; 5] {
        let ([rows, depth, _], pitch) = (self.tile, self.pitch);
        [rows * depth, depth * pitch, rows * pitch, rows * pitch, rows * pitch]
    }

    pub fn scratch_bytes(&self) -> usize {
        if let Some(lanes) = self.lanes {
            return scratch::bytes::<u8>(&[TINY * lanes * self.bytes; 3]);
        }
        scratch::bytes::<u8>(&self.scratch_lens().map(|len| len * self.bytes))
    }
}
