//! The one launch that does a whole job on matrices that fit in shared memory.

use batchlin_core::Element;
use batchlin_core::ops::lu::{Job, Source, Task};
use batchlin_kernels::lu::ON_CHIP;

use super::arguments::Access;
use super::launch::{Launch, specialised};
use super::tuning::*;
use crate::runtime::{Grid, Limits};

// The most bytes of the small members of `Shared` in `lu/on_chip.cu`, which asserts that it fits.
const PLACE: usize = 16;
const ALPHA: usize = 8;
const BID: usize = 16;
/// For the members' alignment, and for the tiles that a task does not use.
const PADDING: usize = 48;

/// The shape of the on-chip kernel's work; `lu/team.cuh` explains the terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Team {
    group: usize,
    /// The columns of the right sides' tile.
    sides: usize,
    matrix: Tile,
    sides_tile: Tile,
    bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Tile {
    pitch: usize,
    stride: usize,
}

impl Tile {
    /// Rows of an odd number of 16-byte packs, so that neighbouring threads use different banks.
    fn padded(rows: usize, cols: usize, group: usize, element: Element) -> Self {
        let pack = 16 / element.bytes();
        let packs = cols.div_ceil(pack) | 1;
        // Eight threads access packs at a time. If they span slots, each continues the last one's rows.
        let wanted = if group < 8 { group * packs % 8 } else { rows * packs % 8 };
        let stride = (rows * packs..).find(|stride| stride % 8 == wanted).unwrap_or_default();
        Self { pitch: packs * pack, stride: stride * pack }
    }

    /// Rows without gaps, and an odd number of the widest possible accesses from slot to slot.
    fn flat(rows: usize, cols: usize, element: Element) -> Self {
        let width = 1 << ((16 / element.bytes()) | (rows * cols)).trailing_zeros();
        Self { pitch: cols, stride: ((rows * cols / width) | 1) * width }
    }
}

impl Team {
    pub fn choose(job: &Job, limits: &Limits) -> Option<Self> {
        let (m, n, element) = (job.a.layout.rows, job.a.layout.cols, job.compute());
        let all_sides = job.sides();
        let has_sides = !matches!(job.task, Task::Factor | Task::Info | Task::Det { .. });
        if m == 0 || n == 0 || m.max(n) > MAX_GROUP || (has_sides && all_sides == 0) {
            return None;
        }
        let factoring = matches!(job.source, Source::Matrix(_));
        let listed = for_type(for_size(&GROUPS, m.max(n)), element);
        if factoring && m.min(n) > MAX_FACTORED {
            return None;
        }
        // A wide matrix has no rows for the threads that its width asks for.
        let mut group = listed.min(m.next_power_of_two().max(4));
        if factoring && m.div_ceil(group) * n * element.bytes() / 4 > ROW_REGISTERS {
            return None;
        }

        // Only a plain solve from factors can take its right sides in independent chunks.
        let chunkable = !factoring && matches!(job.task, Task::Solve { .. });
        let mut sides = if chunkable { all_sides.min(MAX_SIDES) } else { all_sides };
        if sides > MAX_SIDES.max(n) {
            return None;
        }
        if group == 1 && sides > SIDES_PER_THREAD.0 {
            group = 4;
        }
        if n > LARGEST_PACKED && sides > FEW_SIDES {
            group = group.max(WARP);
        }
        while group > 1 && sides > group * SIDES_PER_THREAD.1 {
            group *= 2;
        }
        loop {
            let team = Self::sized(job, group, sides.max(1));
            // Factoring takes long, and needs neighbours on its multiprocessor to fill the waits.
            let blocks = if factoring && sides > FEW_SIDES { 2 } else { 1 };
            if blocks * team.bytes <= limits.shared_per_block {
                return Some(team);
            }
            if !chunkable || sides <= FEW_SIDES {
                return None;
            }
            sides = sides.div_ceil(2);
        }
    }

