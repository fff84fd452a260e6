//! The table of regimes: how a solve is cut into tiles. It depends on the shape and the type alone.

use batchlin_core::Element;
use batchlin_core::tridiagonal::Problem;
use smallvec::SmallVec;

/// The numbers that describe a tile to the level above, or a run of rows within a block.
pub(super) const RECORD: usize = 11;
/// The threads of a block that merges segments.
const SEGMENT_THREADS: usize = 256;
/// Memory is read in sectors of this many bytes.
const SECTOR: usize = 32;

pub fn tune(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Whether a warp lies across systems, and not along one.
pub(super) fn is_interleaved(problem: &Problem) -> bool {
    problem.neighbours > 1
}

/// One level of tiles. Its leaves are chunks of rows, or the tiles of the level before.
#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    /// The leaves of each system.
    pub leaves: usize,
    /// The leaves of each system in a tile.
    pub depth: usize,
    /// The systems in a tile, a power of two.
    pub width: usize,
}

/// The sizes that a level is chosen from.
struct Blocks {
    /// The fewest systems side by side that read memory well, and the best number.
    narrow: usize,
    wide: usize,
    /// The most threads of a block if systems are short.
    small: usize,
    /// The most threads that a block may have so that it holds whole systems.
    largest: usize,
    /// The threads of a block that cannot.
    partial: usize,
}

impl Level {
    fn new(leaves: usize, count: usize, blocks: &Blocks) -> Self {
        let all = count.next_power_of_two();
        let (narrow, wide) = (blocks.narrow.min(all), blocks.wide.min(all));
        if leaves * narrow > blocks.largest {
            return Self { leaves, depth: blocks.partial / wide, width: wide };
        }
        let fitting = |threads: usize| 1 << (threads / leaves).max(1).ilog2();
        let width = all.min(fitting(blocks.small)).max(wide.min(fitting(blocks.largest)));
        Self { leaves, depth: leaves, width }
    }

    pub fn tiles(&self) -> usize {
        self.leaves.div_ceil(self.depth)
    }

    pub fn threads(&self) -> usize {
        (self.depth * self.width).next_multiple_of(32)
    }

    /// The block size that the kernel is compiled for. Few values keep compilations few.
    pub fn capacity(&self) -> usize {
        self.threads().next_power_of_two().max(128)
    }
}

#[derive(Debug)]
pub(super) struct Plan {
    /// The rows that a thread holds.
    pub rows: usize,
    /// The threads that a multiprocessor should hold, which limits their registers.
    pub resident: usize,
    /// The size of a real or complex number in arithmetic.
    pub number_bytes: usize,
    /// Whether blocks are narrower than a cache line, and so fetch whole lines for later ones.
    pub prefetches: bool,
    /// From the rows up to the first level whose tiles hold whole systems.
    pub levels: SmallVec<[Level; 4]>,
}

impl Plan {
    /// The plan for a problem that is not empty.
    pub fn new(problem: &Problem, element: Element) -> Self {
        let number_bytes = element.compute().bytes() * problem.parts();
        let (interleaved, sector) = (is_interleaved(problem), SECTOR / number_bytes);
        // Registers hold 64 words of a chunk with 512 threads, or 32 words with twice as many.
        let rows = match number_bytes {
            4 if interleaved && problem.rows > 512 => 16,
            _ if problem.rows <= 4 && element.bytes() > 2 => 4,
            4 | 8 => 8,
            _ => 4,
        };
        let rows = tune("ROWS", rows);
        let resident = if number_bytes == 4 && rows <= 8 { 1024 } else { 512 };
        let largest = tune("LARGEST", if number_bytes == 16 { 256 } else { 512 });
        let chunks = match interleaved {
            true => Blocks {
                narrow: sector,
                wide: 4 * sector,
                small: tune("SMALL", 256),
                largest,
                partial: tune("PARTIAL", 256),
            },
            false => Blocks {
                narrow: 1,
                wide: 1,
                small: tune("SMALL", 192),
                largest,
                partial: tune("PARTIAL", 128),
            },
        };
        let (narrow, threads) = (chunks.narrow, SEGMENT_THREADS);
        let segments =
            Blocks { narrow, wide: narrow, small: threads, largest: threads, partial: threads };

        let mut level = Level::new(problem.rows.div_ceil(rows), problem.count, &chunks);
        let mut levels = SmallVec::from_elem(level, 1);
        while level.tiles() > 1 {
            level = Level::new(level.tiles(), problem.count, &segments);
            levels.push(level);
        }
        let prefetches = interleaved && levels.len() == 1 && level.width < tune("PF", 4) * sector;
        Self { rows, resident, number_bytes, prefetches, levels }
    }

    /// The bytes of records for the leaves of a level above the first.
    pub fn record_bytes(&self, level: &Level, count: usize) -> usize {
        level.leaves * count * RECORD * self.number_bytes
    }

    pub fn workspace_bytes(&self, count: usize) -> usize {
        self.levels[1..].iter().map(|level| self.record_bytes(level, count)).sum()
    }

    /// The shared memory of a block: a record and its findings for each slot.
    pub fn shared_bytes(&self, level: &Level) -> usize {
        (level.capacity() + level.capacity() / 32) * (RECORD * self.number_bytes + 4)
    }
}
