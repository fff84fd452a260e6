//! Which kernels run a problem.

use batchlin_core::Element;
use batchlin_core::ops::cholesky::{Problem, Task};

use crate::runtime::Limits;
use crate::tile::Staged;

/// The largest matrices that a thread owns alone.
const ALONE: usize = 8;
/// The largest that are factored on chip.
const ON_CHIP: usize = 128;
/// The columns of a larger one's panel: the side of the product's tiles.
pub(super) const PANEL: usize = 64;
/// What the kernel declares of shared memory by itself, at most.
const STATIC_BYTES: usize = 3 << 10;

/// The most rows, and the most right sides, with which the tasks after factoring are fused.
pub(super) fn fused_up_to(problem: &Problem) -> (usize, usize) {
    (32, if problem.size() <= ALONE { 16 } else { 128 })
}

/// The threads and the shared memory of a block of `on_chip.cu`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Teams {
    /// The threads that own one matrix.
    pub team: usize,
    pub tile: Staged,
    pub shared: usize,
}

impl Teams {
    pub fn new(n: usize, task: Task, compute: Element) -> Self {
        let team = match n {
            _ if n <= ALONE => 1,
            ..=32 => n.next_power_of_two(),
            _ => n.next_multiple_of(32),
        };
        let (one, tiles) =
            (Staged::new([n, n], team > 1, compute), 1 + usize::from(task == Task::FactorGrad));
        // A block stages about 20 KiB, and has at least a warp.
        let slots = ((20 << 10) / (tiles * one.bytes())).min(128 / team).max(32 / team).max(1);
        let tile = one.times(1 << slots.ilog2());
        Self { team, tile, shared: tiles * tile.bytes() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Regime {
    OnChip(Teams),
    /// Factors in place, a panel at a time.
    Panels,
    /// What turns on the diagonal, which is all there is to do for matrices without rows.
    Diagonal,
}

impl Regime {
    pub fn choose(problem: &Problem, limits: &Limits) -> Self {
        let n = problem.size();
        if n == 0 || matches!(problem.task, Task::Adopt | Task::LogDet) {
            return Self::Diagonal;
        }
        let teams = (n <= ON_CHIP).then(|| Teams::new(n, problem.task, problem.compute()));
        let fits = |teams: &Teams| teams.shared + STATIC_BYTES <= limits.shared_per_block;
        teams.filter(fits).map_or(Self::Panels, Self::OnChip)
    }
}
