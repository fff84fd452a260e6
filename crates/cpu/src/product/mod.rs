//! Products of matrices. A thread owns a run of tiny ones, or else a tile of one item's result, or
//! one part of that tile's sums.

mod call;
mod lanes;
mod plan;
mod rows;
mod tiles;

use std::ops::Range;

use batchlin_core::ops::product::{Problem, ProductCall};
use batchlin_core::{Element, Result, Slots, View, filled, slots, spans};

use self::call::{Call, Stage};
use self::plan::{Plan, suits_lanes};
use crate::pages::{for_ranges_zeroed, with_workspace};
use crate::simd::{Float, Routine, Vector, dispatch_for};
use crate::storage::Output;
use crate::tensors::{Kernel, Owned, Slice};
use crate::{parallel, with_vec};

impl Kernel for ProductCall {
    fn is_served(&self) -> bool {
        self.is_plain()
    }

    fn run(&self, views: Slots<View>, [a, b, c, ..]: Slots<Slice>) -> Result<Slots<Owned>> {
        let given = self.problem(views);
        let (op, len) = (given.op, given.result_len());
        let mut result = Owned::room(op, given.result, len)?;
        if len > 0 {
            let in_lanes = suits_lanes(&given);
            let problem = &if in_lanes { given } else { arranged(given) };
            let factors = [&problem.a, &problem.b].map(|own| filled([a, b.or(a)][own.slot]));
            let plan = &Plan::new(problem, in_lanes);
            let _span = spans::product(problem, "cpu", plan).entered();
            let (factors, addend) = (factors.map(Slice::floats), c.map(Slice::floats));
            let call = Call { problem, plan, factors, addend, stage: Stage::Whole };
            match plan.parts {
                1 => run(&call, result.output())?,
                _ => run_in_parts(call, result.output())?,
            }
        }
        // SAFETY: the room was reserved for this length, and the tiles have covered it.
        with_vec!(&mut result, |vec| unsafe { vec.set_len(len) });
        Ok(slots([Some(result)]))
    }
}

/// The same sums, with the longest rows and the fewest steps.
fn arranged(problem: Problem) -> Problem {
    let problem = problem.deepened().stacked();
    let ([rows, depth, cols], a) = (problem.dims(), &problem.a);
    // A column fills one lane. Turning the matrix costs less than that, if it is read in one stream.
    let is_worth_turning = a.element == Element::F32
        && a.layout.col_stride == 1
        && rows >= 16
        && (16..=64).contains(&depth);
    let is_column = cols == 1 && rows > 1 && (a.layout.row_stride == 1 || is_worth_turning);
    if is_column { problem.transposed() } else { problem }
}

fn run_in_parts(call: Call, result: Output) -> Result<()> {
    let len = call.problem.result_len().saturating_mul(call.plan.parts);
    let mut sums = Owned::room(call.problem.op, call.problem.result.compute(), len)?;
    run(&Call { stage: Stage::Parts, ..call }, sums.output())?;
    // SAFETY: as for the result.
    let sums = with_vec!(&mut sums, |vec| unsafe {
        vec.set_len(len);
        Slice::from(&vec[..])
    });
    run(&Call { stage: Stage::Total(sums.floats()), ..call }, result)
}

struct Piece<'a> {
    call: &'a Call<'a>,
    output: Output<'a>,
    units: Range<usize>,
    scratch: &'a mut [u8],
}

impl<T: Float> Routine<T> for Piece<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector<Lane = T>>(self) {
        // SAFETY: `for_ranges_zeroed` gives each unit to one piece.
        unsafe {
            match self.call.plan.lanes {
                Some(_) => {
                    let rest = rows::run::<V>(self.call, self.output, self.units);
                    lanes::run::<V>(self.call, self.output, rest, self.scratch)
                }
                None => tiles::run::<V>(self.call, self.output, self.units, self.scratch),
            }
        }
    }
}

fn run(call: &Call, output: Output) -> Result<()> {
    let (Call { problem, plan, .. }, (units, cost)) = (call, call.units_and_cost());
    let (workers, bytes) = (parallel::workers(units, cost), plan.scratch_bytes());
    with_workspace(problem.op, workers * bytes, |workspace| {
        for_ranges_zeroed(units, workers, workspace, bytes, &|units, scratch| {
            dispatch_for(problem.result, Piece { call, output, units, scratch })
        });
        Ok(())
    })
}