    fn sized(job: &Job, group: usize, sides: usize) -> Self {
        let (m, n, element) = (job.a.layout.rows, job.a.layout.cols, job.compute());
        let matrix =
            if group == 1 { Tile::flat(m, n, element) } else { Tile::padded(m, n, group, element) };
        let sides_tile = match group == 1 || sides < 4 {
            true => Tile::flat(n, sides, element),
            false => Tile::padded(n, sides, group, element),
        };
        let side_tiles = usize::from(job.sides() > 0) + usize::from(job.x.is_some());
        let (slots, warps) = ((WARP / group).max(1), group.div_ceil(WARP));
        let tile_bytes = |tile: Tile| (slots * tile.stride * element.bytes()).next_multiple_of(16);
        let records = (m | 1) * size_of::<u32>();
        let rest = slots * (PLACE + ALPHA + records) + 2 * warps * BID + PADDING;
        let bytes =
            tile_bytes(matrix) + side_tiles * tile_bytes(sides_tile) + rest.next_multiple_of(16);
        Self { group, sides, matrix, sides_tile, bytes }
    }

    pub fn launch(&self, job: &Job, limits: &Limits, access: Access) -> Launch {
        let (m, n) = (job.a.layout.rows, job.a.layout.cols);
        let (threads, slots) = (self.group.max(WARP), (WARP / self.group).max(1));
        // Small blocks waste the least shared memory, but each reserves 1 KiB and has to be started.
        let teams = if self.group > WARP { 1 } else { ((16 << 10) / self.bytes).clamp(1, 4) };
        let words = job.compute().bytes() / 4;
        let factoring = matches!(job.source, Source::Matrix(_));
        let rows = if factoring { m.div_ceil(self.group) * n * words } else { 0 };
        let sides = 24 * job.sides().min(self.sides).div_ceil(self.group)
            + if job.sides() > 0 { 32 } else { 0 };
        let needed = rows.max(sides);
        let registers = (needed + for_size(&SPARE_REGISTERS, needed)).next_multiple_of(8);
        // Each of a multiprocessor's four schedulers has its own registers, for whole warps.
        let by_registers = 4 * ((1 << 14) / (WARP * registers)) * WARP / (threads * teams);
        // A block that is alone cannot overlap its copies with arithmetic: a few spills cost less.
        let by_registers = by_registers.max(if threads < MAX_GROUP { 2 } else { 1 });
        let by_memory = limits.shared_per_block / (teams * self.bytes + 1024);
        let blocks = by_registers.min(by_memory).min(1024 / (threads * teams)).clamp(1, 16);

        let phase = for_size(&PHASES, n);
        let chunks = job.sides().div_ceil(self.sides).max(1);
        let variant = specialised(&ON_CHIP, job)
            .with("A_ROWS", m)
            .with("A_COLS", n)
            .with("SIDES", self.sides)
            .with("CHUNKED", chunks > 1)
            .with("WANTS_FACTORS", job.keep_factors)
            .with("WANTS_SECOND", job.x.is_some())
            .with("GROUP", self.group)
            .with("TEAMS", teams)
            .with("BLOCKS", blocks)
            .with("PHASE", phase / job.compute().bytes())
            .with("TEAM_BYTES", self.bytes)
            .with("A_PITCH", self.matrix.pitch)
            .with("A_STRIDE", self.matrix.stride)
            .with("X_PITCH", self.sides_tile.pitch)
            .with("X_STRIDE", self.sides_tile.stride)
            .with("A_DENSE", access.a && chunks == 1)
            .with("B_DENSE", access.b && chunks == 1)
            .with("X_DENSE", access.x)
            .with("OUTPUTS_ALIGNED", access.outputs);
        let blocks = (job.count() * chunks).div_ceil(teams * slots);
        Launch::new(variant, Grid { blocks, threads: teams * threads, shared: teams * self.bytes })
    }
}
