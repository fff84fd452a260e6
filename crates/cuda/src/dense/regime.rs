//! Which kernel runs a job, and in what shape. All tuning numbers are here.

use batchlin_core::{Element, Job, Pivoting, Source, Task, Triangle};
use batchlin_kernels::dense::{LARGE_APPLY, LARGE_FACTOR, ON_CHIP};

use super::arguments::Access;
use super::element_of;
use crate::runtime::{Grid, Limits, Variant};

const WARP: usize = 32;
/// The right sides that one block of the large kernel takes.
pub(super) const LARGE_CHUNK: usize = 32;
const LARGE_THREADS: usize = 256;

/// The threads that factor one matrix, as `(up to this many rows and columns, f32, f64)`. Fewer
/// threads share each pivot search and broadcast among more rows, but need more registers.
const GROUPS: [(usize, usize, usize); 7] =
    [(8, 1, 1), (12, 4, 8), (16, 8, 8), (20, 8, 32), (48, 32, 32), (64, 32, 64), (128, 128, 128)];
/// The bytes of a row that one loop body eliminates, as `(up to this many columns, bytes)`. One pack
/// unrolls every step; longer loops waste some arithmetic, but spare the instruction cache and NVRTC.
const PHASES: [(usize, usize); 2] = [(32, 16), (64, 64)];
const LONGEST_PHASE: usize = 128;
const MAX_GROUP: usize = 256;
/// The 32-bit registers that a thread may fill with rows of the matrix.
const ROW_REGISTERS: usize = 208;
/// The registers that a thread needs beside its rows or right sides.
const SPARE_REGISTERS: usize = 48;
/// The right sides that one thread may own, when alone with its matrix and when in a group.
const SIDES_PER_THREAD: (usize, usize) = (8, 4);
/// Tiles of right sides stop growing here; more sides go in chunks.
const MAX_SIDES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Regime {
    OnChip(Team),
    LargeFactor,
    LargeApply,
}

/// The shape of the on-chip kernel's work; `dense/team.cuh` explains the terms.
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

