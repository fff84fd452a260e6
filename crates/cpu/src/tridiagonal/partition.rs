//! Periodic systems, and long ones in chunks, by the algebra of [`segment`].
//!
//! A long system takes two passes: one reduces each chunk to its segment, and after those have been
//! solved for their ends, one repeats the elimination and substitutes. Repeating it costs less than
//! storing it.

use batchlin_core::tridiagonal::Method;
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use super::arena::Arena;
use super::number::{Findings, Number};
use super::panels::Panels;
use super::segment::{self, Ends, Segment, Solved};
use super::strip::blocks;
use crate::simd::Vector;

/// The numbers that a [`Run`] takes from the arena for each lane.
pub(super) fn numbers(rows: usize) -> usize {
    6 * rows + 16
}

/// What is known about one chunk, between the passes.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Record<N: Number> {
    segment: Segment<N>,
    ends: Ends<N>,
    /// The joint with the chunk before.
    joint: ([N; 6], [N; 5]),
    findings: Findings<N::Real>,
}

/// The most numbers in a [`Record`].
pub(super) const RECORD_NUMBERS: usize = 28;

// SAFETY: vectors of plain numbers, all of one type, so with nothing between them.
unsafe impl<N: Number> Zeroable for Record<N> {}
// SAFETY: as for `Zeroable`.
unsafe impl<N: Number> Pod for Record<N> {}

/// The elimination of a strip's rows.
pub(super) struct Run<'a, N> {
    segments: &'a mut [Segment<N>],
    ends: &'a mut [Ends<N>],
    solved: &'a mut [Solved<N>],
    x: &'a mut [N],
}

impl<'a, N: Number> Run<'a, N> {
    /// Reduces each lane to its segment. With `KEEP`, [`substitute`](Self::substitute) may follow.
    #[inline(always)]
    pub fn reduce<const KEEP: bool>(
        panels: &mut Panels<'a, N>,
        arena: &mut Arena<'a, N::Real>,
    ) -> Self {
        let (rows, vectors, method) =
            (panels.strip.rows, panels.vectors, panels.job.problem.method);
        let run = Self {
            segments: arena.take(vectors),
            ends: arena.take(vectors),
            solved: arena.take(if KEEP { rows * vectors } else { 0 }),
            x: arena.take((panels.block.min(rows) + 2) * vectors),
        };
        if !KEEP {
            panels.prefetch.ignore_output();
        }
        for block in blocks(0..rows, panels.block) {
            let rows = panels.read_rows(&block);
            let (segments, findings) =
                (&mut run.segments[..vectors], &mut panels.findings[..vectors]);
            for group in 0..if block.start == 0 { vectors } else { 0 } {
                run.ends[group] = [N::zero(); 4];
                // SAFETY: a chunk has at least two rows, and so has a block that is not its last.
                let (top, bottom) = unsafe { (rows.row(0, group), rows.row(1, group)) };
                segments[group] = segment::open(top, bottom);
                // The first pivot of the sequential algorithm, which this order reaches last, and changed.
                if method == Method::Thomas && panels.strip.start == 0 {
                    findings[group].judge(top[1]);
                }
            }
            let first = block.start.max(2);
            for group in 0..vectors {
                let (mut reduced, mut cursor) =
                    (segments[group], panels.prefetch.from::<N>(first, group));
                for row in first..block.end {
                    // SAFETY: the row lies in the block.
                    let new = unsafe { rows.row(row - block.start, group) };
                    let solved = segment::append(method, &mut reduced, new, &mut findings[group]);
                    if KEEP {
                        run.solved[(row - 1) * vectors + group] = solved;
                    }
                    if row % 8 == 0 {
                        segment::prune(&mut reduced);
                    }
                    cursor.advance::<N>();
                }
                segments[group] = reduced;
            }
        }
        run
    }

    /// Finds the ends of lanes that are whole systems.
    #[inline(always)]
    pub fn close(&mut self, panels: &mut Panels<N>) {
        for group in 0..panels.vectors {
            let findings = &mut panels.findings[group];
            self.ends[group] =
                segment::close(panels.job.problem.method, self.segments[group], findings);
        }
        panels.report();
    }

