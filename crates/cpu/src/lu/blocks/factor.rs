//! Left-looking LU, as a pipeline of strips.
//!
//! Threads claim strips from left to right. Each takes in the swaps and the columns of L of every
//! strip before it, waiting for those that are not done yet, and is then factored and written out.
//! Since it waits only for strips that a running thread has claimed, any number of threads will do.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use batchlin_core::{Matrices, Pivoting};
use bytemuck::cast_slice_mut;

use super::WIDTH;
use super::strip::Strip;
use crate::lu::regime::Regime;
use crate::lu::rows::{self, Rows};
use crate::memory::{Shared, prefetch};
use crate::simd::Vector;
use crate::storage::Input;
use crate::tile::ahead::Ahead;
use crate::tile::substitute::{Finish, Strided};
use crate::tile::{Team, Tile};
use crate::{crew, parallel};

/// The rows that a strip writes at a time, while the next one already works on those above.
const HANDED_OVER: usize = 96;

/// One matrix of an input.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    input: Input<'a>,
    layout: &'a Matrices,
    start: usize,
}

impl<'a> Origin<'a> {
    pub fn new(input: Input<'a>, layout: &'a Matrices, item: usize) -> Self {
        Self { input, layout, start: layout.batch.offset(item) }
    }

    /// Copies some columns to `scratch`.
    fn strip<'s, V: Vector>(
        &self,
        cols: &Range<usize>,
        scratch: &'s mut [V::Lane],
    ) -> Strip<'s, V> {
        let &Matrices { rows, row_stride, col_stride, .. } = self.layout;
        let (mut strip, start) =
            (Strip::new(scratch, rows, cols.len()), self.start + cols.start * col_stride);
        match self.input.native::<V::Lane>() {
            Some(from) if col_stride == 1 => {
                let from = &from[start..][..(rows - 1) * row_stride + cols.len()];
                // SAFETY: the slice spans all the rows, which are only read.
                unsafe { strip.read(Strided::rows(from.as_ptr().cast_mut(), row_stride)) }
            }
            _ => strip.fill_rows(|i, row| {
                self.input.read::<V>((start + i * row_stride, col_stride), row, 1)
            }),
        }
        strip
    }
}

/// What the threads that factor one matrix share.
struct Pipeline<'a, V: Vector> {
    origin: Origin<'a>,
    pivoting: Pivoting,
    factors: Strided<V::Lane>,
    pivots: Shared<'a, V::Single>,
    /// The strips that have been claimed.
    claimed: AtomicUsize,
    /// The rows that have been written, counted through the strips, and so are only read any more.
    written: AtomicUsize,
}

/// Factors a matrix into the tile `a`, whose entries are single numbers.
pub(crate) fn factor<R: Regime>(
    origin: Origin,
    a: &mut Tile<R::Entry>,
    pivots: &mut [R::Entry],
    pivoting: Pivoting,
    team: &mut Team<R::Entry>,
) {
    assert!(R::Entry::LANES == 1 && (a.rows, a.cols) == (origin.layout.rows, origin.layout.cols));
    assert!(a.data.len() == a.rows * a.cols && pivots.len() == a.rows.min(a.cols));
    let pipeline = Pipeline::<R::Wide> {
        origin,
        pivoting,
        factors: Strided::rows(a.data.as_mut_ptr().cast(), a.cols),
        pivots: Shared::new(cast_slice_mut(pivots)),
        claimed: AtomicUsize::new(0),
        written: AtomicUsize::new(0),
    };
    pipeline.run(team.members, cast_slice_mut(team.scratch));
}

