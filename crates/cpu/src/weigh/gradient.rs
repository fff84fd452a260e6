//! Whole gradients of small matrices, one a lane, and the middles of larger ones.

use std::ops::Range;

use batchlin_core::ops::weigh::{Problem, Rule, Task};

use super::Call;
use super::function::Applied;
use crate::simd::Vector;
use crate::tile::Tile;
use crate::tile::scratch::carve;
use crate::tile::transfer::{read_lanes, write_lanes};

/// The entries for `P`, `Q`, the values, the columns' marks, `U`, `Vᵀ` and a product.
pub(super) fn scratch_lens(problem: &Problem) -> [usize; 7] {
    let n = problem.dims[0];
    match problem.task {
        Task::Rows(_) | Task::Signs => [0; 7],
        Task::Middle(_) => [n * n, n * n, 2 * n, n, 0, 0, 0],
        Task::Gradient(_) => [n * n, n * n, 2 * n, n, n * n, n * n, n * n],
    }
}

/// Fills a tile from an operand, and says whether the problem has it.
fn read<V: Vector>(call: &Call, at: usize, items: &Range<usize>, tile: &mut [V]) -> bool {
    let (Some(input), Some(layout)) = (call.inputs[at], &call.problem.operands[at]) else {
        return false;
    };
    read_lanes(input, layout, items, &mut Tile::new(tile, layout.rows, layout.cols));
    true
}

/// Turns `p` into `K`.
fn middle<V: Vector>(
    problem: &Problem,
    rule: Rule,
    p: &mut [V],
    q: &[V],
    values: &[V],
    heard: &mut [V],
) {
    let (n, width) = (problem.dims[0], problem.width());
    V::vectorize(
        #[inline(always)]
        || {
            let (zero, nan, half) = (V::zero(), V::of(f64::NAN), V::of(0.5));
            // NaN for the columns that are not zero, which is what a pair without a weight gets.
            heard.fill(zero);
            for row in p.chunks_exact(n) {
                for (mark, entry) in heard.iter_mut().zip(row) {
                    *mark = V::select(entry.eq(zero), *mark, nan);
                }
            }
            for i in 0..n {
                let diagonal = &mut p[i * n + i];
                let own = if width == 2 { values[2 * i + 1] } else { zero };
                match rule {
                    Rule::Qr => *diagonal = q[i * n + i],
                    Rule::Eigh | Rule::Polar => *diagonal = own,
                    Rule::Svd => {
                        *diagonal = V::select(values[i * width].eq(zero), own + heard[i], own)
                    }
                    Rule::Function(_) => {}
                }
            }
            for row in q.chunks_exact(n).filter(|_| rule == Rule::Svd) {
                for (mark, entry) in heard.iter_mut().zip(row) {
                    *mark = V::select(entry.eq(zero), *mark, nan);
                }
            }
            let least = values[(n - 1) * width] + values[n.saturating_sub(2) * width];
            for i in 0..n {
                for j in 0..i + usize::from(matches!(rule, Rule::Function(_))) {
                    let (below, above, si, sj) =
                        (i * n + j, j * n + i, values[i * width], values[j * width]);
                    let (a, b, otherwise) =
                        (p[below] - p[above], q[below] - q[above], heard[i] + heard[j]);
                    let apart = (sj - si).abs().gt(zero);
                    let (is_regular, lower, upper) = match rule {
                        Rule::Qr => (zero.eq(zero), a + q[below], q[below]),
                        Rule::Eigh => {
                            let even = a * half / (sj - si);
                            (apart, even, even)
                        }
                        Rule::Svd => {
                            let (even, odd) =
                                ((a + b) * half / (sj - si), (a - b) * half / (sj + si));
                            (apart, even + odd, even - odd)
                        }
                        Rule::Polar => {
                            let odd = a / (si + sj);
                            (least.gt(zero), odd, -odd)
                        }
                        Rule::Function(map) => {
                            let mut weight = zero;
                            for (lane, weight) in weight.lanes_mut().iter_mut().enumerate() {
                                let ends = [values[0].lanes()[lane], values[n - 1].lanes()[lane]];
                                *weight = Applied::new(map, n, ends)
                                    .divided(si.lanes()[lane], sj.lanes()[lane]);
                            }
                            let even = (p[below] + p[above]) * half * weight;
                            ((weight * zero).eq(zero), even, even)
                        }
                    };
                    (p[below], p[above]) = (
                        V::select(is_regular, lower, otherwise),
                        V::select(is_regular, upper, otherwise),
                    );
                }
            }
        },
    )
}

