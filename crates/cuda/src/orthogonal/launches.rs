//! The launch of each regime.

use batchlin_core::ops::orthogonal::{Problem, Range, STALL, sweeps};
use batchlin_core::{Element, Matrices, Result};
use batchlin_kernels::Kernel;
use batchlin_kernels::orthogonal::{ALONE, COLUMNS, TEAMS};

use super::regime::{Columns, Regime, Teams};
use crate::runtime::{Grid, Queue, Variant};
use crate::tile::{Placed, Staged, View};

/// Mirrors `orthogonal/job.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Arguments {
    pub sizes: [u64; 3],
    pub outputs: [u64; 3],
    pub workspace: u64,
    pub a: View,
}

pub(super) fn variant(kernel: &'static Kernel, problem: &Problem, compute: Element) -> Variant {
    let Range { top, floor } = Range::of(compute);
    Variant::of(kernel)
        .with("TASK_CODE", problem.task as u8)
        .with("COMPUTE_TYPE", compute as u8)
        .with("RESULT_TYPE", problem.compute() as u8)
        .with("A_TYPE", problem.a.element as u8)
        .with("TOP_EXPONENT", top)
        .with("FLOOR_EXPONENT", floor)
}

/// # Safety
/// The arguments' buffers have the problem's layouts, and the workspace the regime's length.
pub(super) unsafe fn queue(
    problem: &Problem,
    regime: Regime,
    a: &Placed,
    arguments: &Arguments,
    queue: &mut impl Queue,
) -> Result<()> {
    let ([m, n], compute, count) = (problem.dims(), problem.compute(), problem.count());
    let with_sweeps = |kernel| {
        variant(kernel, problem, compute)
            .with("VECTORS", problem.vectors)
            .with("MATRIX_ROWS", m)
            .with("MATRIX_COLS", n)
            .with("TOLERANCE", problem.task.tolerance())
            .with("STALL", STALL)
            .with("PATIENCE", sweeps(n)[0])
            .with("MOST_SWEEPS", sweeps(n)[1])
    };
    let (variant, team, slots, shared) = match regime {
        Regime::Alone => {
            let threads = 64;
            let (tile, k) = (|dims| Staged::new(dims, false, compute).times(threads), m.min(n));
            let mut variant = with_sweeps(&ALONE)
                .with("THREADS", threads)
                .with("A_LAYOUT", tile([m, n]).code_for(a));
            let outputs =
                [("LEFT_LAYOUT", [m, k]), ("VALUES_LAYOUT", [1, k]), ("RIGHT_LAYOUT", [k, n])];
            for ((name, dims @ [rows, cols]), address) in outputs.into_iter().zip(arguments.outputs)
            {
                let placed = Placed {
                    address,
                    layout: Matrices::dense(count, rows, cols),
                    element: compute,
                };
                variant = variant.with(name, tile(dims).code_for(&placed));
            }
            let bytes = outputs
                .map(|(_, dims)| tile(dims).bytes())
                .into_iter()
                .fold(tile([m, n]).bytes(), usize::max);
            (variant, 1, threads, bytes)
        }
        Regime::Columns(Columns { team, slots, split, own, shared }) => (
            variant(&COLUMNS, problem, compute)
                .with("SPLIT", split)
                .with("OWN", own)
                .with("TEAM_COUNT", slots),
            team,
            slots,
            shared,
        ),
        Regime::Teams(teams @ Teams { team, slots, steps, lens, on_chip, static_bytes }) => {
            let variant = with_sweeps(&TEAMS)
                .with("SLOTS", slots)
                .with("ROW_STEP", steps[0])
                .with("COL_STEP", steps[1])
                .with("X_LEN", lens[0])
                .with("V_LEN", lens[1])
                .with("X_ON_CHIP", on_chip[0])
                .with("V_ON_CHIP", on_chip[1])
                .with("STATIC_BYTES", static_bytes);
            (variant, team, slots, slots * teams.len(true) * compute.bytes())
        }
    };
    let grid = Grid { blocks: count.div_ceil(slots), threads: team * slots, shared };
    // SAFETY: `Arguments` mirrors the kernels' struct, and the caller vouches for the addresses.
    unsafe { queue.launch(&variant.with("TEAM", team), grid, arguments) }
}
