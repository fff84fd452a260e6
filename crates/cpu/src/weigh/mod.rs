//! The steps between products with orthonormal factors. The formulas are derived in core's `middle.rs`.

mod function;
mod gradient;
mod rows;

use std::ops::Range;

use batchlin_core::ops::weigh::{Problem, Task, WeighCall};
use batchlin_core::{Result, Slots, View, slots, spans};

use crate::pages::{for_ranges_zeroed, with_workspace};
use crate::simd::{self, Float, Routine, Vector, dispatch_for};
use crate::storage::{Input, Output};
use crate::tensors::{Kernel, Owned, Slice};
use crate::tile::scratch;
use crate::{parallel, with_vec};

/// The largest matrices whose gradient is one kernel.
const FUSED_UP_TO: usize = 16;

/// A problem with its buffers.
struct Call<'a> {
    problem: &'a Problem,
    inputs: Slots<Input<'a>>,
    result: Output<'a>,
}

struct Piece<'a> {
    call: &'a Call<'a>,
    units: Range<usize>,
    scratch: &'a mut [u8],
}

impl<T: Float> Routine<T> for Piece<'_> {
    type Output = ();

    fn run<V: Vector<Lane = T>>(self) {
        let Self { call, units, scratch } = self;
        // SAFETY: each unit is given to one piece.
        unsafe {
            match call.problem.task {
                Task::Rows(_) | Task::Signs => rows::run::<T>(call, units),
                Task::Middle(rule) => gradient::middles::<V::Single>(call, rule, units, scratch),
                Task::Gradient(rule) => gradient::run::<V>(call, rule, units, scratch),
            }
        }
    }
}

impl Kernel for WeighCall {
    fn is_served(&self) -> bool {
        self.fits(FUSED_UP_TO)
    }

    fn run(&self, views: Slots<View>, args: Slots<Slice>) -> Result<Slots<Owned>> {
        let problem @ &Problem { op, task, element, count, dims: [rows, cols], .. } =
            &self.problem(views);
        let _span = spans::weigh(problem, "cpu").entered();
        let mut result = Owned::room(op, element, problem.output_len())?;
        let call = &Call {
            problem,
            inputs: args.map(|arg| arg.map(Slice::floats)),
            result: result.output(),
        };
        let (lanes, each) = match task {
            Task::Rows(_) | Task::Signs => (1, 3),
            Task::Middle(_) => (1, 20),
            Task::Gradient(_) => (simd::lanes(element), 40 + 4 * rows),
        };
        let lens = gradient::scratch_lens(problem).map(|len| len * lanes * element.bytes());
        let (units, bytes) = (count.div_ceil(lanes), scratch::bytes::<u8>(&lens));
        let workers = parallel::workers(units, rows * (20 + cols * each));
        with_workspace(op, workers * bytes, |workspace| {
            for_ranges_zeroed(units, workers, workspace, bytes, &|units, scratch| {
                dispatch_for(element, Piece { call, units, scratch })
            });
            Ok(())
        })?;
        // SAFETY: the room was reserved for this length, and the pieces have written all of it.
        with_vec!(&mut result, |vec| unsafe { vec.set_len(problem.output_len()) });
        Ok(slots([Some(result)]))
    }
}
