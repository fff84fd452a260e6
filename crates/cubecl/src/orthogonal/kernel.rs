//! The stages of a factorization, from loading a cube's matrices to storing their factors.

use batchlin_core::ops::orthogonal::Task;
use cubecl::prelude::*;

use super::householder::{expand, reduce};
use super::shape::{Matrix, Note, Shape, lane, note, slot_at, sync, sync_team};
use super::sweeps::{rotate, sweep};
use crate::tile::layout::Strided;
use crate::tile::number::{Specials, bias, exponent, is_finite, normalizer, power, sign};

#[derive(CubeLaunch, CubeType)]
pub(super) struct Job {
    count: usize,
    /// Those of the shape's that the matrices have.
    rows: usize,
    /// The steps of this launch.
    from: usize,
    to: usize,
    specials: Specials,
}

#[cube]
impl Job {
    /// Its first step within a stage, and the one after its last. On chip they are constants, so that loops can be unrolled.
    fn steps(&self, #[comptime] stage: usize, #[comptime] shape: Shape) -> (usize, usize) {
        let (start, end) = (
            comptime![shape.stages()[stage]].runtime(),
            comptime![shape.stages()[stage + 1]].runtime(),
        );
        if shape.on_chip {
            (
                0usize.runtime(),
                comptime![shape.stages()[stage + 1] - shape.stages()[stage]].runtime(),
            )
        } else {
            (max(self.from, start) - start, max(min(self.to, end), start) - start)
        }
    }
}

/// The power of two that divides `largest` to the top of the range, or as near as a normal one can.
#[cube]
fn unit<F: Float>(largest: F, #[comptime] shape: Shape) -> F {
    power::<F>(max(exponent::<F>(largest) - shape.top, 1 - bias::<F>()))
}

/// What is not finite marks its item, and becomes zero, since comparisons with it cannot be trusted.
#[cube]
fn load<F: Float>(
    all: &mut [F],
    base: usize,
    a: &[F],
    layout: &Strided,
    job: &Job,
    #[comptime] shape: Shape,
) {
    let (entries, first) = (comptime![shape.rows * shape.cols], CUBE_POS * shape.slots);
    if (UNIT_POS_X as usize) < shape.slots {
        all[note(slot_at(base, UNIT_POS_X as usize, shape), Note::Failed, shape)] = F::new(0.0f32);
    }
    sync(shape);
    for at in range_stepped(
        UNIT_POS_X as usize,
        comptime![shape.slots * entries].runtime(),
        comptime![shape.slots * shape.team],
    ) {
        let (own, i, j) = (at / entries, at / shape.cols % shape.rows, at % shape.cols);
        let slot = slot_at(base, own, shape);
        let mut entry = F::new(0.0f32);
        if first + own < job.count && i < job.rows {
            entry = a[layout.at(layout.batch.offset(first + own), i, j)];
        }
        if !is_finite::<F>(entry) {
            all[note(slot, Note::Failed, shape)] = F::new(1.0f32);
            entry = F::new(0.0f32);
        }
        all[Matrix::new(slot, shape).at(i, j)] = entry;
    }
    sync(shape);
}

#[cube]
fn scale<F: Float>(all: &mut [F], slot: usize, #[comptime] shape: Shape) {
    let (x, scales, cols) = (Matrix::new(slot, shape), slot + shape.scales, shape.cols.runtime());
    for j in range_stepped(lane(shape), cols, shape.team) {
        let mut largest = F::new(0.0f32);
        for i in 0..shape.rows {
            largest = max(largest, all[x.at(i, j)].abs());
        }
        all[scales + j] =
            if comptime![shape.task == Task::Qr] { unit::<F>(largest, shape) } else { largest };
    }
    sync_team(shape);
    let mut largest = F::new(0.0f32);
    for j in 0..comptime![if shape.task == Task::Qr { 0 } else { shape.cols }] {
        largest = max(largest, all[scales + j]);
    }
    let common = unit::<F>(largest, shape);
    if lane(shape) == 0 {
        all[note(slot, Note::Unit, shape)] = common;
        all[note(slot, Note::Largest, shape)] = largest * normalizer::<F>(common);
        all[note(slot, Note::Tries, shape)] = F::new(-1.0f32);
        all[note(slot, Note::End, shape)] = F::cast_from(cols - 1);
    }
    for j in range_stepped(lane(shape), cols, shape.team) {
        let factor = normalizer::<F>(if comptime![shape.task == Task::Qr] {
            all[scales + j]
        } else {
            common
        });
        if comptime![shape.task == Task::Eigh] {
            for i in j..shape.rows {
                let mean = fma(all[x.at(i, j)], factor, all[x.at(j, i)] * factor) * F::new(0.5f32);
                all[x.at(i, j)] = mean;
                all[x.at(j, i)] = mean;
            }
        } else {
            for i in 0..shape.rows {
                all[x.at(i, j)] *= factor;
            }
        }
    }
    sync_team(shape);
}

