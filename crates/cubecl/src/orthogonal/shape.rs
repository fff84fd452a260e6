//! What a kernel is compiled for: who owns a matrix, and where its parts lie in a slot.

use batchlin_core::ops::orthogonal::{Problem, Range, Task, sweeps};
use cubecl::prelude::*;

use crate::launch::UNITS;
use crate::tile::layout::small;

/// The shared memory that a cube aims at: a fifth of the device's, within these bounds. So several fit
/// on a multiprocessor, and the units that run the sweeps fill more of a plane.
const AIM: (usize, usize) = (20 << 10, 40 << 10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub task: Task,
    pub vectors: bool,
    /// With zero rows added, so that fewer heights need a kernel of their own.
    pub rows: usize,
    pub cols: usize,
    pub team: usize,
    pub slots: usize,
    /// Whether the slots lie in shared memory.
    pub on_chip: bool,
    /// The exponents of the [`Range`].
    pub top: i32,
    pub floor: i32,
    /// The distances between rows, and between columns. A slot starts with the matrix and a column more,
    /// which end as `V`, or from the second column as `Q` or `U`.
    pub down: usize,
    pub across: usize,
    /// Where an SVD's `V` starts, or else 0.
    pub v: usize,
    /// Where the diagonal starts, and what lies beside it. That ends as the vectors' signs.
    pub d: usize,
    pub e: usize,
    /// The scale of each column. It ends as the order of the values.
    pub scales: usize,
    /// Each step's cosine and sine for `V`, and for `U`.
    pub turns: usize,
    /// The [`Note`]s.
    pub notes: usize,
    pub len: usize,
}

/// What is known of a matrix, as a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Note {
    /// Not 0 if it has failed.
    Failed,
    /// What undoes its scale.
    Unit,
    /// Its largest magnitude after that.
    Largest,
    /// The sweeps with a shift that have just ended where this one does.
    Tries,
    /// The rows of this sweep's block.
    Start,
    End,
}

impl Shape {
    pub fn choose(problem: &Problem, shared_bytes: usize) -> Self {
        let (&Problem { task, vectors, .. }, [m, cols]) = (problem, problem.dims());
        let rows = if m > cols.max(16) { m.next_multiple_of(16) } else { m }.max(1);
        let (k, Range { top, floor }) = (rows.min(cols), Range::of(problem.compute()));
        let team = if rows * cols <= 16 {
            1
        } else {
            (cols.next_power_of_two() / 2).max(rows / 8).next_power_of_two().min(UNITS)
        };
        let laid_out = |team, slots, on_chip, [down, across]: [usize; 2]| {
            let matrix = (rows - 1) * down + cols * across + 1;
            let v = if task == Task::Svd && vectors { matrix } else { 0 };
            let (d, each) = (
                matrix + v,
                if task == Task::Qr || !vectors { 0 } else { 2 + 2 * usize::from(v > 0) },
            );
            let (e, scales, turns) = (d + k, d + 2 * k, d + 2 * k + cols);
            let notes = turns + each * k;
            let len = (notes + Note::End as usize + 1) | 1;
            Self {
                task,
                vectors,
                rows,
                cols,
                team,
                slots,
                on_chip,
                top,
                floor,
                down,
                across,
                v,
                d,
                e,
                scales,
                turns,
                notes,
                len,
            }
        };
        // With an odd pitch, neither a row nor a column lies in one bank.
        let one = laid_out(team, 1, true, [(cols + 1) | usize::from(team > 1), 1]);
        let bytes = one.len * problem.compute().bytes();
        match (shared_bytes - 64).checked_div(bytes).unwrap_or(0) {
            0 => {
                laid_out(UNITS, 1, false, if task == Task::Qr { [cols + 1, 1] } else { [1, rows] })
            }
            room => {
                let aim = (shared_bytes / 5).clamp(AIM.0, AIM.1);
                Self { slots: (aim / bytes).max(32 / team).clamp(1, room.min(UNITS / team)), ..one }
            }
        }
    }

    /// Whether each reflection has code of its own, in which all offsets are constants.
    pub fn is_unrolled(self) -> bool {
        self.on_chip && self.rows * self.cols <= 64
    }

    /// The number of values.
    pub fn rank(self) -> usize {
        self.rows.min(self.cols)
    }

    /// The first step of each stage after loading: reflections, `R`, two products of them, sweeps, and the
    /// results.
    pub fn stages(self) -> [usize; 6] {
        let (k, sweeps) =
            (self.rank(), if self.task == Task::Qr { 0 } else { sweeps(self.cols)[1] + 1 });
        [1, 1 + k, 2 + k, 2 + 2 * k, 2 + 3 * k, 2 + 3 * k + sweeps]
    }

    pub fn steps(self) -> usize {
        self.stages()[5] + 1
    }
}

/// A matrix in a slot.
#[derive(CubeType, Clone, Copy)]
pub(super) struct Matrix {
    pub start: usize,
    #[cube(comptime)]
    pub down: usize,
    #[cube(comptime)]
    pub across: usize,
}

#[cube]
impl Matrix {
    pub fn new(start: usize, #[comptime] shape: Shape) -> Self {
        Matrix { start, down: comptime![shape.down], across: comptime![shape.across] }
    }

    pub fn transposed(&self) -> Self {
        Matrix { start: self.start, down: self.across, across: self.down }
    }

    pub fn at(&self, i: usize, j: usize) -> usize {
        self.start + i * self.down + j * self.across
    }
}

/// Where a cube's slot starts, if its first does at `base`.
#[cube]
pub(super) fn slot_at(base: usize, number: usize, #[comptime] shape: Shape) -> usize {
    if shape.on_chip { small(number * shape.len) } else { base + number * shape.len }
}

#[cube]
pub(super) fn note(slot: usize, #[comptime] which: Note, #[comptime] shape: Shape) -> usize {
    slot + comptime![shape.notes + which as usize]
}

#[cube]
pub(super) fn lane(#[comptime] shape: Shape) -> usize {
    UNIT_POS_X as usize % shape.team
}

/// Shows each unit what the others have written to the slots.
#[cube]
pub(super) fn sync(#[comptime] shape: Shape) {
    if comptime![!shape.on_chip] {
        sync_storage();
    }
    sync_cube();
}

/// The same within a team.
#[cube]
pub(super) fn sync_team(#[comptime] shape: Shape) {
    if comptime![shape.team > 1] {
        sync(shape);
    }
}
