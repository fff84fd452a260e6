//! Products of matrices.

mod launches;
mod plan;

use batchlin_core::ops::product::{Factor, ProductCall};
use batchlin_core::{Matrices, Result, Slots, View, filled, spans};
use cudarc::driver::CudaStream;

pub(crate) use self::launches::{Operands, queue};
pub(crate) use self::plan::Plan;
use crate::runtime::Limits;
use crate::tensors::{Kernel, Memory};
use crate::tile::Placed;

impl Kernel for ProductCall {
    fn run(&self, stream: &CudaStream, views: Slots<View>, memory: &mut dyn Memory) -> Result<()> {
        let (problem, plan) = &Plan::choose(self.problem(views), &Limits::of(stream.context())?);
        let (op, compute) = (problem.op, problem.result.compute());
        let [a, b, c] = std::array::from_fn(|slot| memory.input(slot));
        let ([result, ..], sums) = memory.outputs(compute, plan.workspace_len(problem))?;
        let _span = spans::product(problem, "cuda", plan).entered();

        let buffers = [filled(a.as_ref()), filled(b.as_ref().or(a.as_ref()))];
        let factor = |own: &Factor| {
            let buffer = buffers[own.slot];
            buffer.require(op, ["a", "b"][own.slot], own.span(), own.element.bytes(), stream)?;
            Ok(Placed { address: buffer.address, layout: own.layout.clone(), element: own.element })
        };
        let addend = problem.addend.as_ref().zip(c.as_ref());
        let ([rows, _, cols], result) = (problem.dims(), filled(result.as_ref()));
        let dense = Matrices::dense(problem.count(), rows, cols);
        let operands = Operands {
            a: factor(&problem.a)?,
            b: factor(&problem.b)?,
            addend: addend
                .map(|(own, c)| c.place(op, "c", &own.layout, own.element, stream))
                .transpose()?,
            result: result.place(op, "result", &dense, problem.result, stream)?,
            sums: sums.as_ref().map_or(0, |sums| sums.address),
        };
        // SAFETY: the operands have been checked, and the workspace has the plan's length.
        unsafe { queue(problem, plan, operands, &mut { stream }) }
    }
}

#[cfg(test)]
mod tests;