/// Finds the order of the values, and the sign of each vector.
#[cube]
fn sort<F: Float>(all: &mut [F], slot: usize, #[comptime] shape: Shape) {
    let (v, d) = (Matrix::new(slot + shape.v, shape), slot + shape.d);
    for j in range_stepped(lane(shape), shape.cols.runtime(), shape.team) {
        let mut place = 0usize;
        let mut leader = F::new(0.0f32);
        for i in 0..shape.cols {
            let (low, high) = if comptime![shape.task == Task::Svd] {
                (all[d + j].abs(), all[d + i].abs())
            } else {
                (all[d + i], all[d + j])
            };
            place += usize::cast_from(select(i < j, low <= high, low < high));
            let entry = all[v.at(i, j)];
            leader = select(entry.abs() > leader.abs(), entry, leader);
        }
        all[slot + shape.scales + place] = F::cast_from(j);
        all[slot + shape.e + j] = sign::<F>(leader);
    }
}

/// Entry (i, j) of output number `which`.
#[cube]
fn entry<F: Float>(
    all: &[F],
    slot: usize,
    i: usize,
    j: usize,
    #[comptime] which: usize,
    #[comptime] shape: Shape,
) -> F {
    let (x, d, is_svd) =
        (Matrix::new(slot, shape), slot + shape.d, comptime![shape.task == Task::Svd]);
    if comptime![shape.task == Task::Qr && which == 0] {
        all[x.at(i, j + 1)] * sign::<F>(all[d + j])
    } else if comptime![shape.task == Task::Qr] {
        let own = select(i == j, all[d + i], all[x.at(i, j)]) * sign::<F>(all[d + i]);
        select(j < i, F::new(0.0f32), own * all[slot + shape.scales + j])
    } else {
        let vector =
            usize::cast_from(all[slot + shape.scales + if comptime![which == 2] { i } else { j }]);
        let (value, turn) = (all[d + vector], all[slot + shape.e + vector]);
        let flip = if is_svd { sign::<F>(value) } else { F::new(1.0f32) };
        if comptime![which == 0] {
            all[x.at(i, vector + comptime![usize::from(is_svd)])] * turn * flip
        } else if comptime![which == 1] {
            value * flip * all[note(slot, Note::Unit, shape)]
        } else {
            all[x.at(j, vector) + shape.v] * turn
        }
    }
}

#[cube]
fn store<F: Float>(
    all: &[F],
    base: usize,
    output: &mut [F],
    job: &Job,
    #[comptime] which: usize,
    #[comptime] shape: Shape,
) {
    let cols = comptime![if which == 2 { shape.cols } else { shape.rank() }];
    let height = comptime![[shape.rows, 1, shape.rank()][which]];
    let (first, rows) = (CUBE_POS * shape.slots, min(job.rows, height.runtime()));
    for at in range_stepped(
        UNIT_POS_X as usize,
        comptime![shape.slots * height * cols].runtime(),
        comptime![shape.slots * shape.team],
    ) {
        let (own, i, j) = (at / comptime![height * cols], at / cols % height, at % cols);
        if first + own < job.count && i < rows {
            let slot = slot_at(base, own, shape);
            let failed = all[note(slot, Note::Failed, shape)] != F::new(0.0f32);
            let value = entry::<F>(all, slot, i, j, which, shape);
            output[((first + own) * rows + i) * cols + j] =
                select(failed, F::cast_from(job.specials.nan), value);
        }
    }
}

