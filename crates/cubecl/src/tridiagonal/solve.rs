//! Solves, by segments.
//!
//! A unit owns a chunk of rows in registers, and reduces it to a segment. A cube merges those in a
//! tree. If a system has more chunks than a cube takes, each cube's segment goes to a level above,
//! where the same happens, and a second pass over the rows substitutes. So one algorithm serves
//! every length and layout, and periodic systems too.

use batchlin_core::tridiagonal::Method;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::entry::{of, size, splat, zero};
use super::lines::{Operands, Systems};
use super::segment::{EQUATION, Equations, eliminate, unknown};
use super::tree::{FAULT, Leaf, Level, LevelLaunch, Plan, SLOT, Stage, climb, unknowns};
use crate::launch::Launcher;
use crate::number::{Specials, normalizer, specials};

/// The rows of a unit.
const CHUNK: usize = 8;
/// The units of a cube: if that takes whole systems, and otherwise. More small cubes fit the
/// registers of a multiprocessor.
const UNITS: (usize, usize) = (128, 256);
/// The interleaved systems that a cube reads side by side: at least, and if it needs two passes.
const SIDE_BY_SIDE: (usize, usize) = (8, 32);

/// The solutions, and info if it is wanted.
pub(super) fn run(
    launcher: &Launcher,
    operands: &Operands,
    info: bool,
) -> (Handle, Option<Handle>) {
    let problem = operands.problem;
    let x = launcher.floats(problem.output.span);
    if problem.is_empty() {
        let zeros = || launcher.client.create_from_slice(&vec![0; 4 * problem.count.max(1)]);
        return (x, info.then(zeros));
    }
    let (hardware, entry) = (launcher.hardware(), problem.parts() * launcher.bytes);
    let fitting = (hardware.max_shared_memory_size / (SLOT * entry))
        .min(hardware.max_units_per_cube as usize);
    let leaves = problem.rows.div_ceil(CHUNK);
    let wanted = if leaves * SIDE_BY_SIDE.0 <= UNITS.0 { UNITS.0 } else { UNITS.1 };
    let units = 1 << fitting.min(wanted).ilog2();
    // The choice of pivots has no branch, so `Auto` simply always makes it.
    let method = if problem.method == Method::Auto { Method::Lu } else { problem.method };
    let solver = Solver {
        launcher,
        operands,
        plan: Plan { stage: Stage::Whole, method, units, chunk: CHUNK, info },
        info: launcher.ints(if info { problem.count } else { 0 }),
    };
    solver.level(leaves, &x, true);
    (x, info.then_some(solver.info))
}

struct Solver<'a> {
    launcher: &'a Launcher<'a>,
    operands: &'a Operands<'a>,
    plan: Plan,
    info: Handle,
}

