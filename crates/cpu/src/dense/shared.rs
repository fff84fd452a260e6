//! Solves whose items share a matrix: their right sides become its columns.
//!
//! A group's columns are cut into panels, and each panel is an item of a second job, whose tiles are
//! filled from the right sides where they lie. So threads can share one matrix's work, and its
//! gradient is a sum of short sums.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::ops::Range;

use batchlin_core::{
    Batch, Element, Error, Job, Matrices, Operand, Outputs, Result, Sharing, Source, Task,
    require_len,
};
use num_traits::Zero;

use super::execute;
use super::transpose::transpose;
use super::worker::Call;
use crate::memory::allocate;
use crate::parallel;
use crate::simd::{Float, Vector};
use crate::storage::{Input, Output};

/// Smaller matrices go one a lane, where a column costs the same in any item.
const LEAST_ROWS: usize = 12;
/// Fewer items than this gain little, and keep the bits that they have alone.
const LEAST_MEMBERS: usize = 8;
/// An item with this many right sides fills vectors by itself.
const ENOUGH_SIDES: usize = 64;
/// The columns of a panel.
const WIDTH: usize = 64;
/// The same for the matrix's gradient, or the matrix's columns if those are more: then the panels'
/// gradients take no more room than their right sides.
const GRADIENT_WIDTH: usize = 256;
/// The columns that are copied together, which is a cache line of a panel's row.
const STRIP: usize = 16;

fn serves(job: &Job) -> bool {
    let solves = matches!(job.task, Task::Solve { .. } | Task::SolveGrad { .. });
    let quicker = job.a.layout.rows >= LEAST_ROWS && job.sides() < ENOUGH_SIDES;
    let many = job.sharing.as_ref().is_some_and(|sharing| sharing.members.count() >= LEAST_MEMBERS);
    let factored = !matches!(job.source, Source::Matrix(_));
    solves && factored && (job.sums_many() || many && quicker) && !job.is_empty() && job.sides() > 0
}

/// The job that the kernels run in place of `job`. Its items are panels if it still has a `sharing`.
pub(super) fn planned(job: &Job) -> Cow<'_, Job> {
    if !serves(job) {
        return if job.sharing.is_some() {
            Cow::Owned(Job { sharing: None, ..job.clone() })
        } else {
            Cow::Borrowed(job)
        };
    }
    let sharing = job.sharing.clone().unwrap_or_else(|| {
        Box::new(Sharing {
            firsts: Batch::linear(job.count(), 1),
            members: Batch::default(),
            matrices: job.a.layout.batch.clone(),
            pivots: job.pivots.batch.clone(),
        })
    });
    let (n, columns) = (job.a.layout.rows, sharing.members.count() * job.sides());
    let each = columns.div_ceil(if job.x.is_some() { GRADIENT_WIDTH.max(n) } else { WIDTH });
    let width = if each == 1 { columns } else { columns.div_ceil(each).next_multiple_of(STRIP) };
    let layout = Matrices::dense(sharing.firsts.count() * each, n, width);
    let panels = Operand { layout, element: job.compute() };
    let mut planned =
        Job { x: job.x.as_ref().map(|_| panels.clone()), b: Some(panels), ..job.clone() };
    planned.a.layout.batch = sharing.matrices.repeated(each);
    planned.pivots.batch = sharing.pivots.repeated(each);
    Cow::Owned(Job { sharing: Some(sharing), ..planned })
}

/// Runs a call whose job has been [`planned`] from `job`.
///
/// # Safety
/// The call's buffers have been checked against `job`.
pub(super) unsafe fn run(job: &Job, call: Call, workspace: &mut [MaybeUninit<u8>]) -> Result<()> {
    // SAFETY: the caller vouches for the buffers.
    unsafe {
        let Some(sharing) = &call.job.sharing else { return execute(call, workspace) };
        let panels = Panels::new(job, sharing, &call)?;
        match job.compute() {
            Element::F64 => panels.solve::<f64>(call, workspace),
            _ => panels.solve::<f32>(call, workspace),
        }
    }
}

pub(super) struct Panels<'a> {
    job: &'a Job,
    sharing: &'a Sharing,
    /// The panels of a group, of which the last is padded with zeros.
    each: usize,
    width: usize,
    /// For a gradient, whether each item's incoming one is all zero. Such an item adds nothing and
    /// gets zeros, even if it is not finite.
    silent: Vec<bool>,
}