#[cube]
fn diagonalize<F: Float>(all: &mut [F], base: usize, job: &Job, #[comptime] shape: Shape) {
    let (unit, (from, to)) = (UNIT_POS_X as usize, job.steps(4usize, shape));
    let slot = slot_at(base, unit / shape.team, shape);
    // The last sweep in which any slot had a block.
    let mut busy = Shared::<[u32]>::new_slice(1usize);
    if unit == 0 {
        busy[0] = 0;
    }
    for count in from..to {
        sync(shape);
        if unit < shape.slots {
            if sweep::<F>(all, slot_at(base, unit, shape), count, shape) {
                busy[0] = count as u32 + 1;
            }
        }
        sync(shape);
        if workgroup_uniform_load(&busy[0]) != count as u32 + 1 {
            break;
        }
        if shape.vectors {
            rotate::<F>(all, slot, &Matrix::new(slot + shape.v, shape), 0usize, shape);
        }
        if comptime![shape.v > 0] {
            rotate::<F>(all, slot, &Matrix::new(slot + shape.across, shape), 1usize, shape);
        }
    }
}

/// The job's steps, on slots from `base`.
#[cube]
fn run<F: Float>(
    all: &mut [F],
    base: usize,
    a: &[F],
    layout: &Strided,
    left: &mut [F],
    values: &mut [F],
    right: &mut [F],
    job: &Job,
    #[comptime] shape: Shape,
) {
    let slot = slot_at(base, UNIT_POS_X as usize / shape.team, shape);
    let x = Matrix::new(slot, shape);
    let unrolled = comptime![shape.is_unrolled()];
    if shape.on_chip || job.from == 0 {
        load::<F>(all, base, a, layout, job, shape);
        scale::<F>(all, slot, shape);
    }
    let (from, to) = job.steps(0usize, shape);
    #[unroll(unrolled)]
    for k in from..to {
        reduce::<F>(all, slot, k, shape);
    }
    sync(shape);
    if comptime![shape.task == Task::Qr] {
        let (from, to) = job.steps(1usize, shape);
        if from < to {
            store::<F>(&*all, base, right, job, 2usize, shape);
        }
        sync(shape);
    } else if shape.vectors {
        let (from, to) = job.steps(2usize, shape);
        let rows = if comptime![shape.v > 0] { x.transposed() } else { Matrix::new(slot, shape) };
        #[unroll(unrolled)]
        for step in from..to {
            expand::<F>(
                all,
                &rows,
                &Matrix::new(slot + shape.v, shape),
                slot + shape.e,
                step,
                1usize,
                shape,
            );
        }
    }
    if comptime![shape.vectors && shape.task != Task::Eigh] {
        let (from, to) = job.steps(3usize, shape);
        #[unroll(unrolled)]
        for step in from..to {
            expand::<F>(all, &x, &x, slot + shape.d, step, 0usize, shape);
        }
    }
    if comptime![shape.task != Task::Qr] {
        diagonalize::<F>(all, base, job, shape);
    }
    if shape.on_chip || job.to >= comptime![shape.steps()] {
        sync(shape);
        if comptime![shape.task != Task::Qr] {
            sort::<F>(all, slot, shape);
            sync(shape);
            store::<F>(&*all, base, values, job, 1usize, shape);
        }
        if shape.vectors {
            store::<F>(&*all, base, left, job, 0usize, shape);
        }
        if comptime![shape.v > 0] {
            store::<F>(&*all, base, right, job, 2usize, shape);
        }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn factor<F: Float>(
    a: &[F],
    layout: &Strided,
    left: &mut [F],
    values: &mut [F],
    right: &mut [F],
    workspace: &mut [F],
    job: &Job,
    #[comptime] shape: Shape,
    #[define(F)] _float: ElemType,
) {
    if CUBE_POS * shape.slots >= job.count {
        terminate!();
    }
    if shape.on_chip {
        let mut all = Shared::<[F]>::new_slice(comptime![shape.slots * shape.len]);
        run::<F>(&mut all, 0usize.runtime(), a, layout, left, values, right, job, shape);
    } else {
        run::<F>(workspace, CUBE_POS * shape.len, a, layout, left, values, right, job, shape);
    }
}
