//! LU, and what is computed from it.
//!
//! The tasks are written once, over tiles whose entries are vectors. In the [`lanes`] regime an
//! entry holds one number of each of several small matrices. In the [`rows`] regime it is a single
//! number, and the vectors run along the rows. Both do the same operations in the same order.
//! Tiles too large for the first-level cache go by [`blocks`], which several threads can share.

mod ahead;
mod blocks;
mod condition;
mod determinant;
mod factors;
mod lanes;
mod outer;
mod rows;
mod tasks;
mod tile;
mod tiny;
mod transfer;
mod transpose;
mod worker;

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use batchlin_core::{Element, Error, Inputs, Job, Outputs, Result, Source, Task, require_len};

use self::lanes::Lanes;
use self::rows::Rows;
use self::worker::Call;
use crate::parallel;
use crate::simd::{Float, Routine, Vector, dispatch};
use crate::storage::{Indices, Input, Output};

/// The largest matrices that go one a lane, by the bytes of a vector: `(bytes, f32, f64)`.
const LANES_UP_TO: [(usize, usize, usize); 2] = [(32, 40, 36), (0, 16, 12)];
/// More right sides than this, or than the matrix has rows, fill vectors of their own.
const LANES_SIDES: usize = 8;
/// In lanes, a matrix of n rows takes about n over this of the time that it takes alone. So a few
/// of them are faster alone than in a tile whose other lanes are idle.
const LANES_GAIN: usize = 48;

fn in_lanes<V: Vector>(job: &Job) -> bool {
    let size = job.a.layout.rows.max(job.a.layout.cols);
    let &(_, single, double) =
        LANES_UP_TO.iter().find(|row| size_of::<V>() >= row.0).unwrap_or(&LANES_UP_TO[1]);
    let limit = if job.compute() == Element::F32 { single } else { double };
    // Only the product of two matrices in a solve's gradient has other bits alone.
    let few = job.count().saturating_mul(LANES_GAIN) < size.saturating_mul(V::LANES)
        && (job.x.is_none() || job.sides() < V::LANES);
    !few && size <= limit && job.sides() <= size.max(LANES_SIDES)
}

/// How a job is spread over threads.
#[derive(Clone, Copy)]
struct Plan {
    in_lanes: bool,
    /// The tiles' worth of items.
    groups: usize,
    /// The tiles that are worked on at once.
    teams: usize,
    /// The threads that share one.
    members: usize,
    /// For each team.
    scratch_bytes: usize,
}

/// A job, and the bytes of workspace that it may have.
struct Request<'a>(&'a Job, usize);

impl<T: Float> Routine<T> for Request<'_> {
    type Output = Plan;

    fn run<V: Vector<Lane = T>>(self) -> Plan {
        let Self(job, room) = self;
        let in_lanes = in_lanes::<V>(job);
        let lanes = if in_lanes { V::LANES } else { 1 };
        let scratch = |members| match in_lanes {
            true => worker::scratch_bytes::<Lanes<V>>(job, members),
            false => worker::scratch_bytes::<Rows<V>>(job, members),
        };
        let steps = if matches!(job.source, Source::Matrix(_)) { job.steps() } else { 0 };
        let entries = job.a.layout.entries().saturating_mul(lanes);
        let cost = entries
            .saturating_mul(
                2 + job.sides().saturating_mul(3).saturating_add(steps) / (2 * V::LANES),
            )
            .saturating_add(50);
        let groups = job.count().div_ceil(lanes);
        let teams = parallel::workers(groups, cost);
        let mut members = blocks::members(job, cost);
        while members > 1 && scratch(members).saturating_mul(teams) > room {
            members -= 1;
        }
        Plan { in_lanes, groups, teams, members, scratch_bytes: scratch(members) }
    }
}

