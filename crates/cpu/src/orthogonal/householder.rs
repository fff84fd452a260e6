//! Reductions by reflections, one at a time.

use batchlin_core::ops::orthogonal::Task;
use bytemuck::{cast_slice, cast_slice_mut};

use super::sweeps;
use super::wide::{self, Reflection};
use super::work::{Method, Work, power, range, sign};
use crate::simd::{MAX_LANES, Vector, dispatch};

/// The method for small matrices.
pub(super) struct Reflections;

/// Interleaved sums do not wait for one another.
#[inline(always)]
fn dot<V: Vector>(x: &[V], y: &[V]) -> V {
    let ((x, x_rest), (y, y_rest), mut sums) =
        (x.as_chunks::<4>(), y.as_chunks::<4>(), [V::zero(); 4]);
    for (x, y) in x.iter().zip(y) {
        for at in 0..4 {
            sums[at] = x[at].mul_add(y[at], sums[at]);
        }
    }
    let mut sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    for (&x, &y) in x_rest.iter().zip(y_rest) {
        sum = x.mul_add(y, sum);
    }
    sum
}

/// `y -= weight x`.
#[inline(always)]
fn subtract<V: Vector>(y: &mut [V], weight: V, x: &[V]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y = y.sub_product(weight, x);
    }
}

/// Turns `x` into the `v` of its reflection, and returns `β` and `g`.
#[inline(always)]
fn reflector<V: Vector>(x: &mut [V]) -> (V, V) {
    let (head, rest) = (x[0], dot(&x[1..], &x[1..]));
    let is_needed = rest.gt(power(2 * range::<V>().floor));
    let beta = -sign(head) * head.mul_add(head, rest).sqrt();
    x[0] = head - beta;
    (V::select(is_needed, beta, head), V::select(is_needed, V::of(-1.0) / (beta * x[0]), V::zero()))
}

/// From the left, reflects the last entries of `columns`, which have `rows` each. From the
/// right, it reflects their last rows, for which `sums` has room.
#[inline(always)]
fn reflect<V: Vector>(columns: &mut [V], rows: usize, v: &[V], gain: V, sums: Option<&mut [V]>) {
    let len = sums.as_ref().map_or(v.len(), |sums| sums.len());
    if !V::any(gain.gt(V::zero())) {
        return;
    }
    if V::LANES == 1 && len >= MAX_LANES {
        let (columns, v, sums) = (cast_slice_mut(columns), cast_slice(v), sums.map(cast_slice_mut));
        dispatch(Reflection { columns, rows, v, gain: gain.lanes()[0], sums })
    } else if let Some(sums) = sums {
        sums.fill(V::zero());
        for (column, &weight) in columns.chunks_exact(rows).zip(v) {
            subtract(sums, -weight, &column[rows - len..]);
        }
        for (column, &weight) in columns.chunks_exact_mut(rows).zip(v) {
            subtract(&mut column[rows - len..], gain * weight, sums);
        }
    } else {
        for column in columns.chunks_exact_mut(rows) {
            let column = &mut column[rows - len..];
            let sum = if len >= MAX_LANES { wide::dot(v, column) } else { dot(v, column) };
            subtract(column, gain * sum, v);
        }
    }
}

/// Multiplies out the reflections whose `v` lie in the columns of `x`, from `shift` rows below its
/// diagonal. Each column of the product takes the place of the next reflection.
fn expand<V: Vector>(x: &mut [V], rows: usize, gains: &[V], shift: usize) {
    V::vectorize(
        #[inline(always)]
        || {
            for (k, &gain) in gains.iter().enumerate().rev() {
                let (before, columns) = x[..(gains.len() + 1) * rows].split_at_mut((k + 1) * rows);
                columns[..rows].fill(V::zero());
                columns[k + shift] = V::of(1.0);
                reflect(columns, rows, &before[k * rows + k + shift..], gain, None);
            }
            x[..rows].fill(V::zero());
            x[0] = V::of(1.0);
        },
    )
}

/// To the form that the task starts its sweeps from, or to `R`.
fn reduce<V: Vector>(work: &mut Work<V>) {
    let Work { task, dims: [m, n], x, y, d, e, gains, tile, .. } = work;
    let (task, m, n, steps) = (*task, *m, *n, d.len());
    V::vectorize(
        #[inline(always)]
        || {
            e[steps - 1] = V::zero();
            for k in 0..steps {
                let (before, rest) = x[..m * n].split_at_mut((k + 1) * m);
                let (v, sums) = (&mut before[k * m + k..], &mut tile[..m - k - 1]);
                if task != Task::Eigh {
                    (d[k], gains[k]) = reflector(v);
                    reflect(rest, m, v, gains[k], None);
                } else {
                    d[k] = v[0];
                }
                if task == Task::Qr || k + 1 == steps {
                    continue;
                }
                let v = if task == Task::Eigh {
                    &mut v[1..]
                } else {
                    &mut y[k * n + k + 1..(k + 1) * n]
                };
                if task == Task::Svd {
                    v.iter_mut()
                        .zip(rest.chunks_exact(m))
                        .for_each(|(entry, column)| *entry = column[k]);
                }
                (e[k], gains[steps + k]) = reflector(v);
                if task == Task::Eigh {
                    reflect(rest, m, v, gains[steps + k], None);
                }
                reflect(rest, m, v, gains[steps + k], Some(sums));
            }
        },
    )
}

impl<V: Vector> Method<V> for Reflections {
    fn triangulate(&mut self, work: &mut Work<V>) {
        reduce(work)
    }

    fn expand(&mut self, work: &mut Work<V>) {
        expand(work.x, work.dims[0], &work.gains[..work.d.len()], 0)
    }

    fn diagonalize(&mut self, work: &mut Work<V>) {
        let (n, is_svd) = (work.dims[0], work.task == Task::Svd);
        reduce(work);
        if work.vectors {
            expand(if is_svd { work.y } else { work.x }, n, &work.gains[n..2 * n - 1], 1);
            if is_svd {
                self.expand(work);
            }
        }
        sweeps::run(work);
    }
}
