//! LU, and solves with one right side, of dense batches of up to 6 rows.
//!
//! A tile of these takes less time than [`worker`](super::worker) spends on finding its way, so here
//! one loop does it all, in registers. The operations are those of [`lanes`](super::lanes).

use std::ops::Range;

use batchlin_core::{Pivoting, Source, Task};

use super::lanes::{Lanes, index};
use super::tile::Regime;
use super::transpose::squares;
use super::worker::Call;
use crate::memory::prefetch;
use crate::raw::Raw;
use crate::simd::Vector;
use crate::storage::Indices;

/// How many bytes ahead the matrices are fetched.
const DISTANCE: usize = 2048;

/// The buffers, from the first item on. Null for none.
#[derive(Clone, Copy)]
struct Buffers<T> {
    a: *const T,
    b: *const T,
    x: *mut T,
    packed: *mut T,
    pivots: *mut u32,
    info: *mut u32,
}

/// Does the whole tiles among `groups` if the job is of this kind, and returns the others.
///
/// # Safety
/// No other thread has any of these groups.
pub(super) unsafe fn run<V: Vector>(call: &Call, groups: Range<usize>) -> Range<usize> {
    let (job, n) = (call.job, call.job.a.layout.rows);
    let whole = groups.start..groups.end.min(job.count() / V::LANES);
    let suits = (2..=6).contains(&n)
        && job.a.layout.cols == n
        && job.a.layout.is_dense()
        && job.source == Source::Matrix(Pivoting::Partial)
        && !whole.is_empty();
    let items = whole.start * V::LANES..whole.end * V::LANES;
    let Some(buffers) = suits.then(|| buffers::<V>(call, items, n)).flatten() else {
        return groups;
    };
    V::vectorize(
        #[inline(always)]
        // SAFETY: `buffers` has checked the bounds, and the caller vouches for the items.
        || unsafe {
            match n {
                2 => tiles::<V, 2>(buffers, whole.len()),
                3 => tiles::<V, 3>(buffers, whole.len()),
                4 => tiles::<V, 4>(buffers, whole.len()),
                5 => tiles::<V, 5>(buffers, whole.len()),
                _ => tiles::<V, 6>(buffers, whole.len()),
            }
        },
    );
    whole.end..groups.end
}

fn buffers<V: Vector>(call: &Call, items: Range<usize>, n: usize) -> Option<Buffers<V::Lane>> {
    let Call { job, inputs, outputs, .. } = *call;
    let (first, count, null) = (items.start, items.len(), std::ptr::null_mut::<V::Lane>());
    let a = inputs.a.raw(first * n * n, count * n * n).native()?;
    let mut buffers =
        Buffers { a, b: null, x: null, packed: null, pivots: null.cast(), info: null.cast() };
    match (job.task, &job.b) {
        (Task::Factor, _) => {}
        (Task::Solve { transposed: false }, Some(b))
            if b.layout.cols == 1 && b.layout.is_dense() =>
        {
            buffers.b = inputs.b?.raw(first * n, count * n).native()?;
            buffers.x = outputs.result?.native(first * n, count * n)?;
        }
        _ => return None,
    }
    if job.keep_factors {
        let (Indices(pivots), Indices(info)) = (outputs.pivots?, outputs.info?);
        buffers.packed = outputs.packed?.native(first * n * n, count * n * n)?;
        (buffers.pivots, buffers.info) = (pivots.at(first * n, count * n), info.at(first, count));
    }
    Some(buffers)
}