fn plan(job: &Job, room: usize) -> Plan {
    match job.compute() {
        Element::F64 => dispatch::<f64, _>(Request(job, room)),
        _ => dispatch::<f32, _>(Request(job, room)),
    }
}

/// The bytes of workspace with which [`run`] uses every thread that is worth using.
pub fn workspace_bytes(job: &Job) -> usize {
    if job.count() == 0 {
        return 0;
    }
    let plan = plan(job, usize::MAX);
    plan.scratch_bytes.saturating_mul(plan.teams)
}

struct Piece<'a, T> {
    call: &'a Call<'a>,
    in_lanes: bool,
    groups: Range<usize>,
    scratch: &'a mut [MaybeUninit<u8>],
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
                    let rest = tiny::run::<V>(self.call, self.groups);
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
pub fn run(
    job: &Job,
    inputs: Inputs<Input, &[u32]>,
    outputs: Outputs<Output, Indices<u32>>,
    workspace: &mut [MaybeUninit<u8>],
) -> Result<()> {
    check(job, &inputs, &outputs)?;
    if job.count() == 0 {
        return Ok(());
    }
    let Plan { in_lanes, groups, teams, members, scratch_bytes } = plan(job, workspace.len());
    if workspace.len() < scratch_bytes {
        return Err(Error::argument(
            job.op,
            "workspace",
            format!("at least {scratch_bytes} bytes"),
            workspace.len(),
        ));
    }
    let call = &Call { job, inputs, outputs, members };
    parallel::for_ranges(groups, teams, workspace, scratch_bytes, &|groups, scratch| match job
        .compute()
    {
        Element::F64 => {
            dispatch::<f64, _>(Piece { call, in_lanes, groups, scratch, number: PhantomData })
        }
        _ => dispatch::<f32, _>(Piece { call, in_lanes, groups, scratch, number: PhantomData }),
    });
    Ok(())
}

fn check(
    job: &Job,
    inputs: &Inputs<Input, &[u32]>,
    outputs: &Outputs<Output, Indices<u32>>,
) -> Result<()> {
    let lens = job.output_lens()?;
    let (rows, cols) = (job.a.layout.rows, job.a.layout.cols);
    if rows != cols && !matches!(job.task, Task::Factor | Task::Info) {
        return Err(Error::argument(job.op, "a", "square matrices", format!("{rows}×{cols}")));
    }
    let floats = |name, needed: Option<(Element, usize)>, given: Option<(Element, usize)>| {
        let Some((element, needed)) = needed else { return Ok(()) };
        match given {
            Some((given, len)) if given == element => require_len(job.op, name, len, needed),
            _ => Err(Error::argument(
                job.op,
                name,
                format!("a buffer of {element:?}"),
                format!("{given:?}"),
            )),
        }
    };
    let a_name = if job.source == Source::Factors { "packed" } else { "a" };
    for (name, operand, input) in [
        (a_name, Some(&job.a), Some(inputs.a)),
        ("b", job.b.as_ref(), inputs.b),
        ("x", job.x.as_ref(), inputs.x),
    ] {
        floats(
            name,
            operand.map(|operand| (operand.element, operand.layout.span())),
            input.map(|input| input.element_and_len()),
        )?;
    }
    if job.reads_pivots() {
        require_len(job.op, "pivots", inputs.pivots.map_or(0, <[u32]>::len), job.pivots.span())?;
    }
    for (name, element, len, output) in [
        ("packed", job.compute(), lens.packed, outputs.packed),
        ("x", job.result, lens.result, outputs.result),
        ("second result", job.second, lens.second, outputs.second),
    ] {
        floats(name, len.map(|len| (element, len)), output.map(|output| output.element_and_len()))?;
    }
    for (name, len, output) in
        [("pivots", lens.pivots, outputs.pivots), ("info", lens.info, outputs.info)]
    {
        require_len(job.op, name, output.map_or(0, |output| output.0.len()), len.unwrap_or(0))?;
    }
    Ok(())
}
