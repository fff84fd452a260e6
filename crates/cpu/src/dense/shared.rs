//! Solves whose items share a matrix: their right sides become its columns.
//!
//! A group's columns are cut into panels, and each panel is an item of a second job. So threads can
//! share one matrix's work, and its gradient is a sum of short sums.

use std::ops::Range;

use batchlin_core::{
    Batch, Element, Error, Inputs, Job, Matrices, Operand, Outputs, Result, Sharing, Source, Task,
};

use super::check::check;
use super::{Floats, run_owned};
use crate::memory::{Shared, allocate};
use crate::parallel;
use crate::simd::Float;
use crate::storage::{Indices, Input, Output};

/// Smaller matrices go one a lane, where a column costs the same in any item.
const LEAST_ROWS: usize = 12;
/// Fewer items than this gain little, and keep the bits that they have alone.
const LEAST_MEMBERS: usize = 32;
/// An item with this many right sides fills vectors by itself.
const ENOUGH_SIDES: usize = 64;
/// The columns of a panel, or the matrix's if those are more: then the panels' gradients take no
/// more room than their right sides.
const WIDTH: usize = 256;
/// The columns that are copied together, which is a cache line of a panel's row.
const STRIP: usize = 16;

pub(super) fn serves(job: &Job) -> bool {
    let solves = matches!(job.task, Task::Solve { .. } | Task::SolveGrad { .. });
    let quicker = job.a.layout.rows >= LEAST_ROWS && job.sides() < ENOUGH_SIDES;
    let many = job.sharing.as_ref().is_some_and(|sharing| sharing.members.count() >= LEAST_MEMBERS);
    let factored = !matches!(job.source, Source::Matrix(_));
    solves && factored && (job.sums_many() || many && quicker) && !job.is_empty() && job.sides() > 0
}

/// Runs a job that it [`serves`], and writes all of each output.
pub(super) fn run(
    job: &Job,
    inputs: Inputs<Input, &[u32]>,
    outputs: Outputs<Output, Indices<u32>>,
) -> Result<()> {
    check(job, &inputs, &outputs)?;
    let panels = Panels::new(job, inputs)?;
    match job.compute() {
        Element::F64 => panels.solve::<f64>(inputs, outputs),
        _ => panels.solve::<f32>(inputs, outputs),
    }
}

struct Panels<'a> {
    job: &'a Job,
    sharing: Sharing,
    /// The panels of a group, of which the last is padded with zeros.
    each: usize,
    width: usize,
    /// For a gradient, whether each item's incoming one is all zero. Such an item adds nothing and
    /// gets zeros, even if it is not finite.
    silent: Vec<bool>,
}

/// Some columns of a panel.
struct Strip {
    /// Where the first starts, among all the panels.
    start: usize,
    len: usize,
    /// The item and the right side that each is, unless it is padding.
    columns: [Option<(usize, usize)>; STRIP],
}

impl<'a> Panels<'a> {
    fn new(job: &'a Job, inputs: Inputs<Input, &[u32]>) -> Result<Self> {
        let sharing = job.sharing.as_deref().cloned().unwrap_or_else(|| Sharing {
            firsts: Batch::linear(job.count(), 1),
            members: Batch::default(),
            matrices: job.a.layout.batch.clone(),
            pivots: job.pivots.batch.clone(),
        });
        if !sharing.covers(job.count()) || sharing.matrices.count() != sharing.firsts.count() {
            return Err(Error::argument(
                job.op,
                "sharing",
                "each item once",
                format!("{sharing:?}"),
            ));
        }
        let columns = sharing.members.count() * job.sides();
        let each = columns.div_ceil(WIDTH.max(job.a.layout.rows));
        let width =
            if each == 1 { columns } else { columns.div_ceil(each).next_multiple_of(STRIP) };
        let mut silent = Vec::new();
        if let (Task::SolveGrad { .. }, Some(grad), Some(input)) = (job.task, &job.b, inputs.b) {
            silent = allocate(job.op, job.count())?;
            silent.extend((0..job.count()).map(|item| is_zero(input, &grad.layout, item)));
        }
        Ok(Self { job, sharing, each, width, silent })
    }

    fn layout(&self) -> Matrices {
        Matrices::dense(self.sharing.firsts.count() * self.each, self.job.a.layout.rows, self.width)
    }

    fn is_silent(&self, item: usize) -> bool {
        self.silent.get(item) == Some(&true)
    }

