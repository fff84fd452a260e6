//! Least squares by QR, in one launch where a team keeps a matrix in registers.

use batchlin_core::ops::full_rank::FullRank;
use batchlin_core::ops::orthogonal::Problem;
use batchlin_core::{Result, Slots, View, filled, spans};
use batchlin_kernels::orthogonal::FULL_RANK;
use cudarc::driver::CudaStream;

use super::launches::{self, variant};
use super::regime::Columns;
use crate::runtime::{Grid, Limits, Queue};
use crate::tensors::{Kernel, Memory};
use crate::tile;

/// The most columns of a matrix, and of its right sides. More sides are quicker as a product with `Q`.
const MOST: [usize; 2] = [32, 8];
/// What the kernel declares of shared memory by itself, at most.
const STATIC_BYTES: usize = 24 << 10;

/// Mirrors `FullRank` in `orthogonal/full_rank.cu`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Arguments {
    job: launches::Arguments,
    b: tile::View,
    sides: u64,
    limit: f64,
}

pub(super) fn choose(problem: &Problem, sides: usize, limits: &Limits) -> Option<Columns> {
    let dims @ [_, n] = problem.dims();
    let limits = &Limits { shared_per_block: limits.shared_per_block - STATIC_BYTES, ..*limits };
    Columns::choose(dims, problem.compute().bytes(), limits)
        .filter(|_| n <= MOST[0] && sides <= MOST[1])
}

/// # Safety
/// The arguments' buffers have the problem's layouts.
pub(super) unsafe fn queue(
    problem: &Problem,
    Columns { team, slots, split, own, shared }: Columns,
    arguments: &Arguments,
    queue: &mut impl Queue,
) -> Result<()> {
    let variant = variant(&FULL_RANK, problem, problem.compute())
        .with("TEAM", team)
        .with("TEAM_COUNT", slots)
        .with("SPLIT", split)
        .with("OWN", own)
        .with("MOST_SIDES", arguments.sides.next_power_of_two());
    let grid = Grid { blocks: problem.count().div_ceil(slots), threads: team * slots, shared };
    // SAFETY: `Arguments` mirrors the kernel's struct, and the caller vouches for the addresses.
    unsafe { queue.launch(&variant, grid, arguments) }
}

impl Kernel for FullRank {
    fn run(&self, stream: &CudaStream, views: Slots<View>, memory: &mut dyn Memory) -> Result<()> {
        if self.projection.is_shared {
            return Ok(());
        }
        let (problem, sides) = &self.projection.problem(views);
        let Some(columns) = choose(problem, sides.cols, &Limits::of(stream.context())?) else {
            return Ok(());
        };
        let _span = spans::orthogonal(problem, "cuda", &columns).entered();
        let (op, compute, count, [m, n]) =
            (problem.op, problem.compute(), problem.count(), problem.dims());
        let [a, b] = [0, 1].map(|slot| filled(memory.input(slot)));
        let mut arguments =
            Arguments { sides: sides.cols as u64, limit: self.limit, ..Arguments::default() };
        arguments.job.sizes = [count, m, n].map(|size| size as u64);
        arguments.job.a =
            a.place(op, "a", &problem.a.layout, problem.a.element, stream)?.view(op, "a")?;
        arguments.b = b.place(op, "b", sides, compute, stream)?.view(op, "b")?;
        let (outputs, _) = memory.outputs(compute, 0)?;
        for (at, cols) in [sides.cols, sides.cols, n].into_iter().enumerate() {
            let buffer = filled(outputs[at].as_ref());
            buffer.require(op, "result", count * n * cols, compute.bytes(), stream)?;
            arguments.job.outputs[at] = buffer.address;
        }
        // SAFETY: the buffers have been checked.
        unsafe { queue(problem, columns, &arguments, &mut { stream }) }
    }
}
