//! LU, and what is computed from it.
//!
//! The tasks are written once, over tiles whose entries are vectors. In the [`lanes`] regime an
//! entry holds one number of each of several small matrices. In the [`rows`] regime it is a single
//! number, and the vectors run along the rows. Both do the same operations in the same order.
//! Tiles too large for the first-level cache go by [`blocks`], which several threads can share.

mod ahead;
mod blocks;
mod check;
mod cofactors;
mod condition;
mod determinant;
mod factors;
mod lanes;
mod outer;
mod owned;
mod plan;
mod rows;
mod shared;
mod tasks;
mod tile;
mod tiny;
mod transfer;
mod transpose;
mod worker;

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use batchlin_core::{Element, Error, Inputs, Job, Outputs, Result, spans};

use self::check::check;
use self::lanes::Lanes;
use self::plan::{Kernel, Plan, plan};
use self::rows::Rows;
use self::worker::Call;
use crate::parallel;
use crate::simd::{Float, Routine, Vector, dispatch};
use crate::storage::{Indices, Input, Output};

/// The bytes of workspace with which [`run`] uses every thread that is worth using.
pub(crate) fn workspace_bytes(job: &Job) -> usize {
    if job.is_empty() {
        return 0;
    }
    let plan = plan(&shared::planned(job), usize::MAX);
    plan.scratch_bytes.saturating_mul(plan.teams)
}

struct Piece<'a, T> {
    call: &'a Call<'a>,
    in_lanes: bool,
    groups: Range<usize>,
    scratch: &'a mut [u8],
    number: PhantomData<T>,
}

impl<T: Float> Routine<T> for Piece<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector<Lane = T>>(self) {
        // SAFETY: `for_ranges` gives each group to one piece.
        unsafe {
            match self.in_lanes {
                true => {
                    let rest = match self.call.panels {
                        Some(_) => self.groups,
                        None => tiny::run::<V>(self.call, self.groups),
                    };
                    if !rest.is_empty() {
                        worker::run::<Lanes<V>>(self.call, rest, self.scratch)
                    }
                }
                false => worker::run::<Rows<V>>(self.call, self.groups, self.scratch),
            }
        }
    }
}

/// Runs a job. On success it has written all of each output that the job has.
///
/// # Errors
/// If a buffer is missing, short or of another type, or the workspace is too small for one thread.
pub(crate) fn run(
    job: &Job,
    inputs: Inputs<Input, &[u32]>,
    outputs: Outputs<Output, Indices<u32>>,
    workspace: &mut [MaybeUninit<u8>],
) -> Result<()> {
    check(job, &inputs, &outputs)?;
    if job.is_empty() {
        return Ok(());
    }
    let call = Call { job: &shared::planned(job), inputs, outputs, panels: None, members: 1 };
    // SAFETY: the buffers have just been checked.
    unsafe { shared::run(job, call, workspace) }
}

/// # Safety
/// The job is not empty, and the buffers hold all that it, or else its panels, reach.
unsafe fn execute(call: Call, workspace: &mut [MaybeUninit<u8>]) -> Result<()> {
    let job = call.job;
    let plan @ Plan { kernel, groups, teams, members, scratch_bytes } = plan(job, workspace.len());
    let _span = spans::dense(job, "cpu", &plan).entered();
    if workspace.len() < scratch_bytes {
        return Err(Error::argument(
            job.op,
            "workspace",
            format!("at least {scratch_bytes} bytes"),
            workspace.len(),
        ));
    }
    let (call, in_lanes) = (&Call { members, ..call }, kernel == Kernel::Lanes);
    parallel::for_ranges_zeroed(groups, teams, workspace, scratch_bytes, &|groups, scratch| {
        match job.compute() {
            Element::F64 => {
                dispatch::<f64, _>(Piece { call, in_lanes, groups, scratch, number: PhantomData })
            }
            _ => dispatch::<f32, _>(Piece { call, in_lanes, groups, scratch, number: PhantomData }),
        }
    });
    Ok(())
}