/// The item and the right side that each of some columns is, unless it is padding.
type Columns<'a> = &'a [Option<(usize, usize)>];

impl<'a> Panels<'a> {
    fn new(job: &'a Job, sharing: &'a Sharing, call: &Call) -> Result<Self> {
        if !sharing.covers(job.count()) || sharing.matrices.count() != sharing.firsts.count() {
            return Err(Error::argument(
                job.op,
                "sharing",
                "each item once",
                format!("{sharing:?}"),
            ));
        }
        let (each, width, inputs) =
            (call.job.count() / sharing.firsts.count(), call.job.sides(), call.inputs);
        require_len(job.op, "a", inputs.a.element_and_len().1, call.job.a.layout.span())?;
        let mut silent = Vec::new();
        if let (Task::SolveGrad { .. }, Some(grad), Some(input)) = (job.task, &job.b, inputs.b) {
            silent = allocate(job.op, job.count())?;
            silent.extend((0..job.count()).map(|item| is_zero(input, &grad.layout, item)));
        }
        Ok(Self { job, sharing, each, width, silent })
    }

    /// # Safety
    /// As for [`run`].
    unsafe fn solve<T: Float>(&self, call: Call, workspace: &mut [MaybeUninit<u8>]) -> Result<()> {
        let Call { job, outputs, .. } = call;
        let len =
            if job.x.is_some() && self.each > 1 { job.count() * job.a.layout.entries() } else { 0 };
        let mut parts = allocate::<T>(job.op, len)?;
        let second = if len > 0 {
            Some(Output::uninit_real(parts.spare_capacity_mut()))
        } else {
            outputs.second
        };
        // SAFETY: the right sides are only reached through the panels, and a run that succeeds has
        // written the parts.
        unsafe {
            execute(
                Call { outputs: Outputs { second, ..outputs }, panels: Some(self), ..call },
                workspace,
            )?;
            parts.set_len(len);
        }
        if let Some(sums) = outputs.second.filter(|_| len > 0) {
            self.add_up(&parts, sums);
        }
        Ok(())
    }

    /// Calls `work` on each strip of some panels, with where it starts in a tile of `lanes` panels.
    fn for_strips(&self, panels: Range<usize>, lanes: usize, mut work: impl FnMut(usize, Columns)) {
        let (Sharing { firsts, members, .. }, sides) = (self.sharing, self.job.sides());
        let items = members.count();
        for (lane, panel) in panels.enumerate() {
            let (first, column) =
                (firsts.offset(panel / self.each), panel % self.each * self.width);
            let (mut member, mut side) = (column / sides, column % sides);
            for left in (0..self.width).step_by(STRIP) {
                let columns = &mut [None; STRIP][..STRIP.min(self.width - left)];
                for column in columns.iter_mut() {
                    *column = (member < items).then(|| (first + members.offset(member), side));
                    (member, side) =
                        if side + 1 < sides { (member, side + 1) } else { (member + 1, 0) };
                }
                work(left * lanes + lane, columns);
            }
        }
    }

    fn is_silent(&self, item: usize) -> bool {
        self.silent.get(item) == Some(&true)
    }

    /// Where the first of the columns starts and how far apart they lie, if evenly and all count.
    fn spacing(
        &self,
        columns: Columns,
        start: impl Fn((usize, usize)) -> usize,
    ) -> Option<(usize, usize)> {
        let at =
            |at: usize| (*columns.get(at)?).filter(|&(item, _)| !self.is_silent(item)).map(&start);
        let (first, step) = (at(0)?, at(1)?.checked_sub(at(0)?)?);
        (2..columns.len()).all(|k| at(k) == Some(first + k * step)).then_some((first, step))
    }