    fn solve<T: Float>(
        &self,
        inputs: Inputs<Input, &[u32]>,
        outputs: Outputs<Output, Indices<u32>>,
    ) -> Result<()> {
        let (job, element) = (self.job, T::ELEMENT);
        let gather = |operand: &Option<Operand>, input: Option<Input>| {
            let given = operand.as_ref().zip(input);
            given.map(|(operand, input)| self.gather::<T>(&operand.layout, input)).transpose()
        };
        let (b, x) = (gather(&job.b, inputs.b)?, gather(&job.x, inputs.x)?);
        let [b_operand, x_operand] = [&b, &x]
            .map(|panels| panels.as_ref().map(|_| Operand { layout: self.layout(), element }));
        let mut inner = Job { b: b_operand, x: x_operand, sharing: None, ..job.clone() };
        (inner.result, inner.second) = (element, element);
        inner.a.layout.batch = self.sharing.matrices.repeated(self.each);
        inner.pivots.batch = self.sharing.pivots.repeated(self.each);
        let solved = {
            let [b, x] = [&b, &x].map(|panels| panels.as_deref().map(Input::of));
            run_owned(&inner, Inputs { b, x, ..inputs })?
        };
        drop((b, x));
        fn numbers<T: Float>(floats: &Option<Floats>) -> Option<&[T]> {
            floats.as_ref()?.input().native()
        }
        if let Some((panels, result)) = numbers::<T>(&solved.result).zip(outputs.result) {
            self.scatter(panels, result);
        }
        if let Some((parts, second)) = numbers::<T>(&solved.second).zip(outputs.second) {
            self.add_up(parts, second);
        }
        Ok(())
    }

    /// Calls `work` once on each strip, from several threads.
    fn for_strips(&self, work: impl Fn(&Strip) + Sync) {
        let Self { job, sharing: Sharing { firsts, members, .. }, each, width, .. } = self;
        let (rows, sides, across) = (job.a.layout.rows, job.sides(), width.div_ceil(STRIP));
        let (strips, items) = (firsts.count() * each * across, members.count());
        let some = |strips: Range<usize>, _: &mut [()]| {
            for strip in strips {
                let (panel, left) = (strip / across, strip % across * STRIP);
                let (first, column) = (firsts.offset(panel / each), panel % each * width + left);
                let (mut member, mut side) = (column / sides, column % sides);
                let (len, mut columns) = (STRIP.min(width - left), [None; STRIP]);
                for column in &mut columns[..len] {
                    *column = (member < items).then(|| (first + members.offset(member), side));
                    (member, side) =
                        if side + 1 < sides { (member, side + 1) } else { (member + 1, 0) };
                }
                work(&Strip { start: panel * rows * width + left, len, columns });
            }
        };
        let cost = STRIP.min(*width) * (8 * rows + 16);
        parallel::for_ranges(strips, parallel::workers(strips, cost), &mut [], 0, &some);
    }

    fn gather<T: Float>(&self, layout: &Matrices, input: Input) -> Result<Vec<T>> {
        let (len, from) = (self.layout().span(), input.raw(0, layout.span()));
        let mut panels = allocate::<T>(self.job.op, len)?;
        let to = Shared::uninit(panels.spare_capacity_mut());
        self.for_strips(|strip| {
            let to = to.at(strip.start, (layout.rows - 1) * self.width + strip.len);
            let starts = strip.columns.map(|column| {
                let (item, side) = column.filter(|&(item, _)| !self.is_silent(item))?;
                Some(layout.batch.offset(item) + side * layout.col_stride)
            });
            for row in 0..layout.rows {
                for (at, start) in starts[..strip.len].iter().enumerate() {
                    // SAFETY: `raw` and `at` have checked the bounds, and the strip is this thread's.
                    unsafe {
                        let entry = start.map(|start| from.get(start + row * layout.row_stride));
                        to.add(row * self.width + at).write(entry.unwrap_or(T::zero()));
                    }
                }
            }
        });
        // SAFETY: the strips tile the panels.
        unsafe { panels.set_len(len) };
        Ok(panels)
    }

    fn scatter<T: Float>(&self, panels: &[T], result: Output) {
        let (rows, sides) = (self.job.a.layout.rows, self.job.sides());
        self.for_strips(|strip| {
            for (at, column) in strip.columns.iter().enumerate() {
                let Some((item, side)) = *column else { break };
                let to = result.raw(item * rows * sides + side, (rows - 1) * sides + 1);
                let (from, silent) = (&panels[strip.start + at..], self.is_silent(item));
                for row in 0..rows {
                    let entry = if silent { T::zero() } else { from[row * self.width] };
                    // SAFETY: `raw` has checked the bounds, and each column is in one strip.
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
