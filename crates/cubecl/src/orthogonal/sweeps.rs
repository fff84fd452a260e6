//! Shifted QR sweeps on a tridiagonal or a bidiagonal matrix. They are those of the CPU's `sweeps.rs`.

use batchlin_core::ops::orthogonal::{STALL, Task, sweeps};
use cubecl::prelude::*;

use super::shape::{Matrix, Note, Shape, lane, note};
use crate::tile::number::{epsilon, inverse_root, power, sign};

#[cube]
fn root<F: Float>(x: F) -> F {
    x * inverse_root::<F>(x)
}

/// Records a step's rotation of `V`, or of `U` if `side` is 1.
#[cube]
fn record<F: Float>(
    all: &mut [F],
    slot: usize,
    i: usize,
    c: F,
    s: F,
    #[comptime] side: usize,
    #[comptime] shape: Shape,
) {
    if shape.vectors {
        let at = slot + comptime![shape.turns + 2 * side * shape.cols] + 2 * i;
        all[at] = c;
        all[at + 1] = s;
    }
}

#[cube]
fn tridiagonal<F: Float>(
    all: &mut [F],
    slot: usize,
    start: usize,
    end: usize,
    #[comptime] shape: Shape,
) {
    let (d, e) = (slot + shape.d, slot + shape.e);
    let (last, corner) = (all[d + end], all[e + end - 1] * all[e + end - 1]);
    let half = (all[d + end - 1] - last) * F::new(0.5f32);
    let shift = last - corner / fma(sign::<F>(half), root::<F>(fma(half, half, corner)), half);
    let mut p = all[d + start] - shift;
    let mut c = F::new(1.0f32);
    let mut s = F::new(0.0f32);
    for i in start..end {
        let (beside, next) = (all[e + i], all[d + i + 1] - shift);
        let (g, h, square) = (c * beside, c * p, fma(p, p, beside * beside));
        let inverse = inverse_root::<F>(square);
        if i > start {
            all[e + i - 1] = s * (square * inverse);
        }
        c = p * inverse;
        s = beside * inverse;
        p = fma(c, next, -s * g);
        all[d + i] = fma(s, fma(c, g, s * next), h) + shift;
        record::<F>(all, slot, i, c, s, 0usize, shape);
    }
    all[e + end - 1] = s * p;
    all[d + end] = fma(c, p, shift);
}

/// The cosine and the sine that take `(f, g)` to `(r, 0)`, and `r`. A bulge may lie far below the floor.
#[cube]
fn givens<F: Float>(f: F, g: F, #[comptime] shape: Shape) -> (F, F, F) {
    let (one, least) = (F::new(1.0f32), power::<F>(comptime![2 * shape.floor].runtime()));
    let is_tiny = fma(f, f, g * g) < least;
    let up = select(is_tiny, power::<F>(comptime![-2 * shape.floor].runtime()), one);
    let (x, y) = (f * up, g * up);
    let square = fma(x, x, y * y);
    let (inverse, exists) = (inverse_root::<F>(max(square, least)), square >= least);
    let r = square * inverse * select(is_tiny, least, one);
    (
        select(exists, x * inverse, one),
        select(exists, y * inverse, F::new(0.0f32)),
        select(exists, r, f),
    )
}

