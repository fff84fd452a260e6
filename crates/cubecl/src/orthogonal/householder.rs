//! Reflections. A unit applies one to whole columns, and finds its norm by itself.

use batchlin_core::ops::orthogonal::Task;
use cubecl::prelude::*;

use super::shape::{Matrix, Shape, lane, sync_team};
use crate::tile::number::{inverse_root, power, quotient, sign};

/// What the reflection of column `k` takes it to, from row `top`. The column stays as it is.
#[cube]
fn reflected<F: Float>(all: &[F], x: &Matrix, k: usize, top: usize, #[comptime] shape: Shape) -> F {
    let mut rest = F::new(0.0f32);
    for i in top + 1..shape.rows {
        let entry = all[x.at(i, k)];
        rest = fma(entry, entry, rest);
    }
    let head = all[x.at(top, k)];
    let square = fma(head, head, rest);
    let beta = -sign::<F>(head) * square * inverse_root::<F>(square);
    select(rest > power::<F>(comptime![2 * shape.floor].runtime()), beta, head)
}

/// Applies that reflection to the columns of `to` from `k + 1` to before `end`.
#[cube]
fn reflect<F: Float>(
    all: &mut [F],
    from: &Matrix,
    to: &Matrix,
    k: usize,
    top: usize,
    beta: F,
    end: usize,
    #[comptime] shape: Shape,
) {
    let head = all[from.at(top, k)] - beta;
    if head != F::new(0.0f32) {
        let gain = quotient::<F>(F::new(1.0f32), beta * head);
        for j in range_stepped(k + 1 + lane(shape), end, shape.team) {
            let first = all[to.at(top, j)];
            let mut sum = head * first;
            for i in top + 1..shape.rows {
                sum = fma(all[from.at(i, k)], all[to.at(i, j)], sum);
            }
            let weight = gain * sum;
            all[to.at(top, j)] = fma(weight, head, first);
            for i in top + 1..shape.rows {
                all[to.at(i, j)] = fma(weight, all[from.at(i, k)], all[to.at(i, j)]);
            }
        }
    }
    sync_team(shape);
}

/// Step `k` toward `R`, or a tridiagonal or a bidiagonal matrix.
#[cube]
pub(super) fn reduce<F: Float>(all: &mut [F], slot: usize, k: usize, #[comptime] shape: Shape) {
    let (x, cols) = (Matrix::new(slot, shape), shape.cols.runtime());
    let mut diagonal = all[x.at(k, k)];
    let mut beside = F::new(0.0f32);
    if comptime![shape.task != Task::Eigh] {
        diagonal = reflected::<F>(&*all, &x, k, k, shape);
        reflect::<F>(all, &x, &x, k, k, diagonal, cols, shape);
    }
    if comptime![shape.task != Task::Qr] {
        if k + 1 < cols {
            let from = if comptime![shape.task == Task::Svd] {
                x.transposed()
            } else {
                Matrix::new(slot, shape)
            };
            beside = reflected::<F>(&*all, &from, k, k + 1, shape);
            if comptime![shape.task == Task::Eigh] {
                reflect::<F>(all, &from, &x, k, k + 1, beside, cols, shape);
            }
            reflect::<F>(all, &from, &x.transposed(), k, k + 1, beside, cols, shape);
        }
    }
    if lane(shape) == 0 {
        all[slot + shape.d + k] = diagonal;
        all[slot + shape.e + k] = beside;
    }
}

/// A step in multiplying out the reflections of `from`, which start `shift` rows below its diagonal. Each
/// column of the product takes the place of the next reflection, so `to` may be `from`.
#[cube]
pub(super) fn expand<F: Float>(
    all: &mut [F],
    from: &Matrix,
    to: &Matrix,
    betas: usize,
    step: usize,
    #[comptime] shift: usize,
    #[comptime] shape: Shape,
) {
    let count = comptime![shape.rank() - shift].runtime();
    let column = count - step;
    for i in range_stepped(lane(shape), shape.rows.runtime(), shape.team) {
        all[to.at(i, column)] = F::cast_from(i + 1 == column + shift);
    }
    sync_team(shape);
    if column > 0 {
        let beta = all[betas + column - 1];
        reflect::<F>(all, from, to, column - 1, column - 1 + shift, beta, count + 1, shape);
    }
}
