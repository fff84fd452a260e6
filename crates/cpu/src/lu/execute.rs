//! Spreads a job over threads, each in the regime that its plan names.

use std::mem::MaybeUninit;
use std::ops::Range;

use batchlin_core::{Error, Result, spans};

use super::call::Call;
use super::plan::{Path, Plan, plan};
use super::rows::Rows;
use super::{tiny, worker};
use crate::pages;
use crate::simd::{Float, Routine, Vector, dispatch_for};
use crate::tile::Lanes;

struct Piece<'a> {
    call: &'a Call<'a>,
    in_lanes: bool,
    groups: Range<usize>,
    scratch: &'a mut [u8],
}

impl<T: Float> Routine<T> for Piece<'_> {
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

/// # Safety
/// The job is not empty, and the buffers hold all that it, or else its panels, reach.
pub(super) unsafe fn execute(call: Call, workspace: &mut [MaybeUninit<u8>]) -> Result<()> {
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
    let (call, in_lanes) = (&Call { members, ..call }, kernel == Path::Lanes);
    pages::for_ranges_zeroed(groups, teams, workspace, scratch_bytes, &|groups, scratch| {
        dispatch_for(job.compute(), Piece { call, in_lanes, groups, scratch })
    });
    Ok(())
}
