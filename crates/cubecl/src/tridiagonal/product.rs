//! The product of tridiagonal matrices and vectors. A unit owns one entry of the result.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::entry::{less, times};
use super::lines::{Operands, Systems};
use crate::launch::Launcher;
use crate::tile::layout::unit_number;

pub(super) fn run(launcher: &Launcher, operands: &Operands) -> Handle {
    let problem = operands.problem;
    let y = launcher.floats(problem.output.span);
    if !problem.is_empty() {
        let ([lower, diag, upper, x], (cubes, units)) =
            (operands.buffers(launcher), launcher.spread(problem.count * problem.rows));
        // SAFETY: the operands' spans were checked, and the result has the output's.
        unsafe {
            multiply::launch_unchecked(
                launcher.client,
                cubes,
                units,
                launcher.address,
                lower,
                diag,
                upper,
                x,
                launcher.of_floats(&y),
                operands.systems(),
                problem.neighbours,
                launcher.float(),
                problem.parts(),
            );
        }
    }
    y
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn multiply<F: Float, N: Size>(
    lower: &[F],
    diag: &[F],
    upper: &[F],
    x: &[F],
    y: &mut [F],
    systems: &Systems,
    neighbours: usize,
    #[define(F)] _float: ElemType,
    #[define(N)] _parts: usize,
) {
    let (unit, m) = (unit_number(), systems.rows);
    if unit >= systems.count * m {
        terminate!();
    }
    let (row, system) =
        (unit / neighbours % m, unit / neighbours / m * neighbours + unit % neighbours);
    let (own, input) = (systems.input.batch.offset(system), &systems.input);
    let middle =
        systems.band::<F, N>(diag, &systems.diag, systems.diag.batch.offset(system), row, false);
    let mut sum = times::<F, N>(middle, input.read::<F, N>(x, input.at(own, row)));
    if row > 0 || systems.periodic {
        let start = systems.lower.batch.offset(system);
        let entry = systems.band::<F, N>(lower, &systems.lower, start, row, row == 0);
        sum = less::<F, N>(sum, -entry, input.read::<F, N>(x, input.at(own, (row + m - 1) % m)));
    }
    if row + 1 < m || systems.periodic {
        let start = systems.upper.batch.offset(system);
        let entry = systems.band::<F, N>(upper, &systems.upper, start, row, row + 1 == m);
        sum = less::<F, N>(sum, -entry, input.read::<F, N>(x, input.at(own, (row + 1) % m)));
    }
    systems.output.write::<F, N>(
        y,
        systems.output.at(systems.output.batch.offset(system), row),
        sum,
    );
}
