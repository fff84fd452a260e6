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

fn tune(name: &str, default: usize) -> usize {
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
    widths: [usize; 2],
    /// The threads of a block if systems are short, the most that it may have so that it holds whole
    /// systems, and its threads if it cannot.
    threads: [usize; 3],
}

impl Level {
    fn new(leaves: usize, count: usize, blocks: &Blocks) -> Self {
        let [narrow, wide] = blocks.widths.map(|width| width.min(count.next_power_of_two()));
        let [small, largest, partial] = blocks.threads;
        if leaves * narrow > largest {
            return Self { leaves, depth: partial / wide, width: wide };
        }
        let filling = 1 << (small / leaves).max(1).ilog2();
        Self { leaves, depth: leaves, width: count.next_power_of_two().min(filling).max(narrow) }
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
    /// From the rows up to the first level whose tiles hold whole systems.
    pub levels: SmallVec<[Level; 4]>,
}

impl Plan {
    /// The plan for a problem that is not empty.
    pub fn new(problem: &Problem, element: Element) -> Self {
        let number_bytes = element.compute().bytes() * problem.parts();
        let (rows, resident, largest) = match number_bytes {
            4 => (8, 1024, 1024),
            8 => (8, 512, 512),
            _ => (4, 512, 256),
        };
        let (rows, resident, largest) =
            (tune("ROWS", rows), tune("RESIDENT", resident), tune("LARGEST", largest));
        let sector = SECTOR / number_bytes;
        let (chunks, segments) = if is_interleaved(problem) {
            (
                Blocks {
                    widths: [sector * tune("NARROW", 1), tune("WIDE", 4) * sector],
                    threads: [tune("SMALL", 256), largest, tune("PARTIAL", 256)],
                },
                sector,
            )
        } else {
            (
                Blocks {
                    widths: [1, 1],
                    threads: [tune("SMALL", 128), largest.min(512), tune("PARTIAL", 256)],
                },
                1,
            )
        };
        let segments = Blocks { widths: [segments; 2], threads: [SEGMENT_THREADS; 3] };

        let mut level = Level::new(problem.rows.div_ceil(rows), problem.count, &chunks);
        let mut levels = SmallVec::from_elem(level, 1);
        while level.tiles() > 1 {
            level = Level::new(level.tiles(), problem.count, &segments);
            levels.push(level);
        }
        Self { rows, resident, number_bytes, levels }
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
