//! The kernels that go along the diagonal. A team of units owns a matrix, or one of its sides, and shares
//! out the rows or the columns of each step. A team past the end meets every barrier, with empty windows.

use cubecl::prelude::*;

use super::layout::{Band, Note, Sides};
use crate::tile::layout::unit_number;
use crate::tile::number::{Specials, Wide, is_finite, is_zero, quotient};

/// The steps of one launch, of which the last has `total`.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Steps {
    from: usize,
    to: usize,
    total: usize,
}

#[cube]
fn sync(#[comptime] team: usize) {
    if comptime![team > 1] {
        sync_storage();
        sync_cube();
    }
}

#[cube]
fn window(band: &Band, k: usize, is_live: bool) -> (usize, usize) {
    let (rows, cols) = band.window(k);
    (select(is_live, rows, 0), select(is_live, cols, 0))
}

/// Each launch leaves the results so far. `exponents` holds those of the pivots' products.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn eliminate<F: Float>(
    store: &mut [F],
    infos: &mut [u32],
    exponents: &mut [i32],
    logs: &mut [F],
    signs: &mut [F],
    band: &Band,
    steps: &Steps,
    specials: &Specials,
    #[comptime] team: usize,
    #[comptime] wants_logs: bool,
    #[define(F)] _float: ElemType,
) {
    let (is_live, lane) = (unit_number() / team < band.count, unit_number() % team);
    let (item, zero, one) =
        (min(unit_number() / team, band.count - 1), F::new(0.0f32), F::new(1.0f32));
    let (leads, poisoned) = (is_live && lane == 0, band.note(item, Note::Poisoned));
    let mut product = Wide::<F>::of(one);
    let mut info = 0u32;
    if steps.from > 0 {
        product.set(&Wide::<F> {
            mantissa: store[band.note(item, Note::Mantissa)],
            exponent: exponents[item],
        });
        info = infos[item];
    } else if leads {
        store[poisoned] = zero;
    }
    for k in steps.from..steps.to {
        let (rows, cols) = window(band, k, is_live);
        let mut best = store[band.at(item, k, k)];
        let mut pivot = 0usize;
        for i in 1..rows {
            let own = store[band.at(item, k + i, k)];
            if own.abs() > best.abs() {
                best = own;
                pivot = i;
            }
        }
        if leads {
            store[band.pivot(item, k)] = F::cast_from(pivot);
            info = select(info == 0 && is_zero::<F>(best), u32::cast_from(k + 1), info);
            if wants_logs {
                let next = product.times(&Wide::<F>::of(select(pivot > 0, -best, best)));
                product.set(&next);
            }
        }
        sync(team);
        for j in range_stepped(k + lane, k + cols, team) {
            let own = store[band.at(item, k + pivot, j)];
            store[band.at(item, k + pivot, j)] = store[band.at(item, k, j)];
            store[band.at(item, k, j)] = own;
            if !is_finite::<F>(own) {
                store[poisoned] = one;
            }
        }
        sync(team);
        for i in range_stepped(k + 1 + lane, k + rows, team) {
            let own = store[band.at(item, i, k)];
            store[band.at(item, i, k)] = quotient::<F>(own, best);
            if !is_finite::<F>(own) {
                store[poisoned] = one;
            }
        }
        sync(team);
        for j in range_stepped(k + 1 + lane, k + cols, team) {
            let above = store[band.at(item, k, j)];
            for i in k + 1..k + rows {
                let at = band.at(item, i, j);
                store[at] = fma(-store[band.at(item, i, k)], above, store[at]);
            }
        }
        sync(team);
    }
    if leads {
        let (is_poisoned, nan) = (store[poisoned] != zero, F::cast_from(specials.nan));
        store[band.note(item, Note::Flawed)] = select(is_poisoned || info > 0, one, zero);
        store[band.note(item, Note::Mantissa)] = product.mantissa;
        exponents[item] = product.exponent;
        infos[item] = info;
        if wants_logs {
            logs[item] = select(is_poisoned, nan, product.log(specials));
            signs[item] = select(is_poisoned, nan, product.sign(specials));
        }
    }
}