/// # Safety
/// No other thread has any of these items.
pub(super) unsafe fn middles<V: Vector>(
    call: &Call,
    rule: Rule,
    items: Range<usize>,
    scratch: &mut [u8],
) {
    let [p, q, values, heard, ..] = carve::<V, 7>(scratch, scratch_lens(call.problem));
    for item in items {
        let items = &(item..item + 1);
        if !read(call, 3, items, p) {
            p.fill(V::zero());
        }
        read(call, 4, items, q);
        read(call, 1, items, values);
        middle(call.problem, rule, p, q, values, heard);
        // SAFETY: the caller vouches for the item.
        unsafe { write_lanes(p, call.result, items) };
    }
}

/// `to = a b`, where a factor that is `turned` is transposed.
fn multiply<V: Vector>(to: &mut [V], [a, b]: [&[V]; 2], turned: [bool; 2], n: usize) {
    let [(down, along), (inner, across)] =
        turned.map(|turned| if turned { (1, n) } else { (n, 1) });
    assert!(a.len() >= n * n && b.len() >= n * n);
    V::vectorize(
        #[inline(always)]
        || {
            for (i, row) in to[..n * n].chunks_exact_mut(n).enumerate() {
                for (j, entry) in row.iter_mut().enumerate() {
                    let mut sum = V::zero();
                    for k in 0..n {
                        // SAFETY: `i`, `j` and `k` are below `n`, and the lengths were checked.
                        let (x, y) = unsafe {
                            (
                                a.get_unchecked(i * down + k * along),
                                b.get_unchecked(k * inner + j * across),
                            )
                        };
                        sum = x.mul_add(*y, sum);
                    }
                    *entry = sum;
                }
            }
        },
    )
}

/// The lanes in which these are all zero, among those of `mask`.
#[inline(always)]
fn all_zero<'a, V: Vector>(mut mask: V::Mask, entries: impl Iterator<Item = &'a V>) -> V::Mask {
    for entry in entries {
        mask = V::and(mask, entry.eq(V::zero()));
    }
    mask
}

/// # Safety
/// No other thread has any of these tiles' worth of items.
pub(super) unsafe fn run<V: Vector>(
    call: &Call,
    rule: Rule,
    groups: Range<usize>,
    scratch: &mut [u8],
) {
    let (problem, n) = (call.problem, call.problem.dims[0]);
    let [p, q, values, heard, u, vt, x] = carve::<V, 7>(scratch, scratch_lens(problem));
    let has_own = problem.width() == 2;
    V::vectorize(
        #[inline(always)]
        || {
            for group in groups {
                let items = &(group * V::LANES..problem.count.min((group + 1) * V::LANES));
                read(call, 0, items, u);
                read(call, 1, items, values);
                let has_right = read(call, 2, items, vt);
                let right = if has_right { &*vt } else { &*u };
                let mut silent = all_zero(
                    V::zero().eq(V::zero()),
                    values[1..].iter().step_by(2).filter(|_| has_own),
                );
                if !read(call, 3, items, p) {
                    p.fill(V::zero());
                } else if rule.is_two_sided() {
                    silent = all_zero(silent, p.iter());
                    multiply(x, [p, right], [false, has_right], n);
                    multiply(p, [u, x], [true, false], n);
                } else {
                    silent = all_zero(silent, p.iter());
                    x.copy_from_slice(p);
                    multiply(p, [u, x], [true, false], n);
                }
                if read(call, 4, items, x) {
                    silent = all_zero(silent, x.iter());
                    multiply(q, [right, x], [false, true], n);
                }
                middle(problem, rule, p, q, values, heard);
                multiply(x, [u, p], [false; 2], n);
                if rule == Rule::Qr {
                    for (to, from) in p.chunks_exact_mut(n).zip(x.chunks_exact(n)) {
                        for j in (0..n).rev() {
                            let (mut rest, pivot) = (from[j], right[j * n + j]);
                            for k in j + 1..n {
                                rest = rest.sub_product(to[k], right[j * n + k]);
                            }
                            to[j] = rest / V::select(pivot.eq(V::zero()), V::of(f64::NAN), pivot);
                        }
                    }
                } else {
                    multiply(p, [x, right], [false, !has_right], n);
                }
                for entry in p.iter_mut() {
                    *entry = V::select(silent, V::zero(), *entry);
                }
                // SAFETY: the caller vouches for the items.
                unsafe { write_lanes(p, call.result, items) };
            }
        },
    )
}
