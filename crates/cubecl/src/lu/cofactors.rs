//! The cofactor matrix, which is in range even where the determinant or the inverse is not.
//!
//! A unit owns a column, `P L⁻ᵀ adj(U)ᵀ e`, which lies in the result throughout. `adj(U)` is `det U`
//! times the inverse. As a pivot goes to zero, only the terms that substitution divides by it survive.
//! So a zero pivot divides by one, drops the earlier entries, and ends the right side.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::diagonal::{health, nonzero_determinant};
use super::factors::Factors;
use super::substitute::orders;
use crate::launch::Launcher;
use crate::tile::layout::{Strided, Walk, strided, unit_number, walk};
use crate::tile::number::{Specials, Wide, is_finite, is_zero, specials};

/// A column is scaled down whenever an entry would pass this power of two.
const TOP: i32 = 40;

pub(super) fn run(launcher: &Launcher, factors: &Factors) -> Handle {
    let (count, n) = (factors.count(), factors.layout.rows);
    let x = launcher.floats(count * n * n);
    if count * n == 0 {
        return x;
    }
    let ((order, order_batch), (cubes, units)) =
        (orders(launcher, factors), launcher.spread(count * n));
    // SAFETY: the operands' spans were checked, the orders hold row numbers, and `x` has its size.
    unsafe {
        cofactors::launch_unchecked(
            launcher.client,
            cubes,
            units,
            launcher.address,
            launcher.of_floats(factors.a),
            strided(&factors.layout),
            launcher.of_ints(factors.pivots),
            strided(&factors.pivot_layout),
            launcher.of_ints(&order),
            walk(&order_batch),
            launcher.of_floats(&x),
            specials(),
            count,
            n,
            factors.breakdown,
            launcher.float(),
        );
    }
    x
}

/// Where a column's entries lie: each in the row that the permutation takes it to.
#[derive(CubeType)]
struct Column {
    order: usize,
    first: usize,
    n: usize,
}

#[cube]
impl Column {
    fn at(&self, order: &[u32], i: usize) -> usize {
        self.first + order[self.order + i] as usize * self.n
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn cofactors<F: Float>(
    a: &[F],
    layout: &Strided,
    pivots: &[u32],
    pivot_layout: &Strided,
    order: &[u32],
    order_batch: &Walk,
    x: &mut [F],
    specials: &Specials,
    count: usize,
    n: usize,
    #[comptime] breakdown: bool,
    #[define(F)] _float: ElemType,
) {
    let (item, j, zero) = (unit_number() / n, unit_number() % n, F::new(0.0f32));
    if item >= count {
        terminate!();
    }
    let column = Column { order: order_batch.offset(item), first: item * n * n + j, n };
    let matrix = layout.batch.offset(item);
    let (first_zero, broken) = health::<F>(a, layout, matrix, n);
    let mut scale = nonzero_determinant::<F>(a, layout, pivots, pivot_layout, item, n);

    let mut begin = j;
    for i in j..n {
        // The second sum is 2^64 times smaller, in case the first overflows.
        let (mut sum, mut small) = (F::cast_from(i == j && j <= first_zero), zero);
        for k in begin..i {
            let (entry, known) = (a[layout.at(matrix, k, i)], x[column.at(order, k)]);
            sum = fma(-entry, known, sum);
            small = fma(entry * F::new(comptime![-(2f32.powi(-64))]), known, small);
        }
        let (pivot, fits) = (a[layout.at(matrix, i, i)], is_finite::<F>(sum));
        begin = select(is_zero::<F>(pivot), i, begin);
        let divisor = Wide::<F>::of(select(is_zero::<F>(pivot), F::new(1.0f32), pivot));
        let found =
            Wide::<F>::scaled(select(fits, sum, small), select(fits, 0i32, 64i32)).over(&divisor);
        // The first entry sets the scale.
        let above = select(is_zero::<F>(found.mantissa), 0, found.exponent - TOP);
        let excess = select(i == begin, above, max(above, 0));
        for k in begin..select(excess == 0, begin, i) {
            x[column.at(order, k)] = Wide::<F>::scaled(x[column.at(order, k)], -excess).value();
        }
        scale.exponent += excess;
        x[column.at(order, i)] = Wide::<F>::scaled(found.mantissa, found.exponent - excess).value();
    }
    for done in 0..n {
        let i = n - 1 - done;
        let mut sum = select(i < begin, zero, x[column.at(order, i)]);
        for k in i + 1..n {
            sum = fma(-a[layout.at(matrix, k, i)], x[column.at(order, k)], sum);
        }
        x[column.at(order, i)] = sum;
    }
    let unknown = broken || (breakdown && first_zero < n);
    for i in 0..n {
        let value = scale.times(&Wide::<F>::of(x[column.at(order, i)])).value();
        x[column.at(order, i)] = select(unknown, F::cast_from(specials.nan), value);
    }
}
