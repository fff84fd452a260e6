//! The reciprocal condition number in the 1-norm, `1 / (|L U| |A⁻¹|)`.
//!
//! A unit owns a column while magnitudes are summed, and then an item. Both matrices are scaled,
//! so that they stay in range for a huge matrix and for a tiny one.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::diagonal::health;
use super::factors::Factors;
use super::substitute::{self, Sides};
use crate::launch::Launcher;
use crate::tile::layout::{Strided, strided, unit_number};
use crate::tile::number::{Specials, is_finite, specials};

/// How far a large matrix is scaled down, and at most its inverse up: 2^24.
const HEADROOM: f32 = 16_777_216.0;

pub(super) fn run(launcher: &Launcher, factors: &Factors) -> Handle {
    let (count, n) = (factors.count(), factors.layout.rows);
    let Launcher { client, address, .. } = *launcher;
    let (sums, norms, result) =
        (launcher.floats(count * n), launcher.floats(count), launcher.floats(count));
    let stage = |matrices: &Handle, layout, last: bool| {
        let (floats, float) = (|handle| launcher.of_floats(handle), launcher.float());
        // SAFETY: the span of the factors was checked, and the rest was allocated for these sizes.
        unsafe {
            if n > 0 {
                let ((cubes, units), matrices) =
                    (launcher.spread(count * n), launcher.of_floats(matrices));
                column_sums::launch_unchecked(
                    client,
                    cubes,
                    units,
                    address,
                    matrices,
                    strided(layout),
                    floats(&sums),
                    count,
                    n,
                    !last,
                    float,
                );
            }
            let (cubes, units) = launcher.spread(count);
            conclude::launch_unchecked(
                client,
                cubes,
                units,
                address,
                floats(factors.a),
                strided(&factors.layout),
                floats(&sums),
                floats(&norms),
                floats(&result),
                specials(),
                count,
                n,
                factors.breakdown,
                last,
                float,
            );
        }
    };
    if count > 0 {
        let dense = batchlin_core::Matrices::dense(count, n, n);
        stage(factors.a, &factors.layout, false);
        stage(&substitute::run(launcher, factors, Sides::Scaled(&result), false), &dense, true);
    }
    result
}

/// What a matrix is multiplied by before its norm is taken.
#[cube]
fn shrinkage<F: Float>(a: &[F], layout: &Strided, start: usize, n: usize) -> F {
    let mut shrink = F::new(1.0f32);
    for k in 0..n {
        let large = a[layout.at(start, k, k)].abs() > F::new(1.0f32);
        shrink = select(large, F::new(comptime![1.0 / HEADROOM]), shrink);
    }
    shrink
}

/// The sums of magnitudes in each column of the matrices, or of their factors' shrunk product.
#[cube(launch_unchecked, address_type = "dynamic")]
fn column_sums<F: Float>(
    a: &[F],
    layout: &Strided,
    sums: &mut [F],
    count: usize,
    n: usize,
    #[comptime] of_product: bool,
    #[define(F)] _float: ElemType,
) {
    let unit = unit_number();
    if unit < count * n {
        let (start, j) = (layout.batch.offset(unit / n), unit % n);
        let shrink = if of_product { shrinkage::<F>(a, layout, start, n) } else { F::new(1.0f32) };
        let mut sum = F::new(0.0f32);
        for i in 0..n {
            let mut entry = a[layout.at(start, i, j)];
            if of_product {
                entry = select(i <= j, entry, F::new(0.0f32));
                for k in 0..min(i, j + 1) {
                    entry = fma(a[layout.at(start, i, k)], a[layout.at(start, k, j)], entry);
                }
            }
            sum = fma(entry.abs(), shrink, sum);
        }
        sums[unit] = sum;
    }
}

/// Leaves the matrix's norm in `norms` and the inverse's scale in `result`; or at `last`, from the
/// sums of the scaled inverse, the condition.
#[cube(launch_unchecked, address_type = "dynamic")]
fn conclude<F: Float>(
    a: &[F],
    layout: &Strided,
    sums: &[F],
    norms: &mut [F],
    result: &mut [F],
    specials: &Specials,
    count: usize,
    n: usize,
    #[comptime] breakdown: bool,
    #[comptime] last: bool,
    #[define(F)] _float: ElemType,
) {
    let item = unit_number();
    if item < count {
        let (zero, nan) = (F::new(0.0f32), F::cast_from(specials.nan));
        let mut norm = F::cast_from(n == 0);
        let mut finite = true;
        for j in 0..n {
            norm = max(norm, sums[item * n + j]);
            finite = select(is_finite::<F>(sums[item * n + j]), finite, false);
        }
        let shrink = shrinkage::<F>(a, layout, layout.batch.offset(item), n);
        if last {
            let (first_zero, broken) = health::<F>(a, layout, layout.batch.offset(item), n);
            let regular = select(finite, result[item] * shrink / norms[item] / norm, zero);
            let singular = if breakdown { nan } else { zero };
            result[item] = select(broken, nan, select(first_zero < n, singular, regular));
        } else {
            norms[item] = norm;
            result[item] = min(norm, F::new(HEADROOM) * shrink) / shrink;
        }
    }
}
