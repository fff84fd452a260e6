//! Tridiagonal systems: solves, products and determinants.

mod careful;
mod determinant;
mod entry;
mod level;
mod lines;
mod passes;
mod product;
mod quick;
mod segment;
mod solve;
mod tree;
mod weights;

use batchlin_core::tridiagonal::{Problem, Routine};
use batchlin_core::{Element, Error, Result, spans};
use cubecl::prelude::Client;
use cubecl::server::Handle;

use self::lines::Operands;
use crate::launch::Launcher;

/// The buffers that a [`Routine`] has filled, and info if it reports that.
pub type Results = ([Option<Handle>; 2], Option<Handle>);

/// Runs a routine on the three bands and the input, which are in the type of the arithmetic, as its
/// results will be. The problem's output has no gaps.
///
/// # Errors
/// If the routine is a fused backward pass or a second derivative, a buffer is short, or the sizes
/// are too large for the device.
pub fn run(
    client: &Client,
    op: &'static str,
    routine: Routine,
    problem: &Problem,
    element: Element,
    inputs: [&Handle; 4],
) -> Result<Results> {
    let (needs, len) = (routine.inputs(problem), problem.output.span);
    let largest = routine.output_lens(problem).into_iter().flatten().fold(len, usize::max);
    // A solve has a unit, or keeps a number, for at most every row and twice over.
    let reach = needs.iter().map(|&(_, span)| span).fold(largest.max(2 * len), usize::max);
    let infos = if problem.is_empty() && !routine.has_info() { 0 } else { problem.count };
    let launcher = &Launcher::new(client, op, element, reach.max(infos), largest.max(infos))?;
    for ((name, span), input) in needs.into_iter().zip(inputs) {
        launcher.require(name, input, span, launcher.bytes)?;
    }
    let _span =
        spans::tridiagonal((op, routine), problem, element, client.name(), &"portable").entered();
    let operands = &Operands::new(launcher, problem, inputs);
    Ok(match routine {
        Routine::Solve { info } => {
            let (x, info) = solve::run(launcher, operands, info);
            ([Some(x), None], info)
        }
        Routine::Product => ([Some(product::run(launcher, operands)), None], None),
        Routine::LogDet => (determinant::run(launcher, operands, false).map(Some), None),
        Routine::LogDetGradient => {
            let [gradient, _] = determinant::run(launcher, operands, true);
            ([Some(gradient), None], None)
        }
        _ => {
            return Err(Error::argument(
                op,
                "routine",
                "one with a kernel",
                format!("{routine:?}"),
            ));
        }
    })
}
