//! The weighings. The formulas are derived in core's `middle.rs`.

use cubecl::prelude::*;

use super::function::{Curve, Power};
use crate::launch::UNITS;
use crate::tile::layout::{Strided, unit_number};
use crate::tile::number::{is_finite, is_zero, quotient, sign};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Times,
    Over,
    Apply,
    Signs,
    Qr,
    Eigh,
    Svd,
    Polar,
    Function,
}

/// What a kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub kind: Kind,
    pub curve: Curve,
    /// The values' columns.
    pub width: usize,
    /// Which operands there are.
    pub has: [bool; 5],
}

#[derive(CubeLaunch, CubeType)]
pub(super) struct Operands {
    left: Strided,
    values: Strided,
    right: Strided,
    first: Strided,
    second: Strided,
}

#[derive(CubeLaunch, CubeType)]
pub(super) struct Sizes {
    count: usize,
    rows: usize,
    cols: usize,
    /// Of a row of the first operand.
    length: usize,
}

/// One matrix in a buffer, or zeros if it does not exist.
#[derive(CubeType)]
struct Place {
    start: usize,
    down: usize,
    across: usize,
    #[cube(comptime)]
    exists: bool,
}

#[cube]
impl Place {
    fn of(layout: &Strided, item: usize, #[comptime] exists: bool) -> Self {
        Place {
            start: layout.batch.offset(item),
            down: layout.row_stride,
            across: layout.col_stride,
            exists,
        }
    }

    fn get<F: Float>(&self, all: &[F], i: usize, j: usize) -> F {
        if self.exists { all[self.start + i * self.down + j * self.across] } else { F::new(0.0f32) }
    }

    /// Eigenvalue `i` of `n`, as it counts.
    fn admitted<F: Float>(
        &self,
        all: &[F],
        i: usize,
        n: usize,
        power: &Power,
        #[comptime] curve: Curve,
    ) -> F {
        power.admitted::<F>(
            self.get::<F>(all, i, 0),
            n,
            self.get::<F>(all, 0, 0),
            self.get::<F>(all, n - 1, 0),
            curve,
        )
    }
}

