//! Banded and block-tridiagonal systems, by the method in core's `problem.rs`.
//!
//! The matrices lie in a workspace, of which the cache holds the window. They take their steps in several
//! launches, so that none runs for long.

mod layout;
mod steps;
mod transfer;

use batchlin_core::ops::banded::{BandedCall, Problem, Task};
use batchlin_core::{Result, Slots, View, filled, spans};
use cubecl::prelude::*;
use cubecl::server::Handle;

use self::layout::{band, part, share, sides};
use self::steps::StepsLaunch;
use self::transfer::ExtentLaunch;
use crate::launch::{Launcher, UNITS};
use crate::tensors::{Kernel, Made, whole};
use crate::tile::number::specials;

/// About the most entries that a unit visits in a launch.
const VISITS: usize = 1 << 14;

struct Call<'a> {
    launcher: &'a Launcher<'a>,
    problem: &'a Problem,
    inputs: Vec<Handle>,
    outputs: [Handle; 5],
    store: Handle,
    team: usize,
}

impl Kernel for BandedCall {
    fn run(
        &self,
        client: &Client,
        views: Slots<View>,
        args: Slots<&Handle>,
    ) -> Result<Slots<Made>> {
        let problem = &self.problem(views);
        let team = problem.profile.team(UNITS);
        let _span = spans::banded(problem, "cubecl", &team).entered();
        let (lens, spans) = (problem.output_lens(), problem.spans());
        let count = if problem.is_empty() { 0 } else { problem.count() };
        let room = count.saturating_mul(share(problem.profile));
        let largest = lens.into_iter().flatten().fold(room, usize::max);
        let reach = spans.into_iter().fold(largest, usize::max).max(count * problem.sides() * team);
        let launcher = &Launcher::new(client, problem.op, problem.element, reach, largest)?;
        let inputs =
            args.iter().zip(spans).map(|(&arg, span)| launcher.input("operands", arg, span));
        let mut outputs = lens.map(|len| launcher.floats(len.unwrap_or(0)));
        let infos = launcher.ints(count);
        if problem.task == (Task::Solve { info: true }) {
            outputs[4] = infos.clone();
        }
        let call = Call {
            launcher,
            problem,
            inputs: inputs.collect::<Result<_>>()?,
            outputs,
            store: launcher.floats(room),
            team,
        };
        if count > 0 {
            // SAFETY: the inputs' spans were checked, and the other buffers were allocated for these sizes.
            unsafe {
                call.factor(&infos);
                match problem.task {
                    Task::Solve { .. } | Task::Backward => call.solve(),
                    Task::LogDet => {}
                    Task::LogDetGradient => call.differentiate(),
                }
                (0..3).for_each(|at| call.gradient(at, lens[at].unwrap_or(0)));
            }
        }
        Ok(whole(call.outputs.into_iter().zip(lens).map(|(handle, len)| len.map(|_| handle))))
    }
}