/// Repeats the steps on the sides in `x`, and then goes back up. With `quiet`, a side of zeros stays so.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn substitute<F: Float>(
    store: &[F],
    b: &[F],
    given: &Sides,
    x: &mut [F],
    own: &Sides,
    band: &Band,
    sides: usize,
    steps: &Steps,
    specials: &Specials,
    #[comptime] team: usize,
    #[comptime] quiet: bool,
    #[define(F)] _float: ElemType,
) {
    let (is_live, lane) = (unit_number() / team < band.count * sides, unit_number() % team);
    let line = min(unit_number() / team, band.count * sides - 1);
    let (item, n, size, zero) = (line / sides, band.rows(), band.size, F::new(0.0f32));
    let (start, leads) = (own.start(item, line % sides), is_live && lane == 0);
    for k in steps.from..min(steps.to, n) {
        let (rows, _) = window(band, k, is_live);
        let chosen = k + usize::cast_from(store[band.pivot(item, k)]);
        let (first, top) = (x[start + own.down(k, size)], x[start + own.down(chosen, size)]);
        sync(team);
        for i in range_stepped(k + lane, k + rows, team) {
            let at = start + own.down(i, size);
            let entry = fma(-store[band.at(item, i, k)], top, select(i == chosen, first, x[at]));
            x[at] = select(i == k, top, entry);
        }
        sync(team);
    }
    let is_flawed = store[band.note(item, Note::Flawed)] != zero;
    let mut is_silent = false;
    if quiet {
        is_silent = is_flawed;
        let mut i = 0usize;
        while is_silent && i < n {
            is_silent = is_zero::<F>(b[given.start(item, line % sides) + given.down(i, size)]);
            i += 1;
        }
    }
    for step in max(steps.from, n)..steps.to {
        let k = steps.total - 1 - step;
        let solved = quotient::<F>(x[start + own.down(k, size)], store[band.at(item, k, k)]);
        sync(team);
        if leads {
            let verdict = select(is_silent, zero, F::cast_from(specials.nan));
            x[start + own.down(k, size)] = select(is_flawed, verdict, solved);
        }
        let top = (max(k / size, band.lower + band.upper) - band.lower - band.upper) * size;
        for i in range_stepped(top + lane, select(is_live, k, 0), team) {
            let at = start + own.down(i, size);
            x[at] = fma(-store[band.at(item, i, k)], solved, x[at]);
        }
        sync(team);
    }
}

/// Turns the factors into the gradient of the logarithm.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn differentiate<F: Float>(
    store: &mut [F],
    band: &Band,
    steps: &Steps,
    #[comptime] team: usize,
    #[define(F)] _float: ElemType,
) {
    let (is_live, lane) = (unit_number() / team < band.count, unit_number() % team);
    let (item, n) = (min(unit_number() / team, band.count - 1), band.rows());
    for step in steps.from..steps.to {
        let k = n - 1 - step;
        let (rows, cols) = window(band, k, is_live);
        let (corner, chosen) =
            (store[band.at(item, k, k)], k + usize::cast_from(store[band.pivot(item, k)]));
        for i in range_stepped(1 + lane, rows, team) {
            let mut sum = F::new(0.0f32);
            for j in k + 1..k + cols {
                sum = fma(-store[band.at(item, k + i, j)], store[band.at(item, k, j)], sum);
            }
            store[band.pivot(item, n + i)] = store[band.at(item, k + i, k)];
            store[band.at(item, k + i, k)] = quotient::<F>(sum, corner);
        }
        sync(team);
        for j in range_stepped(k + lane, k + cols, team) {
            let mut sum = select(j == k, quotient::<F>(F::new(1.0f32), corner), F::new(0.0f32));
            for i in 1..rows {
                sum = fma(-store[band.pivot(item, n + i)], store[band.at(item, k + i, j)], sum);
            }
            store[band.at(item, k, j)] = store[band.at(item, chosen, j)];
            store[band.at(item, chosen, j)] = sum;
        }
        sync(team);
    }
}