impl Solver<'_> {
    /// Solves a level into `own`: the lowest from the rows, another from the segments in `own`.
    fn level(&self, leaves: usize, own: &Handle, lowest: bool) {
        let (launcher, problem, units) = (self.launcher, self.operands.problem, self.plan.units);
        let neighbours = if lowest { problem.neighbours } else { problem.count };
        let room = |side_by_side: usize| {
            units / side_by_side.min(neighbours.next_power_of_two()).min(units / 2)
        };
        let whole = leaves <= room(SIDE_BY_SIDE.0);
        let along = if whole {
            leaves.next_power_of_two()
        } else {
            room(SIDE_BY_SIDE.1).min(leaves.next_power_of_two())
        };
        let (tiles, across) = (leaves.div_ceil(along), units / along);
        let groups = problem.count.div_ceil(across);
        let above =
            launcher.floats(problem.parts() * if whole { 1 } else { SLOT * tiles * problem.count });

        let launch = |stage| {
            let plan = Plan { stage, info: self.plan.info && stage == Stage::Whole, ..self.plan };
            let (across, along) = (across.ilog2() as usize, along.ilog2() as usize);
            let level = LevelLaunch::new(
                problem.count,
                leaves,
                tiles,
                groups,
                across,
                along,
                u32::from(neighbours > 1),
            );
            let (cubes, cube) = (launcher.cubes(tiles * groups), CubeDim::new_1d(units as u32));
            let (own, above, info) =
                (launcher.of_floats(own), launcher.of_floats(&above), launcher.of_ints(&self.info));
            let Launcher { client, address, .. } = *launcher;
            let (parts, float) = (problem.parts(), launcher.float());
            // SAFETY: the operands' spans were checked, and the rest was allocated for this level.
            unsafe {
                if lowest {
                    let ([lower, diag, upper, b], systems) =
                        (self.operands.buffers(launcher), self.operands.systems());
                    of_rows::launch_unchecked(
                        client,
                        cubes,
                        cube,
                        address,
                        parts,
                        lower,
                        diag,
                        upper,
                        b,
                        own,
                        above,
                        info,
                        systems,
                        level,
                        specials(),
                        plan,
                        float,
                    );
                } else {
                    of_segments::launch_unchecked(
                        client,
                        cubes,
                        cube,
                        address,
                        parts,
                        own,
                        above,
                        info,
                        level,
                        specials(),
                        plan,
                        float,
                    );
                }
            }
        };
        if whole {
            return launch(Stage::Whole);
        }
        launch(Stage::Reduce);
        self.level(tiles, &above, false);
        launch(Stage::Substitute);
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn of_segments<F: Float, N: Size>(
    own: &mut [Vector<F, N>],
    above: &mut [Vector<F, N>],
    info: &mut [u32],
    level: &Level,
    specials: &Specials,
    #[comptime] plan: Plan,
    #[define(F)] _float: ElemType,
) {
    if level.is_spare_cube() {
        terminate!();
    }
    let leaf = level.leaf();
    let (at, each) = (leaf.index * level.count + leaf.system, level.leaves * level.count);
    let mut slots = Shared::<[Vector<F, N>]>::new_slice(comptime![SLOT * plan.units]);
    #[unroll]
    for number in 0..SLOT {
        slots[number * plan.units + leaf.slot] = own[number * each + at];
    }
    climb::<F, N>(&mut slots, above, info, level, specials, plan);
    if comptime![plan.stage != Stage::Reduce] && leaf.live {
        #[unroll]
        for number in 0..4usize {
            own[number * each + at] = slots[number * plan.units + leaf.slot];
        }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn of_rows<F: Float, N: Size>(
    lower: &[F],
    diag: &[F],
    upper: &[F],
    b: &[F],
    x: &mut [F],
    above: &mut [Vector<F, N>],
    info: &mut [u32],
    systems: &Systems,
    level: &Level,
    specials: &Specials,
    #[comptime] plan: Plan,
    #[define(F)] _float: ElemType,
) {
    if level.is_spare_cube() {
        terminate!();
    }
    let (leaf, m) = (level.leaf(), systems.rows);
    // A segment needs two rows, so the last chunk may take one from its neighbour.
    let last_start = max(m, 2) - 2;
    let start = min(leaf.index * plan.chunk, last_start);
    let next = min((leaf.index + 1) * plan.chunk, last_start);
    let len = select(leaf.index + 1 == level.leaves, m, next) - start;

    let rows = load::<F, N>(lower, diag, upper, b, systems, &leaf, start, len, plan);
    let mut slots = Shared::<[Vector<F, N>]>::new_slice(comptime![SLOT * plan.units]);
    let kept = reduce::<F, N>(&rows, len, &mut slots, leaf.slot, plan);
    climb::<F, N>(&mut slots, above, info, level, specials, plan);
    if comptime![plan.stage != Stage::Reduce] && leaf.live {
        let mut known = unknowns::<F, N>(&slots, leaf.slot, plan);
        let (output, own) = (&systems.output, systems.output.batch.offset(leaf.system));
        output.write::<F, N>(x, output.at(own, start), known[1]);
        if len > 1 {
            output.write::<F, N>(x, output.at(own, start + len - 1), known[2]);
        }
        #[unroll]
        for done in 0..comptime![plan.chunk - 2] {
            let row = comptime![plan.chunk - 2 - done];
            if row + 1 < len {
                let value = unknown::<F, N>(&kept, comptime![(row - 1) * EQUATION], &known);
                output.write::<F, N>(x, output.at(own, start + row), value);
                known[3] = known[2];
                known[2] = value;
            }
        }
    }
}

/// A chunk's rows, as lower, diagonal, upper and right side. The last one fills up the array, so
/// that no branch keeps the loads from starting together.
#[cube]
fn load<F: Float, N: Size>(
    lower: &[F],
    diag: &[F],
    upper: &[F],
    b: &[F],
    systems: &Systems,
    leaf: &Leaf,
    start: usize,
    len: usize,
    #[comptime] plan: Plan,
) -> Array<Vector<F, N>> {
    let (own_lower, own_diag) =
        (systems.lower.batch.offset(leaf.system), systems.diag.batch.offset(leaf.system));
    let (own_upper, own_b) =
        (systems.upper.batch.offset(leaf.system), systems.input.batch.offset(leaf.system));
    let mut rows = Array::<Vector<F, N>>::new(comptime![4 * plan.chunk]);
    #[unroll]
    for t in 0..plan.chunk {
        let row = start + min(t, len - 1);
        rows[4 * t] = systems.band::<F, N>(lower, &systems.lower, own_lower, row, row == 0);
        rows[4 * t + 1] = systems.band::<F, N>(diag, &systems.diag, own_diag, row, false);
        rows[4 * t + 2] =
            systems.band::<F, N>(upper, &systems.upper, own_upper, row, row + 1 == systems.rows);
        rows[4 * t + 3] = systems.input.read::<F, N>(b, systems.input.at(own_b, row));
    }
    // A single row is its own neighbour, and gets the row `y = 0` for company.
    let single = systems.rows == 1;
    rows[1] = select(single, rows[0] + rows[1] + rows[2], rows[1]);
    rows[5] = select(single, of::<F, N>(F::new(1.0f32), F::new(0.0f32)), rows[5]);
    #[unroll]
    for at in 0..8usize {
        if comptime![at % 2 == 0 || at == 7] {
            rows[at] = select(single, zero::<F, N>(), rows[at]);
        }
    }
    if comptime![plan.method == Method::Qr] {
        // A rotation would lose a row that is far smaller than its neighbour.
        #[unroll]
        for t in 0..plan.chunk {
            let beside = max(size::<F, N>(rows[4 * t]), size::<F, N>(rows[4 * t + 2]));
            let scale = splat::<F, N>(normalizer::<F>(max(beside, size::<F, N>(rows[4 * t + 1]))));
            #[unroll]
            for at in 0..4usize {
                rows[4 * t + at] *= scale;
            }
        }
    }
    rows
}

/// Writes the chunk's segment to its slot, and returns the equation of each inner unknown.
#[cube]
fn reduce<F: Float, N: Size>(
    rows: &Array<Vector<F, N>>,
    len: usize,
    slots: &mut Shared<[Vector<F, N>]>,
    slot: usize,
    #[comptime] plan: Plan,
) -> Array<Vector<F, N>> {
    let mut segment = Array::<Vector<F, N>>::new(comptime![2 * EQUATION]);
    #[unroll]
    for t in 0..2usize {
        #[unroll]
        for at in 0..3usize {
            segment[t * EQUATION + t + at] = rows[4 * t + at];
        }
        segment[t * EQUATION + 3 * (1 - t)] = zero::<F, N>();
        segment[t * EQUATION + 4] = rows[4 * t + 3];
    }
    let shape = comptime![Equations { count: 3, width: 1 + EQUATION, method: plan.method }];
    let mut kept = Array::<Vector<F, N>>::new(comptime![(plan.chunk - 2) * EQUATION]);
    let mut fault = 0u32;
    #[unroll]
    for t in 2..plan.chunk {
        // The segment's last unknown comes first, and so does the equation with it on its diagonal.
        let mut work = Array::<Vector<F, N>>::new(comptime![shape.count * shape.width]);
        #[unroll]
        for at in 0..comptime![shape.count * shape.width] {
            work[at] = zero::<F, N>();
        }
        #[unroll]
        for number in 0..comptime![2 * EQUATION] {
            let at = comptime![
                (1 - number / EQUATION) * shape.width + [1usize, 2, 0, 3, 5][number % EQUATION]
            ];
            work[at] = segment[number];
        }
        #[unroll]
        for at in 0..4usize {
            work[comptime![2 * shape.width + [0usize, 3, 4, 5][at]]] = rows[4 * t + at];
        }
        let shown = eliminate::<F, N>(&mut work, 0usize, shape);
        #[unroll]
        for at in 0..EQUATION {
            kept[(t - 2) * EQUATION + at] = work[1 + at];
        }
        if t < len {
            fault = max(fault, shown);
            #[unroll]
            for number in 0..comptime![2 * EQUATION] {
                segment[number] =
                    work[comptime![(1 + number / EQUATION) * shape.width + 1 + number % EQUATION]];
            }
        }
    }
    #[unroll]
    for number in 0..comptime![2 * EQUATION] {
        slots[number * plan.units + slot] = segment[number];
    }
    slots[FAULT * plan.units + slot] = splat::<F, N>(F::cast_from(fault));
    kept
}