/// Each method is safe if the buffers have the problem's lengths.
impl Call<'_> {
    /// The launches for `total` steps, in each of which a unit visits about `each` entries.
    fn launches(total: usize, each: usize) -> impl Iterator<Item = StepsLaunch> {
        let len = (VISITS / (each + 8)).max(1);
        (0..total.max(1))
            .step_by(len)
            .map(move |from| StepsLaunch::new(from, total.min(from + len), total))
    }

    fn windows(&self) -> impl Iterator<Item = StepsLaunch> {
        let [rows, cols] = self.problem.profile.window();
        Self::launches(
            self.problem.profile.rows(),
            (rows + 2) * (cols.div_ceil(self.team) + 2) + cols * rows.div_ceil(self.team),
        )
    }

    unsafe fn factor(&self, infos: &Handle) {
        let (&Self { launcher, problem, team, .. }, floats) =
            (self, |own| self.launcher.of_floats(own));
        let (&Launcher { client, address, .. }, float) = (launcher, launcher.float());
        let mut parts = SequenceArg::new();
        problem.parts.iter().filter(|own| own.is_some()).for_each(|own| parts.push(part(own)));
        let [first, second, third] = [0, 1, 2].map(|at| floats(&self.inputs[at]));
        let (places, exponents) =
            (problem.count() * problem.profile.places(), launcher.ints(problem.count()));
        let (wants_logs, spare) =
            (problem.task == Task::LogDet, [launcher.floats(0), launcher.floats(0)]);
        let results = if wants_logs { &self.outputs[3..] } else { &spare };
        // SAFETY: the caller vouches for the buffers.
        unsafe {
            if places > 0 {
                let (cubes, units) = launcher.spread(places);
                transfer::load::launch_unchecked(
                    client,
                    cubes,
                    units,
                    address,
                    first,
                    second,
                    third,
                    parts,
                    floats(&self.store),
                    band(problem, team),
                    problem.cols,
                    problem.left,
                    problem.transposed,
                    float,
                );
            }
            for steps in self.windows() {
                let (cubes, units) = launcher.spread(problem.count() * team);
                steps::eliminate::launch_unchecked(
                    client,
                    cubes,
                    units,
                    address,
                    floats(&self.store),
                    launcher.of_ints(infos),
                    launcher.of_ints(&exponents),
                    floats(&results[0]),
                    floats(&results[1]),
                    band(problem, team),
                    steps,
                    specials(),
                    team,
                    wants_logs,
                    float,
                );
            }
        }
    }

    unsafe fn solve(&self) {
        let (&Self { launcher, problem, .. }, floats) = (self, |own| self.launcher.of_floats(own));
        let (&Launcher { client, address, .. }, float) = (launcher, launcher.float());
        let (lines, rows) = (problem.count() * problem.sides(), problem.profile.rows());
        if lines * rows == 0 {
            return;
        }
        let (b, given, x) = (&self.inputs[3], filled(problem.inputs[0].as_ref()), &self.outputs[3]);
        let team = problem.side_team(self.team);
        // SAFETY: the caller vouches for the buffers.
        unsafe {
            let (cubes, units) = launcher.spread(lines * rows);
            transfer::copy::launch_unchecked(
                client,
                cubes,
                units,
                address,
                floats(b),
                sides(given),
                floats(x),
                sides(&problem.output),
                band(problem, self.team),
                problem.sides(),
                float,
            );
            for steps in Self::launches(2 * rows, problem.profile.window()[1].div_ceil(team)) {
                let (cubes, units) = launcher.spread(lines * team);
                steps::substitute::launch_unchecked(
                    client,
                    cubes,
                    units,
                    address,
                    floats(&self.store),
                    floats(b),
                    sides(given),
                    floats(x),
                    sides(&problem.output),
                    band(problem, self.team),
                    problem.sides(),
                    steps,
                    specials(),
                    team,
                    problem.task == Task::Backward,
                    float,
                );
            }
        }
    }

    unsafe fn differentiate(&self) {
        let &Self { launcher, problem, team, .. } = self;
        for steps in self.windows() {
            let (cubes, units) = launcher.spread(problem.count() * team);
            // SAFETY: the caller vouches for the buffers.
            unsafe {
                steps::differentiate::launch_unchecked(
                    launcher.client,
                    cubes,
                    units,
                    launcher.address,
                    launcher.of_floats(&self.store),
                    band(problem, team),
                    steps,
                    team,
                    launcher.float(),
                );
            }
        }
    }

    unsafe fn gradient(&self, at: usize, len: usize) {
        let (&Self { launcher, problem, team, .. }, floats) =
            (self, |own| self.launcher.of_floats(own));
        let Some(own) = problem.parts[at].as_ref().filter(|_| len > 0) else { return };
        let (&Problem { profile, cols, left, run, .. }, inverse) =
            (problem, problem.task == Task::LogDetGradient);
        let (h, slot) = if inverse { (&self.store, 0) } else { (&self.outputs[3], 1) };
        let [top, rows] = [own.first, own.len].map(|blocks| blocks * profile.size);
        let (cubes, units) = launcher.spread(len);
        // SAFETY: the caller vouches for the buffers.
        unsafe {
            transfer::gradient::launch_unchecked(
                launcher.client,
                cubes,
                units,
                launcher.address,
                floats(h),
                sides(&problem.output),
                floats(&self.inputs[3 + slot]),
                sides(filled(problem.inputs[slot].as_ref())),
                floats(&self.outputs[at]),
                band(problem, team),
                ExtentLaunch::new(len, top, rows, cols, at * cols, left, problem.sides(), run),
                specials(),
                inverse,
                launcher.float(),
            );
        }
    }
}
