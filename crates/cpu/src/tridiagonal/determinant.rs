//! Determinants and their derivatives, from the recurrence of minors.
//!
//! With `c[i] = lower[i] upper[i-1]`, the determinant of the first i + 1 rows and columns is
//! `lead[i+1] = diag[i] lead[i] - c[i] lead[i-1]`, and `trail[i]`, that of the rows from i on, obeys
//! the same backwards. Each rounding is a relative change in one `diag[i]` or `c[i]`, so this is
//! backward stable without pivoting or division. The determinant is linear in each of those, with
//! the slopes `lead[i] trail[i+1]` and `-lead[i-1] trail[i+1]`.

use std::mem::MaybeUninit;
use std::ops::{Mul, Range, Sub};
use std::sync::OnceLock;

use batchlin_core::ops::tridiagonal::Routine;
use batchlin_core::{Element, Result, spans};

use super::operand::{Job, Operand};
use crate::pages::allocate;
use crate::parallel;
use crate::simd::Float;

/// About the cycles that a row takes: of a determinant, and of a derivative, which needs [`Wide`] numbers.
const ROW_COST: [usize; 2] = [10, 30];
/// From this many rows on, a determinant comes from both ends, which two threads can share.
const LONG: usize = 1 << 14;
/// The least share of their terms that must remain where those meet. Less suggests that only exact
/// cancellation keeps the leading minors small, so these then go on to the end.
const REMAINING: f64 = 1e-6;
/// One step of a [`Wide`] number's exponent: 2^256.
const STEP: f64 = f64::from_bits((1023 + 256) << 52);
/// The exponent of zero, below all others.
const LOWEST: i64 = i64::MIN / 4;

/// A number that cannot overflow: `values[0] * STEP^steps`. With `N` = 2 it carries its derivative
/// in some direction along.
#[derive(Clone, Copy)]
struct Wide<const N: usize> {
    values: [f64; N],
    steps: i64,
}

impl<const N: usize> Wide<N> {
    #[inline(always)]
    fn new(mut values: [f64; N], mut steps: i64) -> Self {
        loop {
            let size: f64 = values.iter().map(|value| value.abs()).sum();
            let (factor, change) = match size {
                _ if (1.0 / STEP..=STEP).contains(&size) => return Self { values, steps },
                _ if !size.is_finite() => return Self { values, steps: 0 },
                0.0 => return Self { values, steps: LOWEST },
                _ if size > STEP => (1.0 / STEP, 1),
                _ => (STEP, -1),
            };
            (values, steps) = (values.map(|value| value * factor), steps + change);
        }
    }

    fn constant(value: f64) -> Self {
        Self::new(std::array::from_fn(|k| if k == 0 { value } else { 0.0 }), 0)
    }

    /// `self / other`, or with `N` = 2 its derivative.
    fn ratio(self, other: Self) -> f64 {
        let mut ratio = self.values[0] / other.values[0];
        if N == 2 {
            ratio = (self.values[N - 1] - ratio * other.values[N - 1]) / other.values[0];
        }
        let steps = (self.steps - other.steps).clamp(-8, 8);
        (0..steps.abs()).fold(ratio, |ratio, _| if steps > 0 { ratio * STEP } else { ratio / STEP })
    }
}

impl<const N: usize> Mul for Wide<N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let mut values = self.values.map(|value| value * other.values[0]);
        if N == 2 {
            values[N - 1] += self.values[0] * other.values[N - 1];
        }
        Self::new(values, self.steps + other.steps)
    }
}

impl<const N: usize> Sub for Wide<N> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        let steps = self.steps.max(other.steps);
        let weight =
            |own: i64| [1.0, 1.0 / STEP, 1.0 / STEP / STEP, 0.0][(steps - own).min(3) as usize];
        let (mine, theirs) = (weight(self.steps), weight(other.steps));
        Self::new(std::array::from_fn(|k| self.values[k] * mine - other.values[k] * theirs), steps)
    }
}

/// One system of a job. Bands are numbered 0 to 2, from the lower one.
struct System<'a, const N: usize> {
    job: &'a Job<'a>,
    /// Each with the offset of its first row, and the distance to the next. Both may wrap round.
    bands: [(&'a Operand<'a>, usize, usize); 3],
    output: usize,
}

