//! The textbook loops on a small `L`, of which each lane holds one.

use crate::simd::Vector;
use crate::tile::ahead::Ahead;
use crate::tile::{Tile, with_constant};

/// `start - Σ a b`.
#[inline(always)]
fn remainder<V: Vector>(mut start: V, a: &[V], b: &[V]) -> V {
    for (&a, &b) in a.iter().zip(b) {
        start = start.sub_product(a, b);
    }
    start
}

/// `(a + b) / 2`, without overflow, and exactly if they are equal.
#[inline(always)]
pub(super) fn mean<V: Vector>(a: V, b: V) -> V {
    V::select(a.eq(b), a, a * V::of(0.5) + b * V::of(0.5))
}

/// Factors the symmetric part of `a` in place, and returns info. Lanes that fail become NaN.
pub(super) fn factor<V: Vector>(a: &mut Tile<V>, ahead: Ahead) -> V {
    let n = a.rows;
    V::vectorize(
        #[inline(always)]
        move || with_constant!(n in [2 3 4] => eliminate(Tile::new(a.data, n, n), ahead)),
    )
}

#[inline(always)]
fn eliminate<V: Vector>(a: Tile<V>, mut ahead: Ahead) -> V {
    let (n, mut info) = (a.rows, V::zero());
    for j in 0..n {
        ahead.fetch();
        let (own, below) = a.data[j * n..].split_at_mut(n);
        let pivot = remainder(own[j], &own[..j], &own[..j]);
        let is_good = V::and(pivot.gt(V::zero()), V::of(f64::INFINITY).gt(pivot));
        let is_first = V::and(V::not(is_good), info.eq(V::zero()));
        info = V::select(is_first, V::of((j + 1) as f64), info);
        let (before, [diagonal, after @ ..]) = own.split_at_mut(j) else { break };
        *diagonal = pivot.sqrt();
        for (row, upper) in below.chunks_exact_mut(n).zip(after) {
            row[j] = remainder(mean(row[j], *upper), &row[..j], before) / *diagonal;
            *upper = V::zero();
        }
    }
    let failed = info.gt(V::zero());
    if V::any(failed) {
        for entry in a.data.iter_mut() {
            *entry = V::select(failed, V::of(f64::NAN), *entry);
        }
    }
    info
}

/// Which entries of `x` to work on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Entries {
    All,
    /// Those on and below the diagonal. Forwards, the others count as zeros.
    Lower,
}

/// `x = L⁻¹ x`, or `x = L⁻ᵀ x` if `BACK`.
pub(super) fn substitute<V: Vector, const BACK: bool>(l: &[V], x: &mut Tile<V>, entries: Entries) {
    let dims = [x.rows, x.cols];
    V::vectorize(
        #[inline(always)]
        move || {
            with_constant!(dims in [[2, 1] [3, 1] [4, 1]] => {
                substitute_rows::<V, BACK>(l, Tile::new(x.data, dims[0], dims[1]), entries)
            })
        },
    )
}

#[inline(always)]
fn substitute_rows<V: Vector, const BACK: bool>(l: &[V], x: Tile<V>, entries: Entries) {
    let (n, cols, is_lower) = (x.rows, x.cols, entries == Entries::Lower);
    for step in 0..n {
        let i = if BACK { n - 1 - step } else { step };
        for j in 0..if is_lower { i + 1 } else { cols } {
            let mut sum = x.data[i * cols + j];
            for k in if BACK { i + 1..n } else { j * usize::from(is_lower)..i } {
                let entry = l[if BACK { k * n + i } else { i * n + k }];
                sum = sum.sub_product(entry, x.data[k * cols + j]);
            }
            x.data[i * cols + j] = sum / l[i * n + i];
        }
    }
}

/// `x = A⁻¹ x`.
#[inline(always)]
pub(super) fn solve<V: Vector>(l: &[V], x: &mut Tile<V>, entries: Entries) {
    substitute::<V, false>(l, x, entries);
    substitute::<V, true>(l, x, entries);
}
