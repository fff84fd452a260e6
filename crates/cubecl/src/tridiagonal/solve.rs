//! The launches of a solve, and their tuning numbers.
//!
//! A cube reduces a tile of each of its systems to a segment. If a system has several tiles, their
//! segments go to a level above, where the same happens, and a second launch on the rows
//! substitutes. So one algorithm serves every length and layout, and periodic systems too.
//!
//! Pivoting takes twice the registers, which a kernel holds whether it uses them or not. So each
//! [`Pass`] has launches of its own, which end at once if no system needs them.

use std::sync::atomic::{AtomicU32, Ordering};

use batchlin_core::ops::tridiagonal::{Method, Round};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::level::{LevelLaunch, Pass, Plan, Stage};
use super::lines::Operands;
use super::passes::{of_rows, of_segments};
use super::slot::SLOT;
use crate::launch::Launcher;
use crate::tile::number::specials;

/// The rows of a unit, and those in an attempt at interleaved systems.
const CHUNK: usize = 8;
const LONG_CHUNK: usize = 2 * CHUNK;
/// The units of a cube: if that takes whole systems, and otherwise. More small cubes fit the
/// registers of a multiprocessor.
const UNITS: (usize, usize) = (128, 256);
/// Those of an attempt that they spare a second pass, on a device that has room for twice as many.
const LARGE: usize = 512;
/// The interleaved systems that a cube reads side by side: at least, and if it needs two passes.
const SIDE_BY_SIDE: (usize, usize) = (8, 32);
/// The most cubes of a pass that may have nothing to do: enough to fill a large GPU.
const BUSY: usize = 512;
/// The shared memory of a cube beside its slots: two words, which may be padded.
const SPARE_BYTES: usize = 64;
/// Systems up to this long go straight to the pivoting kernel, whose quotients are exact.
const SHORT: usize = 4;

/// The solutions, and info if it is wanted.
pub(super) fn run(
    launcher: &Launcher,
    operands: &Operands,
    info: bool,
) -> (Handle, Option<Handle>) {
    static CALLS: AtomicU32 = AtomicU32::new(1);
    let problem = operands.problem;
    let x = launcher.floats(problem.output.span);
    if problem.is_empty() {
        let zeros = || launcher.client.create_from_slice(&vec![0; 4 * problem.count.max(1)]);
        return (x, info.then(zeros));
    }
    let (hardware, entry) = (launcher.hardware(), problem.parts() * launcher.bytes);
    let fitting = ((hardware.max_shared_memory_size - SPARE_BYTES) / (SLOT * entry))
        .min(hardware.max_units_per_cube as usize);
    let leaves = problem.rows.div_ceil(CHUNK);
    let wanted = if leaves * SIDE_BY_SIDE.0 <= UNITS.0 { UNITS.0 } else { UNITS.1 };
    let attempts = matches!(problem.method, Method::Auto | Method::Thomas)
        && !problem.complex
        && problem.rows > SHORT;
    let plan = Plan {
        stage: Stage::Whole,
        pass: if attempts { Pass::Retry } else { Pass::Only },
        method: if problem.method.has_rounds() { Method::Lu } else { problem.method },
        units: 1 << fitting.min(wanted).ilog2(),
        chunk: CHUNK,
        ragged: false,
        info,
        checks: problem.method.has_rounds() && problem.rows > 1,
    };
    let solver = Solver {
        launcher,
        operands,
        info: launcher.ints(if info { problem.count } else { 0 }),
        marks: launcher.ints(problem.count + 2),
        stamp: CALLS.fetch_add(1, Ordering::Relaxed),
    };
    let other = launcher.floats(if plan.checks { problem.output.span } else { 0 });
    let solve =
        |plan, round, old, x| solver.level(Step { plan, round, old }, problem.rows, x, true);
    if attempts {
        let chunk = if problem.rows > CHUNK && problem.neighbours > 1 { LONG_CHUNK } else { CHUNK };
        let needed = (problem.rows.div_ceil(chunk) * SIDE_BY_SIDE.0).next_power_of_two();
        let is_large = chunk == LONG_CHUNK && needed == LARGE && 2 * LARGE <= fitting;
        let units = if is_large { LARGE } else { plan.units };
        let (pass, method) = (Pass::Attempt, Method::Thomas);
        let attempt = Plan { pass, method, chunk, units, checks: false, ..plan };
        solve(attempt, Round::First, &other, &x);
    }
    solve(plan, Round::Pivoted, &other, &x);
    if plan.checks {
        // Without `Round::Refined`, which would cost every call more launches.
        let repair = Plan { pass: Pass::Repair, method: Method::Qr, checks: false, ..plan };
        solve(repair, Round::Probe, &other, &x);
        solve(repair, Round::WeighedProbe, &x, &other);
        solve(repair, Round::Last, &other, &x);
    }
    (x, info.then_some(solver.info))
}

