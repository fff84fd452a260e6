//! Cholesky factors, and what is computed from them.

mod in_memory;
mod on_chip;
mod pivot;
mod tiny;

use batchlin_core::ops::cholesky::{CholeskyCall, Task};
use batchlin_core::{Operand, Result, Slots, View, spans};
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::launch::Launcher;
use crate::tensors::{Kernel, Made, whole};

/// The largest matrices that a unit owns alone, and the most right sides with them.
const TINY: usize = 8;

impl Kernel for CholeskyCall {
    fn is_served(&self) -> bool {
        self.fits(TINY, TINY) && self.task != Task::FactorGrad && !self.is_paired()
    }

    fn run(
        &self,
        client: &Client,
        views: Slots<View>,
        [a, b, grad, ..]: Slots<&Handle>,
    ) -> Result<Slots<Made>> {
        let problem = &self.problem(views);
        let (lens, operands) =
            (problem.output_lens(), [Some(&problem.a), problem.b.as_ref(), problem.grad.as_ref()]);
        let spans = operands.map(|own| own.map_or(0, |own: &Operand| own.layout.span()));
        let largest = lens.into_iter().flatten().fold(0, usize::max);
        let reach = spans.into_iter().fold(largest, usize::max);
        let launcher = &Launcher::new(client, problem.op, problem.compute(), reach, largest)?;
        let inputs = [
            launcher.input("a", a, spans[0])?,
            launcher.input("b", b, spans[1])?,
            launcher.input("gradient", grad, spans[2])?,
        ];
        let [result, second, info] = lens.map(|len| len.unwrap_or(0));
        let outputs = [launcher.floats(result), launcher.floats(second), launcher.ints(info)];

        let is_tiny = (1..=TINY).contains(&problem.size())
            && !matches!(problem.task, Task::Adopt | Task::LogDet);
        let slots = on_chip::slots(launcher, problem);
        let regime = slots.map_or(if is_tiny { "tiny" } else { "in memory" }, |_| "on chip");
        let _span = spans::cholesky(problem, "cubecl", &regime).entered();
        match slots {
            _ if largest == 0 => {}
            Some(slots) => on_chip::run(launcher, problem, slots, &inputs[0], &outputs),
            None if is_tiny => tiny::run(launcher, problem, &inputs, &outputs),
            None => in_memory::run(launcher, problem, &inputs[0], &outputs),
        }
        Ok(whole(outputs.into_iter().zip(lens).map(|(handle, len)| len.map(|_| handle))))
    }
}
