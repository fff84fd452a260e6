//! One thread's loop: its scratch memory, and the way from the inputs to a tile of factors.

use std::mem::MaybeUninit;
use std::ops::Range;

use batchlin_core::{Inputs, Job, Outputs, Source};

use super::factors::Factors;
use super::tasks::{Group, needs_second_tile};
use super::tile::{Regime, Tile};
use super::transfer::{load, prefetch, store, working_copy};
use crate::simd::{Float, Vector};
use crate::storage::{Indices, Input, Output};

/// Tiles start on cache lines, where vectors are fastest.
const LINE: usize = 64;
/// Larger tiles than this, in bytes, are worked on in the output, to save memory.
const LARGEST_COPY: usize = 128 << 10;

/// A job with buffers that have been checked against it.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub job: &'a Job,
    pub inputs: Inputs<Input<'a>, &'a [u32]>,
    pub outputs: Outputs<Output<'a>, Indices<'a, u32>>,
}

/// The entries of scratch for the matrix, the pivots, the regime, the sides and the second tile.
fn scratch_lens<R: Regime>(job: &Job) -> [usize; 5] {
    let (rows, cols) = (job.a.layout.rows, job.a.layout.cols);
    let copy = |len: usize, output: bool| {
        if output && R::Entry::LANES == 1 && len > LARGEST_COPY / size_of::<R::Entry>() {
            0
        } else {
            len
        }
    };
    let sides = rows.saturating_mul(job.sides());
    [
        copy(rows * cols, job.keep_factors),
        job.steps(),
        if matches!(job.source, Source::Matrix(_)) { R::spare(rows, cols) } else { 0 },
        copy(sides, job.result == job.compute() && job.task != batchlin_core::Task::Rcond),
        if needs_second_tile(job) { sides } else { 0 },
    ]
}

fn padded_bytes<E>(len: usize) -> usize {
    len.saturating_mul(size_of::<E>()).saturating_add(LINE - 1) / LINE * LINE
}

/// The bytes of scratch that one thread needs.
pub(super) fn scratch_bytes<R: Regime>(job: &Job) -> usize {
    scratch_lens::<R>(job)
        .into_iter()
        .map(padded_bytes::<R::Entry>)
        .fold(LINE, usize::saturating_add)
}

/// Zeroed slices of the given lengths.
fn carve<E: Vector>(memory: &mut [MaybeUninit<u8>], lens: [usize; 5]) -> [&mut [E]; 5] {
    let skip = memory.as_ptr().align_offset(LINE);
    let mut rest = &mut memory[skip..];
    lens.map(|len| {
        let (part, after) = std::mem::take(&mut rest).split_at_mut(padded_bytes::<E>(len));
        rest = after;
        part.fill(MaybeUninit::new(0));
        // SAFETY: the part is aligned to a cache line and long enough, and zeros are valid entries.
        unsafe { std::slice::from_raw_parts_mut(part.as_mut_ptr().cast(), len) }
    })
}

/// Reads the items' pivots, and returns NaN in the lanes where one is out of range.
#[inline(always)]
fn load_pivots<R: Regime>(call: &Call, items: Range<usize>, stored: &mut [R::Entry]) -> R::Entry {
    let (all, n, mut bad) =
        (call.inputs.pivots.unwrap_or_default(), stored.len(), R::Entry::zero());
    for (lane, item) in items.enumerate().filter(|_| n > 0) {
        let pivots = &all[call.job.pivots.batch.offset(item)..][..n];
        for (stored, &pivot) in stored.iter_mut().zip(pivots) {
            R::set_pivot(stored, lane, (pivot as usize).min(n - 1));
        }
        if pivots.iter().fold(0, |largest, &pivot| pivot.max(largest)) as usize >= n {
            bad.lanes_mut()[lane] = Float::of(f64::NAN);
        }
    }
    bad
}

/// Writes the packed factors, the pivots and info, as far as the job has them.
///
/// # Safety
/// No other thread accesses these items of the outputs.
#[inline(always)]
unsafe fn store_factors<R: Regime>(call: &Call, items: Range<usize>, factors: &Factors<R>) {
    let steps = factors.pivots.len();
    // SAFETY: `at` checks the bounds, and the caller vouches for the items.
    unsafe {
        if let (Some(packed), Some(Indices(pivots))) = (call.outputs.packed, call.outputs.pivots) {
            store::<R>(factors.tile.data, packed, items.clone());
            let to = pivots.at(items.start * steps, items.len() * steps);
            for (k, stored) in factors.pivots.iter().enumerate() {
                for lane in 0..items.len() {
                    to.add(lane * steps + k).write(R::pivot(stored, lane) as u32);
                }
            }
        }
        if let Some(Indices(info)) = call.outputs.info {
            let to = info.at(items.start, items.len());
            for lane in 0..items.len() {
                to.add(lane).write(factors.info(lane));
            }
        }
    }
}

/// Runs the job on the given tiles' worth of items.
///
/// # Safety
/// No other thread has any of these groups.
#[inline(always)]
pub(super) unsafe fn run<R: Regime>(
    call: &Call,
    groups: Range<usize>,
    scratch: &mut [MaybeUninit<u8>],
) {
    let Call { job, inputs, outputs } = *call;
    let (count, rows, cols, sides) =
        (job.count(), job.a.layout.rows, job.a.layout.cols, job.sides());
    let [a, pivots, spare, x, y] = carve::<R::Entry>(scratch, scratch_lens::<R>(job));
    // Factors that all items share stay in the tile, unless a task overwrites them.
    let stays = !matches!(job.source, Source::Matrix(_))
        && job.a.layout.batch.has_stride(0)
        && job.x.is_none();
    let first = groups.start;
    for group in groups {
        let items = group * R::Entry::LANES..count.min((group + 1) * R::Entry::LANES);
        // SAFETY: the items are this thread's, and each output is borrowed once.
        let (a, x) = unsafe {
            (
                working_copy(a, outputs.packed, items.start, rows * cols),
                working_copy(x, outputs.result, items.start, rows * sides),
            )
        };
        let (mut tile, mut bad) = (Tile::new(a, rows, cols), R::Entry::zero());
        if group == first || !stays {
            load::<R>(inputs.a, &job.a.layout, items.clone(), &mut tile);
        }
        prefetch::<R>(inputs.a, &job.a.layout, items.end..count.min(items.end + R::Entry::LANES));
        if let Source::Matrix(pivoting) = job.source {
            R::factor(&mut tile, pivots, pivoting, spare);
        } else if job.reads_pivots() {
            bad = load_pivots::<R>(call, items.clone(), pivots);
        }
        let factors = Factors::<R>::new(tile, pivots, job.source, bad);
        // SAFETY: the items are this thread's.
        unsafe {
            store_factors(call, items.clone(), &factors);
            Group { call, items, factors, x: Tile::new(x, rows, sides), y }.run();
        }
    }
}
