//! The launches that apply factors too large for shared memory, a strip of right sides a block.

use batchlin_core::{Job, Result, Task};
use batchlin_kernels::Kernel;
use batchlin_kernels::dense::{APPLY, CONDITION};

use super::arguments::Access;
use super::launch::{Launch, Queue, pack, specialised};
use super::tuning::*;
use crate::runtime::{Grid, Limits};

pub(super) struct Strips<'a> {
    pub job: &'a Job,
    pub limits: &'a Limits,
}

impl Strips<'_> {
    /// The blocks that share a matrix's condition number: enough to fill the device, but few enough
    /// that their workspace stays below the size of the factors.
    fn workers(&self) -> usize {
        let wanted = (4 * self.limits.multiprocessors).div_ceil(self.job.count().max(1));
        wanted.min(self.job.steps().div_ceil(TILE) / 2).max(1)
    }

    pub fn workspace_len(&self) -> usize {
        match self.job.task {
            Task::Rcond => {
                self.job.count().saturating_mul(self.workers() * (self.job.steps() * TILE + 2))
            }
            _ => 0,
        }
    }

    pub fn queue(&self, access: Access, queue: Queue) -> Result<()> {
        let (job, n, sides) = (self.job, self.job.steps(), self.job.sides());
        let mut pass =
            |kernel, pass, cols, blocks| queue(self.launch(kernel, pass, cols, blocks, access));
        match job.task {
            Task::Factor | Task::Info | Task::Det { .. } => pass(&APPLY, 0, TILE, 1),
            Task::Rcond => {
                pass(&CONDITION, 0, TILE, self.workers())?;
                pass(&CONDITION, 1, TILE, self.workers())?;
                pass(&CONDITION, 2, TILE, 1)
            }
            Task::Inverse | Task::DetGrad { .. } => pass(&APPLY, 0, TILE, n.div_ceil(TILE)),
            Task::InverseGrad | Task::FactorGrad => {
                (0..2).try_for_each(|side| pass(&APPLY, side, TILE, n.div_ceil(TILE)))
            }
            Task::Solve { .. } | Task::SolveGrad { .. } => {
                let cols = if sides <= SINGLE_SIDES { 1 } else { TILE };
                pass(&APPLY, 0, cols, sides.div_ceil(cols))?;
                pass(&APPLY, 1, TILE, if job.x.is_some() { n.div_ceil(TILE).pow(2) } else { 0 })
            }
        }
    }

    fn launch(
        &self,
        kernel: &'static Kernel,
        pass: usize,
        cols: usize,
        blocks_each: usize,
        access: Access,
    ) -> Launch {
        let job = self.job;
        let (threads, resident) = match cols {
            1 => (for_size(&SINGLE_THREADS, job.steps()), 1),
            _ => (TILE_THREADS, for_type(TILE_BLOCKS, job.compute())),
        };
        let whole = |length: usize| cols > 1 && length.is_multiple_of(pack(job, true));
        let variant = specialised(kernel, job)
            .with("PASS", pass)
            .with("STRIP", cols)
            .with("A_PACK", pack(job, access.a_rows && whole(job.steps())))
            .with("X_PACK", pack(job, access.outputs && whole(job.sides())))
            .with("THREADS", threads)
            .with("BLOCKS", resident);
        let grid = Grid { blocks: job.count().saturating_mul(blocks_each), threads, shared: 0 };
        Launch { variant, grid, extra: [self.workers(), 0, 0, 0] }
    }
}