/// Entry (i, j) of `K`.
#[cube]
fn middle<F: Float>(
    ps: &[F],
    p: &Place,
    qs: &[F],
    q: &Place,
    all: &[F],
    values: &Place,
    i: usize,
    j: usize,
    n: usize,
    power: &Power,
    #[comptime] form: Form,
) -> F {
    let (zero, half) = (F::new(0.0f32), F::new(0.5f32));
    let (a, b) =
        (p.get::<F>(ps, i, j) - p.get::<F>(ps, j, i), q.get::<F>(qs, i, j) - q.get::<F>(qs, j, i));
    let (si, sj) = (values.get::<F>(all, i, 0), values.get::<F>(all, j, 0));
    let own = if comptime![form.width == 2] {
        select(i == j, values.get::<F>(all, i, 1), zero)
    } else {
        zero
    };
    let mut result = own;
    let mut is_regular = is_finite::<F>(si) && !is_zero::<F>(sj - si);
    if comptime![form.kind == Kind::Qr] {
        result = select(i > j, a + q.get::<F>(qs, i, j), q.get::<F>(qs, j, i));
        is_regular = true;
    } else if comptime![form.kind == Kind::Function] {
        let (x, y) = (
            values.admitted::<F>(all, i, n, power, form.curve),
            values.admitted::<F>(all, j, n, power, form.curve),
        );
        let weight = power.divided::<F>(x, y, form.curve);
        result = (p.get::<F>(ps, i, j) + p.get::<F>(ps, j, i)) * half * weight;
        is_regular = is_finite::<F>(weight);
    } else if i == j {
        is_regular =
            if comptime![form.kind == Kind::Svd] { !is_zero::<F>(si) } else { true.runtime() };
    } else if comptime![form.kind == Kind::Polar] {
        result = quotient::<F>(a, si + sj);
        is_regular = is_finite::<F>(si)
            && values.get::<F>(all, n - 1, 0) + values.get::<F>(all, n - 2, 0) > zero;
    } else {
        result = quotient::<F>((a + b) * half, sj - si);
        if comptime![form.kind == Kind::Svd] {
            result += quotient::<F>((a - b) * half, sj + si);
        }
    }
    if !is_regular {
        result = own;
        for k in 0..n {
            let left = is_zero::<F>(p.get::<F>(ps, k, i)) && is_zero::<F>(p.get::<F>(ps, k, j));
            let right = is_zero::<F>(q.get::<F>(qs, k, i)) && is_zero::<F>(q.get::<F>(qs, k, j));
            result = select(left && (right || i == j), result, F::cast_from(power.specials.nan));
        }
    }
    result
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn entries<F: Float>(
    all: &[F],
    first: &[F],
    second: &[F],
    operands: &Operands,
    result: &mut [F],
    sizes: &Sizes,
    power: &Power,
    #[comptime] form: Form,
    #[define(F)] _float: ElemType,
) {
    let (at, rows, zero) = (unit_number(), sizes.rows, F::new(0.0f32));
    let (item, i, j) = (at / sizes.cols / rows, at / sizes.cols % rows, at % sizes.cols);
    if item >= sizes.count {
        terminate!();
    }
    let values = Place::of(&operands.values, item, comptime![form.has[1]]);
    let p = Place::of(&operands.first, item, comptime![form.has[3]]);
    let (x, s) = (p.get::<F>(first, i, j), values.get::<F>(all, i, 0));
    result[at] = if comptime![form.kind == Kind::Times] {
        select(is_zero::<F>(s), zero, x * s)
    } else if comptime![form.kind == Kind::Over] {
        let regular =
            select(is_zero::<F>(s), F::cast_from(power.specials.nan), quotient::<F>(x, s));
        select(is_finite::<F>(s), regular, x / s)
    } else if comptime![form.kind == Kind::Apply] {
        x * power.value::<F>(values.admitted::<F>(all, i, rows, power, form.curve), form.curve)
    } else if comptime![form.kind == Kind::Signs] {
        let mut leader = zero;
        for k in 0..sizes.length {
            let entry = p.get::<F>(first, i, k);
            leader = select(entry.abs() > leader.abs(), entry, leader);
        }
        sign::<F>(leader)
    } else {
        let q = Place::of(&operands.second, item, comptime![form.has[4]]);
        middle::<F>(first, &p, second, &q, all, &values, i, j, rows, power, form)
    };
}

/// Entry (i, j) of the product of two tiles, each of which is transposed if it is `turned`.
#[cube]
fn dot<F: Float>(
    tiles: &[F],
    a: usize,
    b: usize,
    i: usize,
    j: usize,
    #[comptime] turned: (bool, bool),
    #[comptime] n: usize,
) -> F {
    let mut sum = F::new(0.0f32);
    #[unroll]
    for k in 0..n {
        let x = if comptime![turned.0] { tiles[a + k * n + i] } else { tiles[a + i * n + k] };
        let y = if comptime![turned.1] { tiles[b + j * n + k] } else { tiles[b + k * n + j] };
        sum = fma(x, y, sum);
    }
    sum
}

/// Overwrites an entry that other units may still be reading.
#[cube]
fn replace<F: Float>(tiles: &mut [F], at: usize, value: F) {
    sync_cube();
    tiles[at] = value;
    sync_cube();
}

/// A cube holds a few matrices in shared memory.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn gradient<F: Float>(
    left: &[F],
    all: &[F],
    right: &[F],
    first: &[F],
    second: &[F],
    operands: &Operands,
    result: &mut [F],
    count: usize,
    power: &Power,
    #[comptime] n: usize,
    #[comptime] form: Form,
    #[define(F)] _float: ElemType,
) {
    let (len, unit) = (comptime![n * n], UNIT_POS_X as usize);
    let (slots, slot, at, i, j) =
        (comptime![UNITS / len], unit / len, unit % len, unit / n % n, unit % n);
    let (own, has) = (CUBE_POS * slots + slot, comptime![form.has]);
    let item = min(own, count - 1);
    let mut tiles = Shared::<[F]>::new_slice(comptime![4 * slots * len]);
    let mut heard = Shared::<[u32]>::new_slice(slots);
    let (u, vt, p, q) =
        (slot * len, (slots + slot) * len, (2 * slots + slot) * len, (3 * slots + slot) * len);
    let (values, of_u) = (
        Place::of(&operands.values, item, comptime![has[1]]),
        Place::of(&operands.left, item, true),
    );
    let grad = Place::of(&operands.first, item, comptime![has[3]]).get::<F>(first, i, j);
    let other = Place::of(&operands.second, item, comptime![has[4]]).get::<F>(second, i, j);
    tiles[u + at] = of_u.get::<F>(left, i, j);
    tiles[vt + at] = if comptime![has[2]] {
        Place::of(&operands.right, item, true).get::<F>(right, i, j)
    } else {
        of_u.get::<F>(left, j, i)
    };
    tiles[p + at] = grad;
    tiles[q + at] = other;
    if at == 0 {
        heard[slot] = 0;
    }
    sync_cube();
    let of_value =
        if comptime![form.width == 2] { values.get::<F>(all, i, 1) } else { F::new(0.0f32) };
    if !(is_zero::<F>(grad) && is_zero::<F>(other) && is_zero::<F>(of_value)) {
        heard[slot] = 1;
    }
    if comptime![form.kind == Kind::Polar || form.kind == Kind::Function] {
        let half = dot::<F>(&tiles, p, vt, i, j, comptime![(false, true)], n);
        replace::<F>(&mut tiles, p + at, half);
    }
    if comptime![has[3]] {
        let entry = dot::<F>(&tiles, u, p, i, j, comptime![(true, false)], n);
        replace::<F>(&mut tiles, p + at, entry);
    }
    if comptime![has[4]] {
        let entry = dot::<F>(&tiles, vt, q, i, j, comptime![(false, true)], n);
        replace::<F>(&mut tiles, q + at, entry);
    }
    let (size, one) = (n.runtime(), 1usize.runtime());
    let of_p = Place { start: p, down: size, across: one, exists: comptime![has[3]] };
    let of_q = Place { start: q, down: size, across: one, exists: comptime![has[4]] };
    let entry = middle::<F>(&tiles, &of_p, &tiles, &of_q, all, &values, i, j, size, power, form);
    replace::<F>(&mut tiles, p + at, entry);
    let entry = dot::<F>(&tiles, u, p, i, j, comptime![(false, false)], n);
    replace::<F>(&mut tiles, p + at, entry);
    let nan = F::cast_from(power.specials.nan);
    let entry = if comptime![form.kind == Kind::Qr] {
        // Each row is solved by its first unit.
        for step in 0..select(j == 0, size, 0) {
            let c = n - 1 - step;
            let mut rest = tiles[p + i * n + c];
            for k in c + 1..n {
                rest = fma(-tiles[p + i * n + k], tiles[vt + c * n + k], rest);
            }
            let pivot = tiles[vt + c * n + c];
            tiles[p + i * n + c] = select(is_zero::<F>(pivot), nan, quotient::<F>(rest, pivot));
        }
        sync_cube();
        tiles[p + at]
    } else {
        dot::<F>(&tiles, p, vt, i, j, comptime![(false, false)], n)
    };
    if own < count {
        result[own * len + at] = select(heard[slot] == 0, F::new(0.0f32), entry);
    }
}
