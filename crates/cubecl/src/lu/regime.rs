//! Which kernel factors a matrix, and in what shape. All tuning numbers for that are here.

use batchlin_core::ops::lu::{Job, Source, Task};
use batchlin_core::{Matrices, Pivoting, Triangle};

use super::substitute::Sweep;
use crate::launch::Launcher;

/// `(up to this many rows and columns, the units of a matrix in F32, those in F64, phase)`.
///
/// Fewer units share each pivot search and broadcast among more rows, but need more registers. A
/// phase is the columns that one loop body eliminates: longer ones waste arithmetic, but mean less code.
const TEAMS: [(usize, usize, usize, usize); 8] = [
    (8, 1, 1, 4),
    (12, 4, 4, 4),
    (16, 4, 8, 4),
    (24, 8, 8, 4),
    (32, 8, 16, 8),
    (48, 16, 32, 8),
    (64, 32, 64, 8),
    (128, 128, 128, 8),
];
/// The most bytes of a row that is factored in registers. Longer ones spill, and panels are quicker.
const ROW_BYTES: usize = 768;
/// The columns of a panel of a larger matrix.
pub(super) const PANEL: usize = 16;
/// The rows of a panel that a unit holds, and the fewest and most units that share them.
const PANEL_TEAMS: (usize, usize, usize) = (4, 32, 256);
/// The entries of a vector in which a pivot row goes round.
pub(super) const PACK: usize = 4;
/// The most planes that a group searches in by shuffles.
const PARTS: usize = 8;

/// The most rows and right sides with which gradients are fused. Those fit on every device.
pub(super) const GRADIENTS_UP_TO: [usize; 2] = [32, 4];

/// What is computed from the factors on chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Work {
    Nothing,
    Det,
    LogDet,
    Solve,
    Inverse,
    /// Of a solve's right sides.
    SidesGradient,
    /// Of those and its matrices.
    BothGradients,
    LogDetGradient,
}

/// What the on-chip kernel does. It is compiled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Plan {
    pub factoring: bool,
    pub pivoting: bool,
    pub keeps_factors: bool,
    pub breakdown: bool,
    pub triangle: Option<Triangle>,
    pub work: Work,
    /// Whether it solves with the transpose.
    pub transposed: bool,
    /// The right sides that it has room for.
    pub sides: usize,
}

impl Plan {
    fn of(job: &Job) -> Option<Self> {
        let (n, given) = (job.a.layout.rows, job.b.as_ref().map_or(0, |b| b.layout.cols));
        let room = if given == n { n } else { given.next_power_of_two() };
        let factoring = matches!(job.source, Source::Matrix(_));
        let (work, transposed, sides) = match job.task {
            Task::Factor => (Work::Nothing, false, 0),
            // Of stored factors they read only the diagonal.
            Task::Det { log } if factoring => {
                (if log { Work::LogDet } else { Work::Det }, false, 0)
            }
            Task::Solve { transposed } if (1..=n.max(8)).contains(&given) => {
                (Work::Solve, transposed, room)
            }
            Task::Inverse => (Work::Inverse, false, n),
            Task::SolveGrad { transposed } if job.x.is_some() => {
                (Work::BothGradients, !transposed, room)
            }
            Task::SolveGrad { transposed } => (Work::SidesGradient, !transposed, room),
            Task::DetGrad { log: true } => (Work::LogDetGradient, true, n),
            Task::Info
            | Task::Det { .. }
            | Task::Solve { .. }
            | Task::Rcond
            | Task::DetGrad { .. }
            | Task::InverseGrad
            | Task::FactorGrad => return None,
        };
        Some(Self {
            factoring,
            pivoting: factoring && job.source != Source::Matrix(Pivoting::None),
            keeps_factors: job.keep_factors,
            breakdown: job.breakdown,
            triangle: if let Source::Triangle(own) = job.source { Some(own) } else { None },
            work,
            transposed,
            sides,
        })
    }

    fn factors(pivoting: bool) -> Self {
        Self {
            factoring: true,
            pivoting,
            keeps_factors: true,
            breakdown: !pivoting,
            triangle: None,
            work: Work::Nothing,
            transposed: false,
            sides: 0,
        }
    }

    /// Whether it has right sides other than the identity.
    pub fn reads_sides(self) -> bool {
        matches!(self.work, Work::Solve | Work::SidesGradient | Work::BothGradients)
    }

    pub fn sweeps(self) -> Vec<Sweep> {
        Sweep::all(self.triangle, self.transposed)
    }
}

/// The shape of that work. It is compiled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Team {
    pub rows: usize,
    pub cols: usize,
    pub plan: Plan,
    /// The units of a cube.
    pub units: usize,
    /// The units of one matrix.
    pub group: usize,
    /// The units that search together, and whether they do by shuffles, and not through shared memory.
    pub lanes: usize,
    pub shuffles: bool,
    pub phase: usize,
    /// The entries of one access to global memory.
    pub width: usize,
    /// Whether the input is row-major without gaps.
    pub dense: bool,
}

impl Team {
    /// The matrices of a cube.
    pub fn slots(self) -> usize {
        self.units / self.group
    }

    pub fn steps(self) -> usize {
        self.rows.min(self.cols)
    }

    /// The rows of a unit.
    pub fn owned(self) -> usize {
        self.rows.div_ceil(self.group)
    }

    /// The parts of a group that each find a pivot row, before they choose among those.
    pub fn parts(self) -> usize {
        if self.plan.pivoting { self.group / self.lanes } else { 1 }
    }

    /// The words of shared memory in which they do.
    pub fn claims(self) -> usize {
        if self.parts() > 1 { 8 * self.units / self.lanes } else { 1 }
    }