impl<'a, const N: usize> System<'a, N> {
    fn new(job: &'a Job<'a>, index: usize) -> Self {
        let bands = [&job.lower, &job.diag, &job.upper].map(|band| {
            let lines = &band.lines;
            (band, lines.batch.offset(index).wrapping_add(lines.row(0)), lines.row_stride)
        });
        Self { job, bands, output: job.output.lines.batch.offset(index) }
    }

    /// An entry that is no corner.
    #[inline(always)]
    fn entry(&self, band: usize, row: usize) -> Wide<N> {
        let (operand, start, stride) = self.bands[band];
        // SAFETY: the entry exists, and `N` is 2 only if the extra buffer holds three directions.
        let mut values = [unsafe { operand.get(start.wrapping_add(row.wrapping_mul(stride))) }; N];
        if N == 2 {
            // SAFETY: as above.
            values[N - 1] = unsafe {
                self.job.extra.stacked(band).get(self.output + self.job.output.lines.row(row))
            };
        }
        Wide::new(values, 0)
    }

    fn store(&self, band: usize, row: usize, value: f64) {
        let output = self.job.output;
        // SAFETY: the output holds three bands, and the system belongs to this thread.
        unsafe { output.stacked(band).set(self.output + output.lines.row(row), value) };
    }

    /// The last two leading minors of so many rows. `keep` sees each `lead[i]` below the last.
    fn minors(&self, rows: usize, keep: impl FnMut(usize, Wide<N>)) -> [Wide<N>; 2] {
        self.resume(0..rows, [0.0, 1.0].map(Wide::constant), keep)
    }

    /// The same, from the minors above these rows.
    fn resume(
        &self,
        Range { start: mut row, end }: Range<usize>,
        [mut before, mut lead]: [Wide<N>; 2],
        mut keep: impl FnMut(usize, Wide<N>),
    ) -> [Wide<N>; 2] {
        while row < end {
            keep(row, lead);
            let mut next = self.entry(1, row) * lead;
            if row > 0 {
                next = next - self.entry(0, row) * self.entry(2, row - 1) * before;
            }
            (before, lead, row) = (lead, next, row + 1);
            if N == 1 && before.steps == lead.steps {
                let wide = |value| Wide { values: [value; N], steps: lead.steps };
                let (pair, keep) =
                    ([before.values[0], lead.values[0]], |row, own| keep(row, wide(own)));
                let pair = match self.job.diag.element {
                    Element::F64 => self.advance::<f64, true>(&mut row, end, pair, keep),
                    Element::F32 => self.advance::<f32, true>(&mut row, end, pair, keep),
                    Element::F16 | Element::BF16 => {
                        self.advance::<f32, false>(&mut row, end, pair, keep)
                    }
                };
                [before, lead] = pair.map(wide);
            }
        }
        [before, lead]
    }

    /// The same steps in plain numbers, for as long as they stay moderate. A term that underflows is then
    /// too small to count, and one that overflows ends them.
    #[inline(always)]
    fn advance<T: Float, const NATIVE: bool>(
        &self,
        row: &mut usize,
        end: usize,
        [mut before, mut lead]: [f64; 2],
        mut keep: impl FnMut(usize, f64),
    ) -> [f64; 2] {
        let bands =
            self.bands.map(|(band, start, stride)| (band.assuming::<T, NATIVE>(), start, stride));
        let entry = |band: usize, row: usize| {
            let (numbers, start, stride) = bands[band];
            // SAFETY: it is no corner, since the first row is done.
            unsafe { numbers.get::<f64>(start.wrapping_add(row.wrapping_mul(stride))) }
        };
        for at in *row..end {
            let next = entry(1, at) * lead - entry(0, at) * entry(2, at - 1) * before;
            if !(1.0 / STEP..=STEP).contains(&next.abs()) {
                break;
            }
            keep(at, lead);
            (before, lead, *row) = (lead, next, at + 1);
        }
        [before, lead]
    }

