//! Fetching the rows that come next while the present ones are eliminated. Without it, a thread
//! waits for memory while it fills its panels, and leaves memory idle while it computes.

use super::operand::{Job, Operand};
use super::strip::Strip;
use crate::memory;

/// How far below the present row an interleaved strip fetches, in bytes of the strip.
const DISTANCE: usize = 4096;

/// Addresses in the four operands. They are only hints, and may lie anywhere.
#[derive(Clone, Copy)]
pub(super) struct Prefetch {
    starts: [*const u8; 4],
    /// From what is fetched with one row to what is fetched with the next.
    steps: [usize; 4],
    /// From this row on, `jumps` are added, which lead to the top of the next strip.
    turn: usize,
    jumps: [usize; 4],
}

impl Prefetch {
    pub fn new(job: &Job, strip: &Strip) -> Self {
        let mut prefetch =
            Self { starts: [std::ptr::null(); 4], steps: [0; 4], turn: 0, jumps: [0; 4] };
        let row_bytes = strip.lanes * job.problem.parts() * job.input.element.bytes();
        let ahead = (DISTANCE / row_bytes).clamp(1, strip.rows);
        prefetch.turn = strip.rows - ahead;
        for (at, operand) in [&job.lower, &job.diag, &job.upper, &job.input].into_iter().enumerate()
        {
            let Operand { lines, element, .. } = *operand;
            let first = lines.batch.offset(strip.system).wrapping_add(lines.row(strip.start));
            let lane_step = strip.step(lines).unwrap_or(0);
            let next_strip = strip.lanes * lane_step;
            let (start, step, jump) = if lane_step > lines.row_stride {
                // Systems follow each other, so the next strip is one run of memory.
                (next_strip, next_strip.div_ceil(strip.rows), 0)
            } else {
                (
                    ahead * lines.row_stride,
                    lines.row_stride,
                    next_strip.wrapping_sub(strip.rows * lines.row_stride),
                )
            };
            prefetch.starts[at] = operand.address(first.wrapping_add(start));
            prefetch.steps[at] = step * element.bytes();
            prefetch.jumps[at] = jump.wrapping_mul(element.bytes());
        }
        prefetch
    }

    /// What to fetch while the rows from `row` of the strip are eliminated, for one vector of `N`.
    #[inline(always)]
    pub fn from<N>(&self, row: usize, group: usize) -> Cursor<'_> {
        let mut places = self.starts;
        for at in 0..4 {
            let jump = if row >= self.turn { self.jumps[at] } else { 0 };
            places[at] = places[at]
                .wrapping_add(row * self.steps[at] + group * size_of::<N>())
                .wrapping_add(jump);
        }
        Cursor { places, steps: &self.steps }
    }
}

pub(super) struct Cursor<'a> {
    places: [*const u8; 4],
    steps: &'a [usize; 4],
}

impl Cursor<'_> {
    /// Fetches one `N` of each of these operands, `group` places to the right.
    #[inline(always)]
    pub fn fetch<N>(&self, operands: std::ops::Range<usize>, group: usize) {
        for at in operands {
            memory::prefetch(self.places[at].cast::<N>().wrapping_add(group), 1);
        }
    }

    /// Fetches one `N` of each operand, and moves on by a row.
    #[inline(always)]
    pub fn advance<N>(&mut self) {
        self.fetch::<N>(0..4, 0);
        for at in 0..4 {
            self.places[at] = self.places[at].wrapping_add(self.steps[at]);
        }
    }
}
