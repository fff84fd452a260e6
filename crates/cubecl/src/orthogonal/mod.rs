//! QR, eigendecompositions and SVDs, by the method in core's `problem.rs`.
//!
//! A cube holds a few matrices, and a team of units owns one. In reflections a unit owns columns. A sweep
//! is a chain of dependent steps, so one unit a matrix runs it and records its rotations, which the team
//! then applies to rows. A matrix that does not fit in shared memory lies in a workspace, and takes its
//! steps in several launches, so that none runs for long.

mod householder;
mod kernel;
mod shape;
mod sweeps;

use batchlin_core::ops::orthogonal::OrthogonalCall;
use batchlin_core::{Result, Slots, View, spans};
use cubecl::prelude::*;
use cubecl::server::Handle;

use self::shape::Shape;
use crate::launch::Launcher;
use crate::tensors::{Kernel, Made, whole};
use crate::tile::layout::strided;
use crate::tile::number::specials;

/// About the most entries that a unit visits in a launch on a workspace.
const VISITS: usize = 1 << 12;

impl Kernel for OrthogonalCall {
    fn is_served(&self) -> bool {
        self.has_kernels()
    }

    fn run(
        &self,
        client: &Client,
        views: Slots<View>,
        [a, ..]: Slots<&Handle>,
    ) -> Result<Slots<Made>> {
        let problem = &self.problem(views);
        let shape = Shape::choose(problem, client.properties().hardware.max_shared_memory_size);
        let _span = spans::orthogonal(problem, "cubecl", &shape).entered();
        let (lens, count, span) = (problem.output_lens(), problem.count(), problem.a.layout.span());
        let room = if shape.on_chip { 0 } else { count.saturating_mul(shape.len) };
        let largest = lens.into_iter().flatten().fold(room, usize::max);
        let launcher =
            &Launcher::new(client, problem.op, problem.compute(), largest.max(span), largest)?;
        let (a, workspace) = (launcher.input("a", a, span)?, launcher.floats(room));
        let outputs = lens.map(|len| launcher.floats(len.unwrap_or(0)));

        let steps = if problem.is_empty() { 0 } else { shape.steps() };
        let each = shape.rows * shape.cols.div_ceil(shape.team);
        let window = if shape.on_chip { steps } else { VISITS / each.max(1) }.max(1);
        for from in (0..steps).step_by(window) {
            let [left, values, right] = outputs.each_ref().map(|own| launcher.of_floats(own));
            // SAFETY: the input's span was checked, and the other buffers were allocated for these sizes.
            unsafe {
                kernel::factor::launch_unchecked(
                    client,
                    launcher.cubes(count.div_ceil(shape.slots)),
                    CubeDim::new_1d((shape.team * shape.slots) as u32),
                    launcher.address,
                    launcher.of_floats(&a),
                    strided(&problem.a.layout),
                    left,
                    values,
                    right,
                    launcher.of_floats(&workspace),
                    kernel::JobLaunch::new(
                        count,
                        problem.dims()[0],
                        from,
                        from + window,
                        specials(),
                    ),
                    shape,
                    launcher.float(),
                );
            }
        }
        Ok(whole(outputs.into_iter().zip(lens).map(|(handle, len)| len.map(|_| handle))))
    }
}