struct Solver<'a> {
    launcher: &'a Launcher<'a>,
    operands: &'a Operands<'a>,
    info: Handle,
    marks: Handle,
    stamp: u32,
}

/// One round, and the solutions of the one before.
#[derive(Clone, Copy)]
struct Step<'a> {
    plan: Plan,
    round: Round,
    old: &'a Handle,
}

/// The rows of the systems, or the segments of the tiles below, cut into tiles.
struct Tiling<'a> {
    lowest: bool,
    /// The rows or segments of a system, and of a tile.
    len: usize,
    tile: usize,
    interleaved: bool,
    /// The solutions at the lowest level, and at another its segments.
    own: &'a Handle,
    above: &'a Handle,
}

impl Solver<'_> {
    /// Solves a level of `len` rows or segments into `own`.
    fn level(&self, step: Step, len: usize, own: &Handle, lowest: bool) {
        let (launcher, problem, units) = (self.launcher, self.operands.problem, step.plan.units);
        let (neighbours, chunk) =
            if lowest { (problem.neighbours, step.plan.chunk) } else { (problem.count, 1) };
        let room = |side_by_side: usize| {
            chunk * (units / side_by_side.min(neighbours.next_power_of_two()).min(units / 2))
        };
        let whole = len <= room(SIDE_BY_SIDE.0);
        let tile = if whole { len.next_power_of_two().max(chunk) } else { room(SIDE_BY_SIDE.1) };
        let tiles = len.div_ceil(tile);
        let segments = if whole { 0 } else { tiles * problem.count };
        let above = &launcher.floats(problem.parts() * (SLOT * segments).max(1));
        let tiling = Tiling { lowest, len, tile, interleaved: neighbours > 1, own, above };
        if whole {
            return self.launch(step, &tiling, Stage::Whole);
        }
        self.launch(step, &tiling, Stage::Reduce);
        self.level(step, tiles, above, false);
        self.launch(step, &tiling, Stage::Substitute);
    }

    fn launch(&self, Step { plan, round, old }: Step, tiling: &Tiling, stage: Stage) {
        let (launcher, problem) = (self.launcher, self.operands.problem);
        let chunk = if tiling.lowest { plan.chunk } else { 1 };
        let (ragged, info) =
            (!tiling.len.is_multiple_of(chunk), plan.info && stage == Stage::Whole);
        let plan = Plan { stage, ragged, info, ..plan };
        let along = tiling.tile / chunk;
        let (tiles, across) = (tiling.len.div_ceil(tiling.tile), plan.units / along);
        let groups = problem.count.div_ceil(across);
        let level = LevelLaunch::new(
            problem.count,
            tiling.len.div_ceil(chunk),
            tiles,
            groups,
            across.ilog2() as usize,
            along.ilog2() as usize,
            u32::from(tiling.interleaved),
            self.stamp,
        );
        let most = if plan.pass.mark() > 0 { BUSY } else { usize::MAX };
        let (cubes, cube) =
            (launcher.cubes(most.min(tiles * groups)), CubeDim::new_1d(plan.units as u32));
        let [own, above] = [tiling.own, tiling.above].map(|floats| launcher.of_floats(floats));
        let [info, marks] = [&self.info, &self.marks].map(|ints| launcher.of_ints(ints));
        let &Launcher { client, address, .. } = launcher;
        let (parts, float) = (problem.parts(), launcher.float());
        // SAFETY: the operands' spans were checked, and the rest was allocated for this level.
        unsafe {
            if tiling.lowest {
                let [lower, diag, upper, b] = self.operands.buffers(launcher);
                let (systems, old) = (self.operands.systems(), launcher.of_floats(old));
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
                    old,
                    own,
                    above,
                    info,
                    marks,
                    systems,
                    level,
                    specials(),
                    round as u32,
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
                    marks,
                    level,
                    specials(),
                    plan,
                    float,
                );
            }
        }
    }
}
