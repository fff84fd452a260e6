//! Reading a strip's rows, a block at a time.

mod results;

use std::ops::Range;

use bytemuck::{Zeroable, cast_slice_mut};

use super::arena::Arena;
use super::number::{Findings, Number};
use super::operand::{Job, Operand};
use super::prefetch::Prefetch;
use super::strip::Strip;
use super::transfer::{Place, Shape};
use crate::simd::Vector;

/// A block of the three bands and the right side, each in its panel or where the caller has it.
#[derive(Clone, Copy)]
pub(super) struct Block<N> {
    starts: [*const N; 4],
    /// The bytes from one row to the next.
    strides: [usize; 4],
}

impl<N: Number> Block<N> {
    /// `[lower, diag, upper, rhs]` of a row, counted from the block's first.
    ///
    /// # Safety
    /// The block has that row and group, and its panels have not been used since it was read.
    #[inline(always)]
    pub unsafe fn row(&self, row: usize, group: usize) -> [N; 4] {
        // SAFETY: the caller vouches for the place.
        unsafe {
            [
                self.entry(0, row, group),
                self.entry(1, row, group),
                self.entry(2, row, group),
                self.entry(3, row, group),
            ]
        }
    }

    /// One of those.
    ///
    /// # Safety
    /// As for [`row`](Self::row).
    #[inline(always)]
    pub unsafe fn entry(&self, operand: usize, row: usize, group: usize) -> N {
        // SAFETY: the caller vouches for the place.
        unsafe {
            self.starts[operand].byte_add(row * self.strides[operand]).add(group).read_unaligned()
        }
    }
}

pub(super) struct Panels<'a, N: Number> {
    pub job: &'a Job<'a>,
    pub strip: Strip,
    pub prefetch: Prefetch,
    /// The most rows in a block.
    pub block: usize,
    /// The vectors in each row of `rhs`.
    pub vectors: usize,
    /// The vectors in each row of a band: 1 if all lanes share their matrix.
    pub band_vectors: usize,
    lower: &'a mut [N],
    diag: &'a mut [N],
    upper: &'a mut [N],
    rhs: &'a mut [N],
    pub findings: &'a mut [Findings<N::Real>],
}

/// The numbers that [`Panels`] takes from the arena for each lane.
pub(super) fn panel_numbers(block: usize) -> usize {
    4 * block + 2 + 4
}

impl<'a, N: Number> Panels<'a, N> {
    #[inline(always)]
    pub fn new(
        job: &'a Job<'a>,
        strip: Strip,
        block: usize,
        arena: &mut Arena<'a, N::Real>,
    ) -> Self {
        let vectors = strip.vectors::<N::Real>();
        let findings = arena.take(vectors);
        findings.fill(Findings::zeroed());
        Self {
            job,
            strip,
            prefetch: Prefetch::new(job, &strip, block, N::Real::LANES),
            block,
            vectors,
            band_vectors: vectors,
            lower: arena.take(block * vectors),
            diag: arena.take(block * vectors),
            upper: arena.take(block * vectors),
            rhs: arena.take((block + 2) * vectors),
            findings,
        }
    }

    /// Reads the bands once for all lanes, if they are the same in all.
    #[inline(always)]
    pub fn share_bands(&mut self) {
        let bands = [&self.job.lower, &self.job.diag, &self.job.upper];
        if bands.iter().all(|band| self.strip.step(band.lines) == Some(0)) {
            self.band_vectors = 1;
        }
    }