    fn differentiate(&self, leads: &mut [MaybeUninit<Wide<N>>]) {
        let rows = self.job.problem.rows;
        let [_, mut determinant] = self.minors(rows, |row, lead| _ = leads[row].write(lead));
        if !determinant.values[0].is_finite() {
            determinant.values[0] = f64::NAN;
        }
        // SAFETY: each was just written.
        let lead = |row: usize| unsafe { leads[row].assume_init() };
        // Along a direction of zero nothing changes, even in a singular system.
        let moves = |band, row| self.entry(band, row).values[N - 1] != 0.0;
        let reached = N == 1
            || (0..rows)
                .any(|row| moves(1, row) || row > 0 && (moves(0, row) || moves(2, row - 1)));
        let slope = |minor: Wide<N>| if reached { minor.ratio(determinant) } else { 0.0 };

        let (mut trail, mut coupled) = (Wide::constant(1.0), Wide::constant(0.0));
        self.store(0, 0, 0.0);
        self.store(2, rows - 1, 0.0);
        for row in (0..rows).rev() {
            self.store(1, row, slope(lead(row) * trail));
            if row > 0 {
                let (lower, upper, outside) =
                    (self.entry(0, row), self.entry(2, row - 1), lead(row - 1) * trail);
                self.store(0, row, -slope(outside * upper));
                self.store(2, row - 1, -slope(outside * lower));
                (trail, coupled) = (self.entry(1, row) * trail - coupled, lower * upper * trail);
            }
        }
    }
}

impl System<'_, 1> {
    /// The same matrix, with its rows and columns in the opposite order.
    fn reversed(&self) -> Self {
        let last = self.job.problem.rows - 1;
        let bands = [2, 1, 0].map(|band| {
            let (operand, start, stride) = self.bands[band];
            (operand, start.wrapping_add(last * stride), stride.wrapping_neg())
        });
        Self { bands, ..*self }
    }

    fn determinant(&self) -> Wide<1> {
        let (rows, half) = (self.job.problem.rows, self.job.problem.rows / 2);
        if rows < LONG {
            return self.minors(rows, |_, _| {})[1];
        }
        let (ends, found) =
            ([(self, half), (&self.reversed(), rows - half)], [(); 2].map(|()| OnceLock::new()));
        let workers = parallel::workers(2, half * ROW_COST[0]).div_ceil(self.job.problem.count);
        parallel::for_ranges::<()>(2, workers, &mut [], 0, &|sides, _| {
            sides.for_each(|at| _ = found[at].set(ends[at].0.minors(ends[at].1, |_, _| {})));
        });
        let [[before, lead], [after, trail]] = found.map(|own| *own.wait());
        let coupling = self.entry(0, half) * self.entry(2, half - 1);
        let whole = lead * trail - coupling * before * after;
        if whole.ratio(lead * trail).abs() > REMAINING {
            return whole;
        }
        self.resume(half..rows, [before, lead], |_, _| {})[1]
    }
}

pub(super) fn run(op: &'static str, job: &Job) -> Result<()> {
    let _span =
        spans::tridiagonal((op, job.routine), job.problem, job.diag.element, "cpu", &"minors")
            .entered();
    let cost = ROW_COST[usize::from(job.routine != Routine::LogDet)];
    let workers = parallel::workers(job.problem.count, (job.problem.rows + 1) * cost);
    match job.routine {
        Routine::LogDetGradient => differentiate::<1>(op, job, workers),
        Routine::LogDetCurvature => differentiate::<2>(op, job, workers),
        _ => {
            parallel::for_ranges::<()>(job.problem.count, workers, &mut [], 0, &|systems, _| {
                systems.for_each(|index| measure(job, index));
            });
            Ok(())
        }
    }
}

fn measure(job: &Job, index: usize) {
    let Wide { values: [value], steps } = System::new(job, index).determinant();
    let (log, sign) = match value {
        0.0 => (f64::NEG_INFINITY, 0.0),
        _ if !value.is_finite() => (f64::NAN, f64::NAN),
        _ => (value.abs().ln() + steps as f64 * STEP.ln(), value.signum()),
    };
    for (operand, value) in
        [Some(job.output), job.more_outputs[0]].into_iter().flatten().zip([log, sign])
    {
        // SAFETY: these outputs have one element a system, and the system belongs to this thread.
        unsafe { operand.set(index, value) };
    }
}

fn differentiate<const N: usize>(op: &'static str, job: &Job, workers: usize) -> Result<()> {
    let (rows, count) = (job.problem.rows, job.problem.count);
    let mut leads = allocate::<Wide<N>>(op, workers * rows)?;
    parallel::for_ranges(count, workers, leads.spare_capacity_mut(), rows, &|systems, leads| {
        systems.for_each(|index| System::new(job, index).differentiate(leads));
    });
    Ok(())
}