#[cube]
fn bidiagonal<F: Float>(
    all: &mut [F],
    slot: usize,
    start: usize,
    end: usize,
    #[comptime] shape: Shape,
) {
    let (d, e) = (slot + shape.d, slot + shape.e);
    let (before, last, corner) =
        (all[d + end - 1].abs(), all[d + end].abs(), all[e + end - 1] * all[e + end - 1]);
    let (sum, gap) = (before + last, before - last);
    let high =
        (root::<F>(fma(sum, sum, corner)) + root::<F>(fma(gap, gap, corner))) * F::new(0.5f32);
    let shift = select(last * last > fma(before, before, corner), high, before * last / high);
    let is_stalled = all[note(slot, Note::Tries, shape)] == F::new(comptime![STALL as f32]);
    let shift = select(is_stalled, F::new(0.0f32), shift);
    let down = power::<F>(comptime![-shape.top].runtime());
    let mut own = all[d + start];
    let mut beside = all[e + start];
    let mut f = (own - shift) * (own + shift) * down;
    let mut g = own * beside * down;
    for i in start..end {
        let (next, ahead) = (all[d + i + 1], all[e + i + 1]);
        let (c, s, r) = givens::<F>(f, g, shape);
        if i > start {
            all[e + i - 1] = r;
        }
        record::<F>(all, slot, i, c, s, 0usize, shape);
        let (above, below) = (fma(c, beside, -s * own), c * next);
        let (c, s, r) = givens::<F>(fma(c, own, s * beside), s * next, shape);
        all[d + i] = r;
        record::<F>(all, slot, i, c, s, 1usize, shape);
        f = fma(c, above, s * below);
        g = s * ahead;
        own = fma(c, below, -s * above);
        beside = c * ahead;
    }
    all[e + end - 1] = f;
    all[d + end] = own;
}

/// Sweep number `count` on the last block of a slot, by one unit. Says whether there was a block.
#[cube]
pub(super) fn sweep<F: Float>(
    all: &mut [F],
    slot: usize,
    count: usize,
    #[comptime] shape: Shape,
) -> bool {
    let (d, e, eps) = (slot + shape.d, slot + shape.e, epsilon::<F>());
    let mut floor = power::<F>(shape.floor.runtime());
    if count >= comptime![sweeps(shape.cols)[0]] {
        floor = max(floor, all[note(slot, Note::Largest, shape)] * eps);
    }
    let tolerance = eps * F::new(comptime![f32::from(shape.task.tolerance())]);
    let last = usize::cast_from(all[note(slot, Note::End, shape)]);
    let mut open = 0usize;
    let mut start = 0usize;
    let mut end = 0usize;
    for i in 0..last {
        let (own, beside, below) = (all[d + i], all[e + i], all[d + i + 1].abs());
        let above =
            if comptime![shape.task == Task::Svd] { max(own.abs(), below) } else { own.abs() };
        if beside * beside > fma(above * below, tolerance * tolerance, floor * floor) {
            start = open;
            end = i + 1;
            // A zero on the diagonal would stop the shift.
            if comptime![shape.task == Task::Svd] {
                all[d + i] = select(own.abs() < floor, floor, own);
            }
        } else {
            open = i + 1;
            all[e + i] = F::new(0.0f32);
        }
    }
    if end > 0 {
        if count == comptime![sweeps(shape.cols)[1]] {
            all[note(slot, Note::Failed, shape)] = F::new(1.0f32);
        }
        if comptime![shape.task == Task::Svd] {
            let tries = all[note(slot, Note::Tries, shape)];
            let goes_on = end == last && tries < F::new(comptime![STALL as f32]);
            all[note(slot, Note::Tries, shape)] =
                select(goes_on, tries + F::new(1.0f32), F::new(0.0f32));
            bidiagonal::<F>(all, slot, start, end, shape);
        } else {
            tridiagonal::<F>(all, slot, start, end, shape);
        }
    }
    all[note(slot, Note::Start, shape)] = F::cast_from(start);
    all[note(slot, Note::End, shape)] = F::cast_from(end);
    end > 0
}

/// Applies the recorded rotations of one `side` to this unit's rows of `x`.
#[cube]
pub(super) fn rotate<F: Float>(
    all: &mut [F],
    slot: usize,
    x: &Matrix,
    #[comptime] side: usize,
    #[comptime] shape: Shape,
) {
    let start = usize::cast_from(all[note(slot, Note::Start, shape)]);
    let end = usize::cast_from(all[note(slot, Note::End, shape)]);
    let turns = slot + comptime![shape.turns + 2 * side * shape.cols];
    for row in range_stepped(lane(shape), shape.rows.runtime(), shape.team) {
        let mut own = all[x.at(row, start)];
        for i in start..end {
            let (c, s, next) = (all[turns + 2 * i], all[turns + 2 * i + 1], all[x.at(row, i + 1)]);
            all[x.at(row, i)] = fma(s, next, c * own);
            own = fma(-s, own, c * next);
        }
        all[x.at(row, end)] = own;
    }
}
