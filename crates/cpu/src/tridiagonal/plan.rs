//! The table of regimes, and how a problem is cut into strips.
//!
//! Only the number of chunks changes the arithmetic, and it depends on the shape alone.

use batchlin_core::tridiagonal::{Method, Problem, Routine};

use super::strip::Strip;
use super::{panels, partition, sweep};
use crate::parallel;

/// The rows of a chunk: whole vectors, but no power of two, so that lanes fall in different cache sets.
const CHUNK: usize = 1040;
/// Fewer systems than this cannot keep the lanes of all threads busy.
const FEW_SYSTEMS: usize = 64;
/// From this many rows on, the factors of a strip would not stay in any cache.
const VERY_LONG: usize = 1 << 16;
/// About the cycles that a row takes.
const ROW_COST: usize = 8;

/// The bytes in a row of an interleaved strip: enough that memory streams, and at most a page.
const STRIP_BYTES: [usize; 2] = [1024, 4096];
/// Within those, a strip is as wide as keeps its factors to this many bytes.
const FACTOR_BYTES: usize = 1 << 20;
/// And those of all threads to this many.
const ALL_FACTOR_BYTES: usize = 8 << 20;
/// With more rows than this, the factors of a strip that wide would go out to memory and back, which
/// costs more than eliminating twice.
const STAGED_ROWS: usize = 1536;
/// The same for the strips of all threads together, whose workspace would have to be faulted in.
const STAGED_TOTAL: usize = 4096;
/// The rows whose factors are then kept at once.
const STAGE: usize = 8 * INTERLEAVED_BLOCK;
/// The rows of an interleaved strip that are read at once.
const INTERLEAVED_BLOCK: usize = 8;
/// The bytes of each system that are transposed at once.
const BLOCK_BYTES: usize = 1024;
/// Short systems go several vectors a strip, up to about this many rows in all.
const STRIP_ROWS: usize = 256;
/// The most vectors in such a strip, and the vectors of right sides that share one elimination.
const MOST_VECTORS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    rows: usize,
    count: usize,
    /// The chunks of each system. The last takes the remaining rows.
    pub chunks: usize,
    /// Whether the lanes of a strip are consecutive chunks, where they can be.
    along: bool,
    /// The most lanes in a strip.
    width: usize,
    /// Strips do not cross multiples of this many systems, where the strides change.
    run: usize,
    /// The rows that are read at once.
    pub block: usize,
    /// The rows whose factors a sweep keeps at once.
    pub stage: usize,
    pub workers: usize,
    /// The elements of workspace for each thread.
    pub scratch: usize,
    /// The elements of workspace for the records of all chunks.
    pub records: usize,
}

impl Plan {
    /// The plan for vectors of `lanes` elements of `bytes` each. The problem is not empty.
    pub fn new(routine: Routine, problem: &Problem, lanes: usize, bytes: usize) -> Self {
        let &Problem { rows, count, method, .. } = problem;
        let product = routine == Routine::Product;
        let split = product || problem.periodic || count < FEW_SYSTEMS || rows >= VERY_LONG;
        let chunks = if split && rows >= 4 * CHUNK { rows / CHUNK } else { 1 };
        let longest = rows - (chunks - 1) * CHUNK;
        let interleaved = problem.neighbours >= lanes.max(2);
        let workers = parallel::workers(count * chunks, rows / chunks * ROW_COST);
        let staged = rows > STAGED_ROWS || rows > STAGE && rows * workers > STAGED_TOTAL;
        let stage = if interleaved && staged { STAGE } else { rows };
        let kept = match product {
            true => 0,
            false if chunks > 1 || problem.periodic => partition::numbers(longest),
            false => sweep::numbers(rows, stage, method),
        };

        let bands = [&problem.lower, &problem.diag, &problem.upper];
        let shared = bands.iter().all(|band| matches!(band.batch.dims(), [(_, 0), ..]));
        let entry = bytes * problem.parts();
        let (mut width, block) = if interleaved {
            let fitting = FACTOR_BYTES.min(ALL_FACTOR_BYTES / workers) / kept.max(1);
            (fitting.clamp(STRIP_BYTES[0], STRIP_BYTES[1]) / entry, INTERLEAVED_BLOCK)
        } else {
            let vectors = if shared && chunks == 1 { MOST_VECTORS } else { STRIP_ROWS / rows };
            (lanes * vectors.clamp(1, MOST_VECTORS), BLOCK_BYTES / entry)
        };
        // Thomas' algorithm keeps two numbers a row, and may take the memory of one.
        let at_once =
            count * chunks / if method == Method::Thomas && stage == rows { 2 } else { 1 };
        width = (width.min(at_once / workers) / lanes).max(1) * lanes;
        let block = block.min(rows);

        let operands = bands.into_iter().chain([&problem.input, &problem.output]);
        let runs = operands.filter_map(|lines| lines.batch.dims().first().map(|&(size, _)| size));
        let shortest_useful = if interleaved { lanes } else { 4 * lanes };
        Self {
            rows,
            count,
            chunks,
            along: chunks > 1 && !interleaved,
            width,
            run: runs.filter(|&size| size >= shortest_useful).min().unwrap_or(count),
            block,
            stage,
            workers: workers.min(at_once / width).max(1),
            // One vector more, for alignment.
            scratch: (kept + panels::panel_numbers(block)) * width * problem.parts() + lanes,
            records: if chunks > 1 && !product {
                count * chunks * partition::RECORD_NUMBERS * problem.parts()
            } else {
                0
            },
        }
    }

    pub fn workspace_len(&self) -> usize {
        self.records + self.workers * self.scratch
    }

    /// The strips that cover one chunk of every system.
    fn strips_across(&self) -> usize {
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
                start: chunk * CHUNK,
                rows: CHUNK,
                lanes,
                chunks: true,
            };
        }
        let chunk = index / across * if self.along { self.chunks - 1 } else { 1 };
        let (index, in_run) = (index % across, self.run.div_ceil(self.width));
        let (first, start) = (index % in_run * self.width, chunk * CHUNK);
        Strip {
            system: index / in_run * self.run + first,
            start,
            rows: if chunk + 1 == self.chunks { self.rows - start } else { CHUNK },
            lanes: self.width.min(self.run - first),
            chunks: false,
        }
    }

    /// The number of a lane's chunk, counted through all systems.
    pub fn record(&self, strip: &Strip, lane: usize) -> usize {
        strip.system * self.chunks
            + strip.start / CHUNK
            + lane * if strip.chunks { 1 } else { self.chunks }
    }
}
