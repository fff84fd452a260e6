//! How a problem is cut into strips, and those are spread over threads.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::strip::Strip;
use crate::pages;
use crate::simd::Vector;

/// What is done with each strip.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Path {
    Product,
    Sweep,
    /// A sweep on single numbers.
    Alone,
    Windows,
    Segments,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    pub kernel: Path,
    pub rows: usize,
    pub count: usize,
    /// The chunks of each system. The last takes the remaining rows.
    pub chunks: usize,
    /// The rows of the others.
    pub chunk: usize,
    /// Whether the lanes of a strip are consecutive chunks, where they can be.
    pub along: bool,
    /// The most lanes in a strip.
    pub width: usize,
    /// Strips do not cross multiples of this many systems, where the strides change.
    pub run: usize,
    /// The rows that are read at once.
    pub block: usize,
    /// The rows whose factors a sweep keeps at once.
    pub stage: usize,
    pub workers: usize,
    /// The elements of workspace for each thread.
    pub scratch: usize,
    /// The elements of workspace for the records of all chunks, and the drafts of their solutions.
    pub records: usize,
}

impl Plan {
    pub fn workspace_len(&self) -> usize {
        self.records + self.workers * self.scratch
    }

    /// Calls `work` with the index of each strip, and with its thread's share of `scratch`.
    pub fn for_strips<V: Vector>(
        &self,
        scratch: &mut [MaybeUninit<V::Lane>],
        work: &(dyn Fn(usize, &mut [V]) + Sync),
    ) {
        let (strips, len) = (self.strips(), self.scratch);
        pages::for_ranges_zeroed(strips, self.workers, scratch, len, &|strips, scratch| {
            let (_, vectors, _) = bytemuck::pod_align_to_mut(scratch);
            strips.for_each(|index| work(index, vectors));
        });
    }

    /// The strips that cover one chunk of every system.
    pub fn strips_across(&self) -> usize {
        self.count / self.run * self.run.div_ceil(self.width)
    }

    /// The strips that cover the inner chunks of one system.
    fn strips_along(&self) -> usize {
        (self.chunks - 2).div_ceil(self.width)
    }

    pub fn strips(&self) -> usize {
        match self.along {
            true => 2 * self.strips_across() + self.count * self.strips_along(),
            false => self.chunks * self.strips_across(),
        }
    }

    pub fn strip(&self, index: usize) -> Strip {
        let across = self.strips_across();
        if self.along && index >= 2 * across {
            let (index, along) = (index - 2 * across, self.strips_along());
            let chunk = 1 + index % along * self.width;
            let lanes = self.width.min(self.chunks - 1 - chunk);
            return Strip {
                system: index / along,
                start: chunk * self.chunk,
                rows: self.chunk,
                lanes,
                chunks: true,
            };
        }
        let chunk = index / across * if self.along { self.chunks - 1 } else { 1 };
        let (index, in_run) = (index % across, self.run.div_ceil(self.width));
        let (first, start) = (index % in_run * self.width, chunk * self.chunk);
        Strip {
            system: index / in_run * self.run + first,
            start,
            rows: if chunk + 1 == self.chunks { self.rows - start } else { self.chunk },
            lanes: self.width.min(self.run - first),
            chunks: false,
        }
    }

    /// A strip with up to `halo` more rows at each end, and where its own lie in those.
    pub fn with_halo(&self, index: usize, halo: usize) -> (Strip, Range<usize>) {
        let strip = self.strip(index);
        let (above, below) =
            (halo.min(strip.start), halo.min(self.rows - strip.start - strip.rows));
        let wider = Strip { start: strip.start - above, rows: above + strip.rows + below, ..strip };
        (wider, above..above + strip.rows)
    }

    /// The number of a lane's chunk, counted through all systems.
    pub fn record(&self, strip: &Strip, lane: usize) -> usize {
        strip.system * self.chunks
            + strip.start / self.chunk
            + lane * if strip.chunks { 1 } else { self.chunks }
    }
}