pub(super) struct Plan {
    pub variant: Variant,
    pub grid: Grid,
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
    fn choose(job: &Job, limits: &Limits) -> Option<Self> {
        let (m, n, element) = (job.a.layout.rows, job.a.layout.cols, job.compute());
        let all_sides = job.sides();
        let has_sides = !matches!(job.task, Task::Factor | Task::Info | Task::Det { .. });
        if m == 0 || n == 0 || m.max(n) > MAX_GROUP || (has_sides && all_sides == 0) {
            return None;
        }
        let factoring = matches!(job.source, Source::Matrix(_));
        let listed = GROUPS.iter().find(|&&(size, ..)| m.max(n) <= size);
        let listed =
            listed.map_or(
                MAX_GROUP,
                |&(_, single, double)| if element == Element::F32 { single } else { double },
            );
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
        while group > 1 && sides > group * SIDES_PER_THREAD.1 {
            group *= 2;
        }
        loop {
            let team = Self::sized(job, group, sides.max(1));
            if team.bytes <= limits.shared_per_block {
                return Some(team);
            }
            if !chunkable || sides <= 8 {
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
        let tile_bytes = |tile: Tile| {
            ((WARP / group).max(1) * tile.stride * element.bytes()).next_multiple_of(16)
        };
        // The rest of `Shared`: a place, a gain and records a slot, two bids a warp, and padding.
        let rest = (WARP / group).max(1) * (24 + 4 * (m | 1)) + 32 * group.div_ceil(WARP) + 48;
        let bytes =
            tile_bytes(matrix) + side_tiles * tile_bytes(sides_tile) + rest.next_multiple_of(16);
        Self { group, sides, matrix, sides_tile, bytes }
    }

    fn plan(&self, job: &Job, limits: &Limits, access: Access) -> Plan {
        let (m, n) = (job.a.layout.rows, job.a.layout.cols);
        let (threads, slots) = (self.group.max(WARP), (WARP / self.group).max(1));
        // Small blocks waste the least shared memory, but each reserves 1 KiB and has to be started.
        let teams = if self.group > WARP { 1 } else { ((16 << 10) / self.bytes).clamp(1, 4) };
        let words = job.compute().bytes() / 4;
        let factoring = matches!(job.source, Source::Matrix(_));
        let rows = if factoring { m.div_ceil(self.group) * n * words } else { 0 };
        let sides = 24 * job.sides().min(self.sides).div_ceil(self.group)
            + if job.sides() > 0 { 32 } else { 0 };
        let registers = (rows.max(sides) + SPARE_REGISTERS).next_multiple_of(8);
        let by_registers = (1 << 16) / (registers * threads * teams);
        let by_memory = limits.shared_per_block / (teams * self.bytes + 1024);
        let blocks = by_registers.min(by_memory).min(1024 / (threads * teams)).clamp(1, 16);

        let phase = PHASES.iter().find(|row| n <= row.0).map_or(LONGEST_PHASE, |row| row.1);
        let chunks = job.sides().div_ceil(self.sides).max(1);
        let variant = specialised(Variant::of(&ON_CHIP), job)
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
        Plan {
            variant,
            grid: Grid { blocks, threads: teams * threads, shared: teams * self.bytes },
        }
    }
}

impl Regime {
    pub fn choose(job: &Job, limits: &Limits) -> Option<Self> {
        if let Some(team) = Team::choose(job, limits) {
            return Some(Self::OnChip(team));
        }
        match (job.source, job.task) {
            (_, Task::Factor) => Some(Self::LargeFactor),
            (Source::Matrix(_), _) => None,
            (_, Task::Info | Task::Det { .. } | Task::Rcond) => Some(Self::LargeApply),
            (_, Task::Solve { .. } | Task::Inverse | Task::DetGrad { .. }) => {
                (job.result == job.compute()).then_some(Self::LargeApply)
            }
            (_, Task::SolveGrad { .. } | Task::InverseGrad | Task::FactorGrad) => None,
        }
    }

    pub fn plan(&self, job: &Job, limits: &Limits, access: Access) -> Plan {
        let large = |kernel, blocks| Plan {
            variant: specialised(Variant::of(kernel), job)
                .with("THREADS", LARGE_THREADS)
                .with("CHUNK", LARGE_CHUNK),
            grid: Grid { blocks, threads: LARGE_THREADS, shared: 0 },
        };
        match (self, job.task) {
            (Self::OnChip(team), _) => team.plan(job, limits, access),
            (Self::LargeFactor, _) => large(&LARGE_FACTOR, job.count()),
            (Self::LargeApply, Task::Info | Task::Det { .. } | Task::Rcond) => {
                large(&LARGE_APPLY, job.count())
            }
            (Self::LargeApply, _) => {
                large(&LARGE_APPLY, job.count() * job.sides().div_ceil(LARGE_CHUNK))
            }
        }
    }
}

/// Adds the macros of `dense/job.cuh`.
fn specialised(variant: Variant, job: &Job) -> Variant {
    let source = match job.source {
        Source::Matrix(Pivoting::None) => 1,
        Source::Matrix(_) => 0,
        Source::Factors => 2,
        Source::Triangle(Triangle::Lower) => 3,
        Source::Triangle(Triangle::Upper) => 4,
        Source::Triangle(Triangle::UnitLower) => 5,
        Source::Triangle(_) => 6,
    };
    let (task, flag) = match job.task {
        Task::Factor => (0, false),
        Task::Info => (1, false),
        Task::Solve { transposed } => (2, transposed),
        Task::Inverse => (3, false),
        Task::Det { log } => (4, log),
        Task::Rcond => (5, false),
        Task::DetGrad { log } => (6, log),
        Task::SolveGrad { transposed } => (7, transposed),
        Task::InverseGrad => (8, false),
        Task::FactorGrad => (9, false),
    };
    variant
        .with("SOURCE_CODE", source)
        .with("TASK_CODE", task)
        .with("TASK_FLAG", flag)
        .with("COMPUTE_TYPE", job.compute() as u8)
        .with("A_TYPE", job.a.element as u8)
        .with("B_TYPE", element_of(job.b.as_ref()) as u8)
        .with("X_TYPE", element_of(job.x.as_ref()) as u8)
        .with("RESULT_TYPE", job.result as u8)
        .with("SECOND_TYPE", job.second as u8)
}

#[cfg(test)]
mod tests;
