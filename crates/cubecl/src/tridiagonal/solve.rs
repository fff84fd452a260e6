//! The launches of a solve, and their tuning numbers.
//!
//! A cube reduces a tile of each of its systems to a segment. If a system has several tiles, their
//! segments go to a level above, where the same happens, and a second launch on the rows
//! substitutes. So one algorithm serves every length and layout, and periodic systems too.
//!
//! Pivoting takes twice the registers, which a kernel holds whether it uses them or not. So where
//! the method allows, a launch without pivoting comes first, and one with it repeats what failed.

use batchlin_core::tridiagonal::Method;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::level::{LevelLaunch, Pass, Plan, Stage};
use super::lines::Operands;
use super::passes::{TURNS, of_rows, of_segments};
use super::tree::SLOT;
use crate::launch::Launcher;
use crate::number::specials;

/// The rows of a unit, and those in an attempt at interleaved systems.
const CHUNK: usize = 8;
const LONG_CHUNK: usize = 2 * CHUNK;
/// The units of a cube: if that takes whole systems, and otherwise. More small cubes fit the
/// registers of a multiprocessor.
const UNITS: (usize, usize) = (128, 256);
/// The interleaved systems that a cube reads side by side: at least, and if it needs two passes.
const SIDE_BY_SIDE: (usize, usize) = (8, 32);
/// The fewest cubes of a retry that share out its sites: enough for several rounds on a large GPU.
const BUSY: usize = 4096;
/// Systems up to this long go straight to the pivoting kernel, whose quotients are exact.
const SHORT: usize = 4;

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
    // A retry has a few more words, which may be padded.
    let fitting = ((hardware.max_shared_memory_size - 8 * TURNS) / (SLOT * entry))
        .min(hardware.max_units_per_cube as usize);
    let leaves = problem.rows.div_ceil(CHUNK);
    let wanted = if leaves * SIDE_BY_SIDE.0 <= UNITS.0 { UNITS.0 } else { UNITS.1 };
    let units = 1 << fitting.min(wanted).ilog2();
    let method = if problem.method == Method::Auto { Method::Lu } else { problem.method };
    let plan = Plan {
        stage: Stage::Whole,
        pass: Pass::Only,
        method,
        units,
        chunk: CHUNK,
        ragged: false,
        info,
    };
    let attempts = matches!(problem.method, Method::Auto | Method::Thomas)
        && !problem.complex
        && problem.rows > SHORT;
    let solver = Solver {
        launcher,
        operands,
        plan,
        attempt: attempts.then_some(Plan {
            pass: Pass::Attempt,
            chunk: if problem.rows > CHUNK && problem.neighbours > 1 { LONG_CHUNK } else { CHUNK },
            info: false,
            ..plan
        }),
        info: launcher.ints(if info || attempts { problem.count } else { 0 }),
    };
    solver.level(problem.rows, &x, true);
    (x, info.then_some(solver.info))
}

struct Solver<'a> {
    launcher: &'a Launcher<'a>,
    operands: &'a Operands<'a>,
    plan: Plan,
    attempt: Option<Plan>,
    info: Handle,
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
    /// Info or verdicts.
    ints: &'a Handle,
}

impl Solver<'_> {
    /// Solves a level of `len` rows or segments into `own`.
    fn level(&self, len: usize, own: &Handle, lowest: bool) {
        let (launcher, problem, units) = (self.launcher, self.operands.problem, self.plan.units);
        let (neighbours, chunk) =
            if lowest { (problem.neighbours, self.plan.chunk) } else { (problem.count, 1) };
        let room = |side_by_side: usize| {
            chunk * (units / side_by_side.min(neighbours.next_power_of_two()).min(units / 2))
        };
        let whole = len <= room(SIDE_BY_SIDE.0);
        let tile = if whole { len.next_power_of_two().max(chunk) } else { room(SIDE_BY_SIDE.1) };
        let (tiles, attempt) = (len.div_ceil(tile), self.attempt.filter(|_| lowest));
        let segments = if whole { 0 } else { tiles * problem.count };
        let above = &launcher.floats(problem.parts() * (SLOT * segments).max(1));
        let verdicts = attempt.filter(|_| !whole).map(|_| launcher.ints(segments));
        let ints = verdicts.as_ref().unwrap_or(&self.info);
        let tiling = Tiling { lowest, len, tile, interleaved: neighbours > 1, own, above, ints };

        let run = |stage| {
            let mut plan = Plan { stage, info: self.plan.info && whole, ..self.plan };
            if let Some(attempt) = attempt {
                self.launch(&tiling, Plan { stage, ..attempt });
                plan.pass = Pass::Retry;
            }
            self.launch(&tiling, plan);
        };
        if whole {
            return run(Stage::Whole);
        }
        run(Stage::Reduce);
        self.level(tiles, above, false);
        run(Stage::Substitute);
    }

    fn launch(&self, tiling: &Tiling, plan: Plan) {
        let (launcher, problem) = (self.launcher, self.operands.problem);
        let chunk = if tiling.lowest { plan.chunk } else { 1 };
        let plan = Plan { ragged: !tiling.len.is_multiple_of(chunk), ..plan };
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
        );
        let turns =
            if plan.pass == Pass::Retry { (tiles * groups / BUSY).clamp(1, TURNS) } else { 1 };
        let (cubes, cube) =
            (launcher.cubes((tiles * groups).div_ceil(turns)), CubeDim::new_1d(plan.units as u32));
        let [own, above] = [tiling.own, tiling.above].map(|floats| launcher.of_floats(floats));
        let (ints, &Launcher { client, address, .. }) = (launcher.of_ints(tiling.ints), launcher);
        let (parts, float) = (problem.parts(), launcher.float());
        // SAFETY: the operands' spans were checked, and the rest was allocated for this level.
        unsafe {
            if tiling.lowest {
                let [lower, diag, upper, b] = self.operands.buffers(launcher);
                let systems = self.operands.systems();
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
                    ints,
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
                    ints,
                    level,
                    specials(),
                    plan,
                    float,
                );
            }
        }
    }
}
