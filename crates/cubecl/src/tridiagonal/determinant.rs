//! Determinants by the three-term recurrence of the leading minors. A unit owns a system.
//!
//! The gradient of the logarithm in an entry is the minors before and after it, over the determinant.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::lines::{Operands, Systems};
use crate::launch::Launcher;
use crate::tile::layout::unit_number;
use crate::tile::number::{Specials, Wide, is_finite, is_zero, specials};

/// The logarithms and the signs; or the `gradient` in the three bands, and a spent workspace.
pub(super) fn run(launcher: &Launcher, operands: &Operands, gradient: bool) -> [Handle; 2] {
    let (count, len) = (operands.problem.count, operands.problem.output.span);
    let results = match gradient {
        true => [launcher.floats(3 * len), launcher.ints(len)],
        false => [launcher.floats(count), launcher.floats(count)],
    };
    if count == 0 {
        return results;
    }
    let ([lower, diag, upper, _], (cubes, units)) =
        (operands.buffers(launcher), launcher.spread(count));
    let (launch, second) = match gradient {
        true => (differentiate::launch_unchecked as Launch, launcher.of_ints(&results[1])),
        false => (logarithm::launch_unchecked as Launch, launcher.of_floats(&results[1])),
    };
    let Launcher { client, address, .. } = *launcher;
    let (first, systems, float) =
        (launcher.of_floats(&results[0]), operands.systems(), launcher.float());
    // SAFETY: the operands' spans were checked, and the results were allocated for this kernel.
    unsafe {
        launch(
            client,
            cubes,
            units,
            address,
            lower,
            diag,
            upper,
            first,
            second,
            systems,
            specials(),
            float,
        )
    };
    results
}

type Launch = unsafe fn(
    &Client,
    CubeCount,
    CubeDim,
    AddressType,
    BufferArg,
    BufferArg,
    BufferArg,
    BufferArg,
    BufferArg,
    super::lines::SystemsLaunch,
    crate::tile::number::SpecialsLaunch,
    ElemType,
);

/// The last two minors of a recurrence, and where its system's bands begin.
#[derive(CubeType)]
struct Minors<F: Float> {
    last: Wide<F>,
    before: Wide<F>,
    lower: usize,
    diag: usize,
    upper: usize,
}

#[cube]
impl<F: Float> Minors<F> {
    fn new(systems: &Systems, system: usize) -> Self {
        Minors::<F> {
            last: Wide::<F>::of(F::new(1.0f32)),
            before: Wide::<F>::of(F::new(0.0f32)),
            lower: systems.lower.batch.offset(system),
            diag: systems.diag.batch.offset(system),
            upper: systems.upper.batch.offset(system),
        }
    }

    /// The two entries between row `i - 1` and row `i`: zeros, unless both rows exist.
    fn coupling(
        &self,
        lower: &[F],
        upper: &[F],
        systems: &Systems,
        i: usize,
    ) -> (Wide<F>, Wide<F>) {
        let mut below = F::new(0.0f32);
        let mut above = F::new(0.0f32);
        if i > 0 && i < systems.rows {
            below = lower[systems.lower.at(self.lower, i)];
            above = upper[systems.upper.at(self.upper, i - 1)];
        }
        (Wide::<F>::of(below), Wide::<F>::of(above))
    }

    /// Takes in `row`, which meets the rows so far at coupling `i`.
    fn extend(
        &mut self,
        lower: &[F],
        diag: &[F],
        upper: &[F],
        systems: &Systems,
        row: usize,
        i: usize,
    ) {
        let (below, above) = self.coupling(lower, upper, systems, i);
        let straight = Wide::<F>::of(diag[systems.diag.at(self.diag, row)]).times(&self.last);
        let next = straight.minus(&below.times(&above).times(&self.before));
        self.before.set(&self.last);
        self.last.set(&next);
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn logarithm<F: Float>(
    lower: &[F],
    diag: &[F],
    upper: &[F],
    logs: &mut [F],
    signs: &mut [F],
    systems: &Systems,
    specials: &Specials,
    #[define(F)] _float: ElemType,
) {
    let system = unit_number();
    if system < systems.count {
        let mut leading = Minors::<F>::new(systems, system);
        for row in 0..systems.rows {
            leading.extend(lower, diag, upper, systems, row, row);
        }
        logs[system] = leading.last.log(specials);
        signs[system] = leading.last.sign(specials);
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn differentiate<F: Float>(
    lower: &[F],
    diag: &[F],
    upper: &[F],
    gradient: &mut [F],
    exponents: &mut [i32],
    systems: &Systems,
    specials: &Specials,
    #[define(F)] _float: ElemType,
) {
    let (system, m) = (unit_number(), systems.rows);
    if system >= systems.count {
        terminate!();
    }
    let (start, band) = (systems.output.batch.offset(system), systems.count * m);
    // The diagonal's gradient holds the leading minors' mantissas until it is written.
    let mut leading = Minors::<F>::new(systems, system);
    for row in 0..m {
        let at = systems.output.at(start, row);
        gradient[band + at] = leading.last.mantissa;
        exponents[at] = leading.last.exponent;
        leading.extend(lower, diag, upper, systems, row, row);
    }
    if is_zero::<F>(leading.last.mantissa) || !is_finite::<F>(leading.last.mantissa) {
        leading.last.mantissa = F::cast_from(specials.nan);
    }
    let mut trailing = Minors::<F>::new(systems, system);
    for done in 0..m {
        let row = m - 1 - done;
        let at = systems.output.at(start, row);
        let weight = Wide::<F>::scaled(gradient[band + at], exponents[at]).over(&leading.last);
        gradient[band + at] = weight.times(&trailing.last).value();
        if done == 0 {
            gradient[2 * band + at] = F::new(0.0f32);
        } else {
            let (below, above) = trailing.coupling(lower, upper, systems, row + 1);
            let around = weight.times(&trailing.before);
            gradient[2 * band + at] = -around.times(&below).value();
            gradient[systems.output.at(start, row + 1)] = -around.times(&above).value();
        }
        if row == 0 {
            gradient[at] = F::new(0.0f32);
        }
        trailing.extend(lower, diag, upper, systems, row, row + 1);
    }
}
