//! Products of matrices, in the full precision of their type.

mod kernels;
mod staged;

use batchlin_core::ops::product::{Factor, Problem, ProductCall};
use batchlin_core::{Matrices, Result, Slots, View, spans};
use cubecl::prelude::*;
use cubecl::server::Handle;

use self::kernels::{FAN, OperandLaunch, SizesLaunch, add_parts, finish, multiply};
use self::staged::{Shape, multiply_staged};
use crate::launch::Launcher;
use crate::tensors::{Kernel, Made, whole};
use crate::tile::layout::{strided, walk};

/// A sum over the batch is cut further while the units are fewer than this.
const ENOUGH_UNITS: usize = 1 << 17;
/// A sum is cut into runs of this many terms, or up to twice that, which one unit adds in a row.
const RUN: usize = 256;
/// The fewest terms that are worth a part.
const LEAST_TERMS: usize = 32;

#[derive(Clone, Copy, Debug)]
struct Plan {
    /// The rows and the columns that a unit owns.
    own: usize,
    /// The units for one part of all the sums.
    units: usize,
    parts: usize,
}

impl Plan {
    fn new(problem: &Problem) -> Self {
        let [rows, _, cols] = problem.dims();
        let own = if rows.min(cols) >= 16 { 4 } else { 1 };
        let units = problem.count() * rows.div_ceil(own) * cols.div_ceil(own);
        let wanted = if problem.members() > 1 { ENOUGH_UNITS / units.max(1) } else { 1 };
        Self {
            own,
            units,
            parts: problem.parts(RUN).max(wanted.min(problem.terms() / LEAST_TERMS)),
        }
    }
}

impl Kernel for ProductCall {
    fn is_served(&self) -> bool {
        self.is_plain()
    }

    fn run(
        &self,
        client: &Client,
        views: Slots<View>,
        [a, b, c, ..]: Slots<&Handle>,
    ) -> Result<Slots<Made>> {
        let problem = &self.problem(views);
        let (plan @ Plan { own, units, mut parts }, len) =
            (Plan::new(problem), problem.result_len());
        let _span = spans::product(problem, "cubecl", &plan).entered();
        let addend = problem.addend.as_ref().map(|c| &c.layout);
        let (largest, spans) = (len.saturating_mul(parts), [problem.a.span(), problem.b.span()]);
        let reach =
            [largest, problem.terms(), addend.map_or(0, Matrices::span)].into_iter().chain(spans);
        let launcher =
            Launcher::new(client, problem.op, problem.result, reach.fold(0, usize::max), largest)?;
        let mut sums = launcher.floats(largest);
        if len == 0 {
            return Ok(whole([Some(sums)]));
        }
        let (a, b) = (launcher.input("a", a, spans[0])?, launcher.input("b", b.or(a), spans[1])?);
        let c = launcher.input("c", c, addend.map_or(0, Matrices::span))?;

        let operand =
            |own: &Factor| OperandLaunch::new(strided(&own.layout), walk(own.members.dims()));
        let ([rows, depth, cols], (float, address)) =
            (problem.dims(), (launcher.float(), launcher.address));
        let sizes =
            |parts| SizesLaunch::new(problem.count(), rows, depth, cols, problem.terms(), parts);
        let layout = || strided(addend.unwrap_or(&Matrices::default()));
        let scale = || InputScalar::new(problem.scale, float);
        let (cubes, dim) = launcher.spread(units * parts);
        if let Some(shape) = Shape::choose(&launcher, problem) {
            // SAFETY: the spans were checked, and the result is allocated for these sizes.
            unsafe {
                multiply_staged::launch_unchecked(
                    client,
                    launcher.cubes(shape.cubes(problem)),
                    dim,
                    address,
                    launcher.of_floats(&a),
                    strided(&problem.a.layout),
                    launcher.of_floats(&b),
                    strided(&problem.b.layout),
                    launcher.of_floats(&c),
                    layout(),
                    launcher.of_floats(&sums),
                    problem.count(),
                    scale(),
                    shape,
                    float,
                );
            }
            return Ok(whole([Some(sums)]));
        }
        // SAFETY: the spans were checked, and the other buffers are allocated for these sizes.
        unsafe {
            multiply::launch_unchecked(
                client,
                cubes,
                dim,
                address,
                launcher.of_floats(&a),
                operand(&problem.a),
                launcher.of_floats(&b),
                operand(&problem.b),
                launcher.of_floats(&c),
                layout(),
                launcher.of_floats(&sums),
                sizes(parts),
                scale(),
                own,
                parts == 1,
                addend.is_some(),
                problem.gradient.unwrap_or(2),
                float,
            );
            let has_parts = parts > 1;
            while parts > 1 {
                let fewer = parts.div_ceil(FAN);
                let (totals, (cubes, dim)) =
                    (launcher.floats(len * fewer), launcher.spread(len * fewer));
                let [from, to] = [&sums, &totals].map(|handle| launcher.of_floats(handle));
                add_parts::launch_unchecked(
                    client, cubes, dim, address, from, to, len, parts, float,
                );
                (sums, parts) = (totals, fewer);
            }
            if has_parts && (addend.is_some() || problem.scale != 1.0) {
                let ((cubes, dim), [c, sums]) =
                    (launcher.spread(len), [&c, &sums].map(|own| launcher.of_floats(own)));
                finish::launch_unchecked(
                    client,
                    cubes,
                    dim,
                    address,
                    c,
                    layout(),
                    sums,
                    sizes(1),
                    scale(),
                    addend.is_some(),
                    float,
                );
            }
        }
        Ok(whole([Some(sums)]))
    }
}
