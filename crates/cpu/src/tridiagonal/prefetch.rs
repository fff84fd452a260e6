//! Fetching the rows that come next while the present ones are eliminated. Without it, a thread
//! waits for memory while it fills its panels, and leaves memory idle while it computes.

use super::operand::{Job, Operand};
use super::strip::Strip;
use crate::memory;

/// How far below the present row an interleaved strip fetches, in bytes of the strip.
const DISTANCE: usize = 2048;
/// The most bytes of each operand in a strip for which the whole next strip is fetched.
const WHOLE_STRIP: usize = 32 << 10;
/// The three bands, the right side and the output.
const STREAMS: usize = 5;

/// Addresses in the operands. They are only hints, and may lie anywhere.
#[derive(Clone, Copy)]
pub(super) struct Prefetch {
    starts: [*const u8; STREAMS],
    /// From what is fetched with one row to what is fetched with the next.
    steps: [usize; STREAMS],
    /// After each `period` rows, a power of two, `leaps` are added.
    period: usize,
    leaps: [usize; STREAMS],
    /// From this row on, `jumps` are added, which lead to the top of the next strip.
    turn: usize,
    jumps: [usize; STREAMS],
}

impl Prefetch {
    /// For a strip that is read in blocks of `block` rows, into vectors of `lanes` lanes.
    pub fn new(job: &Job, strip: &Strip, block: usize, lanes: usize) -> Self {
        let row_bytes = strip.lanes * job.problem.parts() * job.input.element.bytes();
        let long = strip.lanes <= lanes && strip.rows * row_bytes > WHOLE_STRIP;
        let ahead = match job.problem.neighbours {
            1 => block,
            _ => DISTANCE / row_bytes,
        }
        .clamp(1, strip.rows);
        let mut prefetch = Self {
            starts: [std::ptr::null(); STREAMS],
            steps: [0; STREAMS],
            period: if long { lanes } else { 1 << (usize::BITS - 1) },
            leaps: [0; STREAMS],
            turn: strip.rows - ahead,
            jumps: [0; STREAMS],
        };
        let operands = [&job.lower, &job.diag, &job.upper, &job.input, &job.output];
        for (at, operand @ Operand { lines, .. }) in operands.into_iter().enumerate() {
            let first = lines.batch.offset(strip.system).wrapping_add(lines.row(strip.start));
            let (across, down) = (strip.step(lines).unwrap_or(0), lines.row_stride);
            let next_strip = strip.lanes * across;
            let jump = next_strip.wrapping_sub(strip.rows * down);
            let [start, step, leap, jump] = match across > down {
                // A line of each system in turn, a block further down.
                true if long => {
                    [ahead * down, across, down.wrapping_sub(across).wrapping_mul(lanes), jump]
                }
                // Systems follow each other, so the next strip is one run of memory.
                true => [next_strip, next_strip.div_ceil(strip.rows), 0, 0],
                false => [ahead * down, down, 0, jump],
            }
            .map(|elements| elements.wrapping_mul(operand.element.bytes()));
            prefetch.starts[at] = operand.address(first).wrapping_add(start);
            (prefetch.steps[at], prefetch.leaps[at], prefetch.jumps[at]) = (step, leap, jump);
        }

        prefetch
    }

    /// For a pass that does not write the rows soon after it has read them.
    pub fn ignore_output(&mut self) {
        self.starts[4] = self.starts[3];
        for offsets in [&mut self.steps, &mut self.leaps, &mut self.jumps] {
            offsets[4] = offsets[3];
        }
    }

    /// What to fetch while the rows from `row` of the strip are eliminated, for one vector of `N`.
    #[inline(always)]
    pub fn from<N>(&self, row: usize, group: usize) -> Cursor<'_> {
        let (mut places, periods) = (self.starts, row >> self.period.trailing_zeros());
        for at in 0..STREAMS {
            places[at] = places[at]
                .wrapping_add(row.wrapping_mul(self.steps[at]))
                .wrapping_add(periods.wrapping_mul(self.leaps[at]))
                .wrapping_add(if row >= self.turn { self.jumps[at] } else { 0 })
                .wrapping_add(group * size_of::<N>());
        }
        Cursor { places, row, plan: self }
    }
}

pub(super) struct Cursor<'a> {
    places: [*const u8; STREAMS],
    row: usize,
    plan: &'a Prefetch,
}

impl Cursor<'_> {
    /// Fetches one `N` of each operand from the `first` on, `group` places to the right.
    #[inline(always)]
    pub fn fetch<N>(&self, first: usize, group: usize) {
        for at in first..STREAMS {
            memory::prefetch(self.places[at].cast::<N>().wrapping_add(group), 1);
        }
    }

    /// Fetches one `N` of each operand, and moves on by a row.
    #[inline(always)]
    pub fn advance<N>(&mut self) {
        self.fetch::<N>(0, 0);
        self.shift(&self.plan.steps);
        self.row += 1;
        if self.row & (self.plan.period - 1) == 0 {
            self.shift(&self.plan.leaps);
        }
    }

    #[inline(always)]
    fn shift(&mut self, offsets: &[usize; STREAMS]) {
        for at in 0..STREAMS {
            self.places[at] = self.places[at].wrapping_add(offsets[at]);
        }
    }
}