    /// Rows in blocks for reading. Interleaved and lone rows are read in place unless their block holds a
    /// corner, so the rows that do are blocks of their own.
    #[inline(always)]
    pub fn blocks(&self, mut rows: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<N> {
        let (len, alone) = (self.block, self.job.problem.neighbours > 1 || N::Real::LANES == 1);
        let (opens, last) = (self.strip.start == 0, self.job.problem.rows - 1 - self.strip.start);
        std::iter::from_fn(move || {
            let start = rows.start;
            let end = match start {
                _ if rows.is_empty() => return None,
                0 if alone && opens => 1,
                _ if alone && start < last => last.min(start + len),
                _ => start + len,
            };
            rows.start = rows.end.min(end);
            Some(start..rows.start)
        })
    }

    /// The rows of lane 0's system that a block of the strip covers.
    #[inline(always)]
    fn rows_of(&self, block: &Range<usize>) -> Range<usize> {
        assert!(block.start < block.end && block.end <= self.strip.rows);
        self.strip.start + block.start..self.strip.start + block.end
    }

    /// Reads a block of the bands, in which unused corners are zero. With `rhs`, of the right side too.
    #[inline(always)]
    fn read(&mut self, block: &Range<usize>, rhs: bool) -> Block<N> {
        let (job, strip, rows) = (self.job, &self.strip, self.rows_of(block));
        let closes = rows.end == job.problem.rows;
        let operands = [
            (&job.lower, &mut *self.lower, self.band_vectors, (rows.start == 0).then_some(0)),
            (&job.diag, &mut *self.diag, self.band_vectors, None),
            (&job.upper, &mut *self.upper, self.band_vectors, closes.then_some(rows.len() - 1)),
            (&job.input, &mut *self.rhs, self.vectors, None),
        ];
        let mut found = Block { starts: [std::ptr::null(); 4], strides: [0; 4] };
        for (at, (operand, panel, vectors, corner)) in
            operands.into_iter().enumerate().take(3 + usize::from(rhs))
        {
            let (lines, place) = (operand.lines, Place::at_row(strip, operand, rows.start));
            if let (Some((start, stride)), None) = (place.in_place::<N::Real>(N::PARTS), corner) {
                (found.starts[at], found.strides[at]) = (start.cast(), stride);
                continue;
            }
            let panel = &mut panel[..rows.len() * vectors];
            // SAFETY: the rows lie in the strip, and leave out a corner that has no slot. A band of
            // a periodic system has its corner.
            unsafe {
                match corner {
                    Some(0) if at == 0 && !lines.has_corner_slot => fill(
                        &Place::at_row(strip, operand, 1),
                        rows.len() - 1,
                        vectors,
                        &mut panel[vectors..],
                    ),
                    Some(_) if !lines.has_corner_slot => {
                        fill(&place, rows.len() - 1, vectors, panel)
                    }
                    _ => fill(&place, rows.len(), vectors, panel),
                }
                match corner.map(|row| &mut panel[row * vectors..][..vectors]) {
                    Some(entries) if job.problem.periodic => {
                        fill(&Place::new(strip, operand, lines.corner), 1, vectors, entries)
                    }
                    Some(entries) => entries.fill(N::zero()),
                    None => {}
                }
            }
            if N::PARTS == 2 && job.problem.conjugated && at < 3 {
                for entry in &mut *panel {
                    *entry = entry.conjugate();
                }
            }
            (found.starts[at], found.strides[at]) = (panel.as_ptr(), vectors * size_of::<N>());
        }
        found
    }

    /// Reads a block of the bands and of the right side.
    #[inline(always)]
    pub fn read_rows(&mut self, block: &Range<usize>) -> Block<N> {
        let rows = self.read(block, true);
        if self.job.is_backward() {
            for (group, findings) in self.findings.iter_mut().enumerate() {
                for row in 0..block.len() {
                    // SAFETY: the block was just read.
                    let idle = unsafe { rows.entry(3, row, group) }.is_zero();
                    findings.reached = N::Real::select(idle, findings.reached, N::Real::of(1.0));
                }
            }
        }
        rows
    }

    /// Reads a block of `operand` into `rhs`, between the rows before and after it. Beyond the ends
    /// of a system those wrap around if it is periodic, and are zero if not.
    #[inline(always)]
    fn read_with_neighbours(&mut self, operand: &Operand, block: &Range<usize>) {
        let (rows, problem, vectors) = (self.rows_of(block), self.job.problem, self.vectors);
        let (opens, closes) = (rows.start == 0, rows.end == problem.rows);
        let (first, end) = (rows.start - usize::from(!opens), rows.end + usize::from(!closes));
        let panel = &mut self.rhs[usize::from(opens) * vectors..];
        // SAFETY: these rows exist, since only a strip of whole systems reaches either end.
        unsafe {
            fill(&Place::at_row(&self.strip, operand, first), end - first, vectors, panel);
            for (beyond, at, row) in [(opens, 0, problem.rows - 1), (closes, rows.len() + 1, 0)] {
                let entries = &mut self.rhs[at * vectors..][..vectors];
                if beyond && problem.periodic {
                    fill(&Place::at_row(&self.strip, operand, row), 1, vectors, entries);
                } else if beyond {
                    entries.fill(N::zero());
                }
            }
        }
    }
}

/// # Safety
/// That many rows from `place` exist.
#[inline(always)]
unsafe fn fill<N: Number>(place: &Place, rows: usize, vectors: usize, panel: &mut [N]) {
    if rows > 0 {
        let shape = Shape { rows, vectors, parts: N::PARTS };
        // SAFETY: the caller vouches for the rows.
        unsafe { place.read::<N::Real>(shape, cast_slice_mut(panel)) };
    }
}