impl<V: Vector> Pipeline<'_, V> {
    fn run(&self, members: usize, scratch: &mut [V::Lane]) {
        let (cols, share) = (self.origin.layout.cols, scratch.len() / members);
        parallel::on_each(members, scratch, share, &|scratch| {
            loop {
                let left = self.claimed.fetch_add(1, Ordering::Relaxed) * WIDTH;
                if left >= cols {
                    break;
                }
                self.finish_strip(left..cols.min(left + WIDTH), scratch);
            }
        });
        let strips = self.pivots.len().saturating_sub(1) / WIDTH;
        parallel::for_ranges::<()>(strips, members.min(strips), &mut [], 0, &|strips, _| {
            self.catch_up(strips.start * WIDTH..strips.end * WIDTH)
        });
    }

    /// Waits until the strip from column `left` has been written down to row `end`, and returns how
    /// far down it has.
    fn wait_for(&self, left: usize, end: usize) -> usize {
        let m = self.origin.layout.rows;
        let ready = || self.written.load(Ordering::Acquire).saturating_sub(left / WIDTH * m);
        crew::wait(usize::MAX, || ready() >= end);
        ready().min(m)
    }

    /// The row that step `k` swaps with.
    ///
    /// # Safety
    /// The first rows of its strip have been written.
    #[inline(always)]
    unsafe fn pivot(&self, k: usize) -> usize {
        // SAFETY: `at` checks the bounds, and nothing writes to the pivot any more.
        Rows::<V>::pivot(unsafe { &*self.pivots.at(k, 1) }, 0)
    }

    fn finish_strip(&self, cols: Range<usize>, scratch: &mut [V::Lane]) {
        let (m, steps) = (self.origin.layout.rows, self.pivots.len());
        let (scratch, spare) = scratch.split_at_mut(m * WIDTH);
        let mut strip = self.origin.strip::<V>(&cols, scratch);
        let top = cols.start.min(steps);
        for start in (0..top).step_by(WIDTH) {
            let step = start..top.min(start + WIDTH);
            let mut ready = self.wait_for(start, step.end);
            // SAFETY: the pivots of those columns have been written, and their rows up to `ready`.
            unsafe {
                strip.swap_rows(step.clone().map(|k| (k, self.pivot(k))));
                strip.finish(self.factors, step.clone(), Finish::Solve { unit: true });
                strip.update(step.end..ready, -1.0, self.factors, step.clone());
                while ready < m {
                    let first = ready;
                    ready = self.wait_for(start, first + 1);
                    strip.update(first..ready, -1.0, self.factors, step.clone());
                }
            }
        }
        let (to, own) = (self.factors.from(0, cols.start), cols.end.min(steps) - top);
        // SAFETY: these pivots and columns are this thread's until it says that it has written them.
        // Even then, no other reads their rows above the diagonal block.
        unsafe {
            if own > 0 {
                let pivots = std::slice::from_raw_parts_mut(self.pivots.at(top, own), own);
                rows::factor::<V>(
                    strip.below(top),
                    cols.len(),
                    pivots,
                    self.pivoting,
                    spare,
                    &mut Ahead::nothing(),
                );
                for pivot in pivots {
                    Rows::<V>::set_pivot(pivot, 0, top + Rows::<V>::pivot(pivot, 0));
                }
                for first in (top..m).step_by(HANDED_OVER) {
                    let end = m.min(first + HANDED_OVER);
                    strip.write(to, first..end);
                    self.written.store(top / WIDTH * m + end, Ordering::Release);
                }
            }
            strip.write(to, 0..top);
        }
    }

    /// Gives whole strips of L the swaps of the strips after them, once all are done.
    fn catch_up(&self, cols: Range<usize>) {
        /// How many swaps ahead the partner row is fetched.
        const AHEAD: usize = 4;
        let steps = self.pivots.len();
        V::vectorize(
            #[inline(always)]
            || {
                let mut len = 0;
                for k in cols.start + WIDTH..steps {
                    if k == cols.start + len + WIDTH && len < cols.len() {
                        len += WIDTH;
                    }
                    let row = |i: usize| self.factors.from(i, cols.start).start;
                    // SAFETY: pivots are rows of the matrix, and these columns are this thread's.
                    unsafe {
                        prefetch(row(self.pivot((k + AHEAD).min(steps - 1))), len.min(WIDTH));
                        prefetch(row(k + AHEAD), len.min(WIDTH));
                        if self.pivot(k) != k {
                            std::ptr::swap_nonoverlapping(row(k), row(self.pivot(k)), len);
                        }
                    }
                }
            },
        )
    }
}