    /// The distance between rows in shared memory. A group reads down a column, so it is odd.
    pub fn pitch(self) -> usize {
        if self.group == 1 { self.cols } else { self.cols | 1 }
    }

    /// The distance between matrices there, which lets each group go on in the next one's banks.
    pub fn stride(self) -> usize {
        self.spaced(self.rows * self.pitch())
    }

    /// The same for their right sides.
    pub fn sides_stride(self) -> usize {
        self.spaced(self.rows * (self.plan.sides | 1))
    }

    /// Whether the rows of the factors still lie where the input had them.
    pub fn is_unsorted(self) -> bool {
        self.plan.factoring && self.group > 1
    }

    fn spaced(self, entries: usize) -> usize {
        let spread = 2 * self.group;
        (entries..)
            .find(|stride| stride % spread == self.group)
            .filter(|_| self.slots() > 1)
            .unwrap_or(entries)
    }

    /// A record of a row of the factors is its pivot, above this many bits for the row it came from.
    pub fn origin_bits(self) -> u32 {
        self.rows.next_power_of_two().ilog2()
    }

    /// The mask of those bits.
    pub fn origin(self) -> u32 {
        (1 << self.origin_bits()) - 1
    }

    /// The distance between the records of matrices.
    pub fn records(self) -> usize {
        self.rows | 1
    }

    /// The vectors of a row.
    pub fn packs(self) -> usize {
        self.cols.div_ceil(PACK)
    }

    /// The vectors that a cube has for pivot rows: two rows a part, used in turn.
    pub fn lines(self) -> usize {
        self.slots() * self.parts() * (2 * self.packs() + 1)
    }

    fn shared_bytes(self, float: usize) -> usize {
        let lines = if self.group == 1 { 0 } else { self.lines() * PACK * float };
        let bids = board_len(self.units, self.group, self.shuffles) + self.claims();
        let sides = if self.plan.sides > 0 { self.sides_stride() + 1 } else { 0 };
        let records = self.records() * if self.plan.work == Work::Nothing { 1 } else { 2 };
        // Each of the eight arrays may be padded.
        self.slots() * ((self.stride() + sides) * float + 4 * records) + lines + 4 * bids + 8 * 32
    }
}

/// The units of a group that search together, and whether by shuffles.
fn search(launcher: &Launcher, group: usize) -> (usize, bool) {
    let lanes = group.min(launcher.lanes());
    if lanes > 1 && group <= PARTS * lanes { (lanes, true) } else { (group, false) }
}

/// The team for a job, unless it needs global memory or several launches. The matrices begin
/// `offset` bytes into their buffer.
pub(super) fn team(launcher: &Launcher, job: &Job, offset: usize) -> Option<Team> {
    let (layout, plan) = (&job.a.layout, Plan::of(job)?);
    let (Matrices { rows, cols, .. }, hardware) = (layout.clone(), launcher.hardware());
    let &(_, single, double, phase) = TEAMS.iter().find(|&&(size, ..)| rows.max(cols) <= size)?;
    let group = if launcher.bytes == 4 { single } else { double };
    let widest = 16 / launcher.bytes;
    let offset = offset / job.a.element.bytes();
    let strides = layout.batch.dims().iter().map(|&(_, stride)| stride);
    let lengths =
        strides.fold(widest | cols | layout.row_stride | offset, |all, stride| all | stride);
    let width = if layout.col_stride == 1 { 1 << lengths.trailing_zeros() } else { 1 };
    let ((lanes, shuffles), dense) = (search(launcher, group), layout.is_dense());
    // Groups meet at the cube's barrier in each step, which is cheapest if the cube is one plane.
    let plane = (hardware.plane_size_max as usize).clamp(32, 64).next_power_of_two();
    let most = if group == 1 { 2 * plane } else { plane.max(group) };
    std::iter::successors(Some(most), |&units| (units > group).then_some(units / 2))
        .map(|units| Team { rows, cols, plan, units, group, lanes, shuffles, phase, width, dense })
        .find(|team| team.shared_bytes(launcher.bytes) <= hardware.max_shared_memory_size)
        .filter(|team| team.steps() > 0)
        .filter(|team| !plan.factoring || team.steps() * launcher.bytes <= ROW_BYTES)
}

/// The team for a panel of up to so many rows, if they fit on chip. Few sizes are compiled.
pub(super) fn panel(launcher: &Launcher, rows: usize, pivoting: bool) -> Option<Team> {
    let ((owned, fewest, most), hardware) = (PANEL_TEAMS, launcher.hardware());
    let group = rows.div_ceil(owned).next_power_of_two().max(fewest);
    let (lanes, shuffles) = search(launcher, group);
    let team = Team {
        rows: owned * group,
        cols: PANEL,
        plan: Plan::factors(pivoting),
        units: group,
        group,
        lanes,
        shuffles,
        phase: 4,
        width: 1,
        dense: false,
    };
    let fits = || team.shared_bytes(launcher.bytes) <= hardware.max_shared_memory_size;
    (group <= most.min(hardware.max_units_per_cube as usize) && fits()).then_some(team)
}

pub(super) fn rounds(group: usize, radix: usize) -> usize {
    group.ilog2().div_ceil(radix.ilog2()) as usize
}

/// The words of shared memory that [`Bid::agree`] needs.
pub(super) fn board_len(units: usize, group: usize, shuffles: bool) -> usize {
    if shuffles { 1 } else { (3 * units * rounds(group, FAN)).max(1) }
}

/// The bids that a unit reads in one round through shared memory.
pub(super) const FAN: usize = 8;
