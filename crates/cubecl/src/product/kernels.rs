//! A unit owns one entry of the result or, in larger matrices, a few that share their reads. If the
//! sums are long it owns one part of them, and further launches add the parts as a tree.

use cubecl::prelude::*;

use crate::tile::layout::{Strided, Walk, unit_number};
use crate::tile::number::is_zero;

/// The parts that one unit adds.
pub(super) const FAN: usize = 64;

#[derive(CubeLaunch, CubeType)]
pub(super) struct Operand {
    layout: Strided,
    members: Walk,
}

#[derive(CubeLaunch, CubeType)]
pub(super) struct Sizes {
    count: usize,
    rows: usize,
    depth: usize,
    cols: usize,
    terms: usize,
    parts: usize,
}

/// `sum + a b`. The zeros of factor `gradient`, if that is 0 or 1, give zero even beside NaN.
#[cube]
pub(super) fn with_term<F: Float>(a: F, b: F, sum: F, #[comptime] gradient: usize) -> F {
    let next = fma(a, b, sum);
    if comptime![gradient == 0] {
        select(is_zero::<F>(a), sum, next)
    } else if comptime![gradient == 1] {
        select(is_zero::<F>(b), sum, next)
    } else {
        next
    }
}

/// An entry of the result, from its sum.
#[cube]
pub(super) fn finished<F: Float>(
    sum: F,
    scale: F,
    c: &[F],
    layout: &Strided,
    item: usize,
    row: usize,
    col: usize,
    #[comptime] adds: bool,
) -> F {
    if adds {
        fma(sum, scale, c[layout.at(layout.batch.offset(item), row, col)])
    } else {
        sum * scale
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn multiply<F: Float>(
    a: &[F],
    of_a: &Operand,
    b: &[F],
    of_b: &Operand,
    c: &[F],
    of_c: &Strided,
    result: &mut [F],
    sizes: &Sizes,
    scale: InputScalar,
    #[comptime] own: usize,
    #[comptime] finishes: bool,
    #[comptime] adds: bool,
    #[comptime] gradient: usize,
    #[define(F)] _float: ElemType,
) {
    let (down, across, unit) =
        ((sizes.rows + own - 1) / own, (sizes.cols + own - 1) / own, unit_number());
    let (slot, top, left) = (unit / across / down, unit / across % down, unit % across);
    let (part, item) = (slot / sizes.count, slot % sizes.count);
    if part >= sizes.parts {
        terminate!();
    }
    let mut sums = Array::<F>::new(comptime![own * own]);
    #[unroll]
    for at in 0..comptime![own * own] {
        sums[at] = F::new(0.0f32);
    }
    let (a_item, b_item) = (of_a.layout.batch.offset(item), of_b.layout.batch.offset(item));
    let (share, more) = (sizes.terms / sizes.parts, sizes.terms % sizes.parts);
    let mut term = part * share + min(part, more);
    let end = term + share + select(part < more, 1usize, 0usize);
    while term < end {
        let (member, from) = (term / sizes.depth, term % sizes.depth);
        let len = min(sizes.depth - from, end - term);
        let (a_start, b_start) =
            (a_item + of_a.members.offset(member), b_item + of_b.members.offset(member));
        for k in from..from + len {
            let mut row = Array::<F>::new(own);
            #[unroll]
            for j in 0..own {
                row[j] = b[of_b.layout.at(b_start, k, min(left + j * across, sizes.cols - 1))];
            }
            #[unroll]
            for i in 0..own {
                let entry = a[of_a.layout.at(a_start, min(top + i * down, sizes.rows - 1), k)];
                #[unroll]
                for j in 0..own {
                    sums[i * own + j] = with_term::<F>(entry, row[j], sums[i * own + j], gradient);
                }
            }
        }
        term += len;
    }
    #[unroll]
    for at in 0..comptime![own * own] {
        let (row, col) = (top + at / own * down, left + at % own * across);
        if row < sizes.rows && col < sizes.cols {
            result[(slot * sizes.rows + row) * sizes.cols + col] = if finishes {
                finished::<F>(sums[at], scale.get::<F>(), c, of_c, item, row, col, adds)
            } else {
                sums[at]
            };
        }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn add_parts<F: Float>(
    sums: &[F],
    totals: &mut [F],
    len: usize,
    parts: usize,
    #[define(F)] _float: ElemType,
) {
    let unit = unit_number();
    let first = unit / len * FAN;
    if first < parts {
        let mut sum = F::new(0.0f32);
        for part in first..min(first + FAN, parts) {
            sum += sums[part * len + unit % len];
        }
        totals[unit] = sum;
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn finish<F: Float>(
    c: &[F],
    of_c: &Strided,
    result: &mut [F],
    sizes: &Sizes,
    scale: InputScalar,
    #[comptime] adds: bool,
    #[define(F)] _float: ElemType,
) {
    let entry = unit_number();
    let (line, col) = (entry / sizes.cols, entry % sizes.cols);
    let (item, row) = (line / sizes.rows, line % sizes.rows);
    if item < sizes.count {
        result[entry] =
            finished::<F>(result[entry], scale.get::<F>(), c, of_c, item, row, col, adds);
    }
}