    /// Fills a tile of `lanes` with `panels` of the right sides or, if `solutions`, of those.
    pub fn load<V: Vector>(
        &self,
        (input, solutions): (Input, bool),
        panels: Range<usize>,
        (tile, lanes): (&mut [V::Lane], usize),
    ) {
        let operand = if solutions { &self.job.x } else { &self.job.b };
        let Some(Operand { layout, .. }) = operand else { return };
        let (rows, pitch) = (layout.rows, self.width * lanes);
        let start = |(item, side)| layout.batch.offset(item) + side * layout.col_stride;
        let native = input.native::<V::Lane>().filter(|_| (layout.row_stride, lanes) == (1, 1));
        self.for_strips(panels, lanes, |left, columns| {
            let to = &mut tile[left..][..(rows - 1) * pitch + (columns.len() - 1) * lanes + 1];
            if let Some((from, (first, step))) =
                native.and_then(|from| Some((from, self.spacing(columns, start)?)))
            {
                let from = &from[first..][..(columns.len() - 1) * step + rows];
                // SAFETY: both slices span the strip.
                return unsafe {
                    transpose::<V>(
                        (from.as_ptr(), step),
                        (to.as_mut_ptr(), pitch),
                        columns.len(),
                        rows,
                    )
                };
            }
            for (at, column) in columns.iter().enumerate() {
                let to = &mut to[at * lanes..][..(rows - 1) * pitch + 1];
                match column.filter(|&(item, _)| !self.is_silent(item)) {
                    Some(column) => input.read::<V>((start(column), layout.row_stride), to, pitch),
                    None => to.iter_mut().step_by(pitch).for_each(Zero::set_zero),
                }
            }
        });
    }

    /// Writes the solutions in a tile of `lanes` to their items.
    ///
    /// # Safety
    /// No other thread has these panels.
    pub unsafe fn store<V: Vector>(
        &self,
        (tile, lanes): (&[V::Lane], usize),
        result: Output,
        panels: Range<usize>,
    ) {
        let (rows, sides, pitch) = (self.job.a.layout.rows, self.job.sides(), self.width * lanes);
        let start = |(item, side)| item * rows * sides + side;
        self.for_strips(panels, lanes, |left, columns| {
            let from = &tile[left..][..(rows - 1) * pitch + (columns.len() - 1) * lanes + 1];
            if (sides, lanes) == (1, 1)
                && let Some((first, step)) = self.spacing(columns, start)
                && let Some(to) = result.native(first, (columns.len() - 1) * step + rows)
            {
                // SAFETY: both span the strip, and each column is in one panel.
                return unsafe {
                    transpose::<V>((from.as_ptr(), pitch), (to, step), rows, columns.len())
                };
            }
            for (at, &column) in columns.iter().flatten().enumerate() {
                let (to, silent) =
                    (result.raw(start(column), (rows - 1) * sides + 1), self.is_silent(column.0));
                for row in 0..rows {
                    let entry = if silent { Zero::zero() } else { from[row * pitch + at * lanes] };
                    // SAFETY: `raw` has checked the bounds, and each column is in one panel.
                    unsafe { to.set(row * sides, entry) };
                }
            }
        });
    }

    /// Adds each group's gradients, in f64.
    fn add_up<T: Float>(&self, parts: &[T], sums: Output) {
        const RUN: usize = 64;
        let entries = self.job.a.layout.entries();
        let across = entries.div_ceil(RUN);
        let runs = self.sharing.firsts.count() * across;
        let some = |runs: Range<usize>, _: &mut [()]| {
            for run in runs {
                let (group, start) = (run / across, run % across * RUN);
                let sum = &mut [0f64; RUN][..RUN.min(entries - start)];
                for panel in group * self.each..(group + 1) * self.each {
                    let part = &parts[panel * entries + start..];
                    sum.iter_mut().zip(part).for_each(|(sum, entry)| *sum += entry.as_());
                }
                let to = sums.raw(group * entries + start, sum.len());
                // SAFETY: `raw` has checked the bounds, and the run is this thread's.
                sum.iter().enumerate().for_each(|(at, &sum)| unsafe { to.set(at, T::of(sum)) });
            }
        };
        let cost = RUN.min(entries) * (self.each + 2);
        parallel::for_ranges(runs, parallel::workers(runs, cost), &mut [], 0, &some);
    }
}

fn is_zero(input: Input, layout: &Matrices, item: usize) -> bool {
    let start = layout.batch.offset(item);
    (0..layout.rows).all(|row| {
        (0..layout.cols).all(|col| {
            let entry = input.raw(start + row * layout.row_stride + col * layout.col_stride, 1);
            // SAFETY: `raw` has checked the bounds.
            unsafe { entry.get::<f64>(0) == 0.0 }
        })
    })
}