    #[inline(always)]
    pub fn export(&self, panels: &Panels<N>, lane: usize) -> Record<N::Single> {
        let (group, lane) = (lane / N::Real::LANES, lane % N::Real::LANES);
        let mut record = Record::zeroed();
        extract::<N::Real>(
            cast_slice(&self.segments[group]),
            lane,
            cast_slice_mut(&mut record.segment),
        );
        let findings = std::slice::from_mut(&mut record.findings);
        extract::<N::Real>(
            cast_slice(&panels.findings[group..=group]),
            lane,
            cast_slice_mut(findings),
        );
        record
    }

    #[inline(always)]
    pub fn import(&mut self, panels: &mut Panels<N>, lane: usize, record: &Record<N::Single>) {
        let (group, lane) = (lane / N::Real::LANES, lane % N::Real::LANES);
        let ends: &mut [N::Real] = cast_slice_mut(&mut self.ends[group]);
        for (vector, &value) in ends.iter_mut().zip(cast_slice(&record.ends)) {
            vector.lanes_mut()[lane] = value;
        }
        panels.findings[group].driven.lanes_mut()[lane] = record.findings.driven.lanes()[0];
    }

    /// Writes the solution, from the ends.
    #[inline(always)]
    pub fn substitute(&mut self, panels: &mut Panels<N>) {
        let (rows, vectors) = (panels.strip.rows, panels.vectors);
        let ends = &mut self.ends[..vectors];
        for block in blocks(0..rows, panels.block).rev() {
            for group in 0..vectors {
                // The segment shrinks from below: its last unknown is the one just found.
                let [before, first, mut last, mut after] = ends[group];
                for row in block.clone().rev() {
                    if row > 0 && row + 1 < rows {
                        let solved = self.solved[row * vectors + group];
                        (after, last) =
                            (last, segment::evaluate(solved, &[before, first, last, after]));
                    }
                    self.x[(row - block.start) * vectors + group] =
                        if row == 0 { first } else { last };
                }
                ends[group] = [before, first, last, after];
            }
            panels.write_solution(&block, self.x);
        }
    }
}

#[inline(always)]
fn extract<V: Vector>(from: &[V], lane: usize, to: &mut [V::Lane]) {
    for (value, vector) in to.iter_mut().zip(from) {
        *value = vector.lanes()[lane];
    }
}

/// Finds the ends of each chunk of one system. Returns whether the system is singular.
pub(super) fn solve_records<N: Number>(method: Method, records: &mut [Record<N>]) -> bool {
    let (whole, mut findings) = merge_all(method, records);
    let ends = N::Real::vectorize(
        #[inline(always)]
        || segment::close(method, whole, &mut findings),
    );
    split_all(records, ends, findings);
    findings.singular.lanes()[0] > num_traits::zero()
}

fn merge_all<N: Number>(
    method: Method,
    records: &mut [Record<N>],
) -> (Segment<N>, Findings<N::Real>) {
    if let [record] = records {
        return (record.segment, record.findings);
    }
    let (above, below) = records.split_at_mut(records.len() / 2);
    let (left, right) = (merge_all(method, above), merge_all(method, below));
    N::Real::vectorize(
        #[inline(always)]
        || {
            let mut findings = left.1.join(right.1);
            let merged;
            (merged, below[0].joint) = segment::merge(method, left.0, right.0, &mut findings);
            (merged, findings)
        },
    )
}

fn split_all<N: Number>(records: &mut [Record<N>], ends: Ends<N>, findings: Findings<N::Real>) {
    if let [record] = records {
        (record.ends, record.findings) = (ends, findings);
        return;
    }
    let (above, below) = records.split_at_mut(records.len() / 2);
    let [left, right] = N::Real::vectorize(
        #[inline(always)]
        || segment::split(below[0].joint, ends),
    );
    split_all(above, left, findings);
    split_all(below, right, findings);
}