/// # Safety
/// The buffers hold `count` tiles' worth of items, which no other thread accesses.
#[inline(always)]
unsafe fn tiles<V: Vector, const N: usize>(buffers: Buffers<V::Lane>, count: usize) {
    let Buffers { a, b, x, packed, pivots, info } = buffers;
    for item in (0..count).map(|tile| tile * V::LANES) {
        let (mut matrix, mut side) = ([[V::zero(); N]; N], [V::zero(); N]);
        let (at, entries) = (item * N * N, N * N * V::LANES);
        // SAFETY: the caller vouches for the items, and `matrix` has a lane for each.
        unsafe {
            prefetch(a.add(at).wrapping_byte_add(DISTANCE), entries);
            let tile = Raw::of(matrix.as_mut_ptr().cast::<V::Lane>());
            squares::<V, true, true>(
                (Raw::of(a.add(at)), N * N),
                (tile, V::LANES),
                V::LANES,
                N * N,
            );
            let swaps = factor(&mut matrix);
            if !packed.is_null() {
                prefetch(packed.add(at).wrapping_byte_add(DISTANCE), entries);
                let tile = Raw::of(matrix.as_ptr().cast::<V::Lane>());
                squares::<V, true, true>(
                    (tile, V::LANES),
                    (Raw::of(packed.add(at)), N * N),
                    N * N,
                    V::LANES,
                );
                let mut zero = V::zero();
                for k in (0..N).rev() {
                    zero = V::select(matrix[k][k].eq(V::zero()), index(k + 1), zero);
                }
                for lane in 0..V::LANES {
                    for k in 0..N {
                        pivots
                            .add((item + lane) * N + k)
                            .write(Lanes::<V>::pivot(&swaps[k], lane) as u32);
                    }
                }
                for lane in 0..V::LANES {
                    info.add(item + lane).write(Lanes::<V>::pivot(&zero, lane) as u32);
                }
            }
            if !b.is_null() {
                for e in 0..N * V::LANES {
                    side[e % N].lanes_mut()[e / N] = *b.add(item * N + e);
                }
                solve(&matrix, &swaps, &mut side);
                for e in 0..N * V::LANES {
                    x.add(item * N + e).write(side[e % N].lanes()[e / N]);
                }
            }
        }
    }
}

#[inline(always)]
fn swap<V: Vector>(mask: V::Mask, a: V, b: V) -> (V, V) {
    (V::select(mask, b, a), V::select(mask, a, b))
}

/// Runs `$body` for each `$k` below `N`. The compiler would not unroll a loop around others.
macro_rules! each_step {
    (|$k:ident| $body:block) => {
        each_step!(|$k| $body, 0 1 2 3 4 5)
    };
    (|$k:ident| $body:block, $($step:literal)*) => {$(
        let $k: usize = $step;
        if $k < N $body
    )*};
}

#[inline(always)]
fn factor<V: Vector, const N: usize>(a: &mut [[V; N]; N]) -> [V; N] {
    let mut pivots = [V::zero(); N];
    each_step!(|k| {
        let mut largest = a[k][k].abs();
        pivots[k] = index(k);
        for i in k + 1..N {
            let better = a[i][k].abs().gt(largest);
            largest = V::select(better, a[i][k].abs(), largest);
            pivots[k] = V::select(better, index(i), pivots[k]);
        }
        for i in k + 1..N {
            for j in 0..N {
                (a[k][j], a[i][j]) = swap(pivots[k].eq(index(i)), a[k][j], a[i][j]);
            }
        }
        let divisor = V::select(a[k][k].eq(V::zero()), V::of(1.0), a[k][k]);
        for i in k + 1..N {
            a[i][k] = a[i][k] / divisor;
            for j in k + 1..N {
                a[i][j] = a[i][j].sub_product(a[i][k], a[k][j]);
            }
        }
    });
    pivots
}

#[inline(always)]
fn solve<V: Vector, const N: usize>(a: &[[V; N]; N], pivots: &[V; N], x: &mut [V; N]) {
    each_step!(|k| {
        for i in k + 1..N {
            (x[k], x[i]) = swap(pivots[k].eq(index(i)), x[k], x[i]);
        }
        for j in 0..k {
            x[k] = x[k].sub_product(a[k][j], x[j]);
        }
    });
    let mut regular = V::zero().eq(V::zero());
    each_step!(|step| {
        let k = N - 1 - step;
        for j in (k + 1..N).rev() {
            x[k] = x[k].sub_product(a[k][j], x[j]);
        }
        x[k] = x[k] / a[k][k];
        let size = a[k][k].abs();
        regular = V::and(regular, V::and(size.gt(V::zero()), V::of(f64::INFINITY).gt(size)));
    });
    for k in 0..N {
        x[k] = V::select(regular, x[k], V::of(f64::NAN));
    }
}
