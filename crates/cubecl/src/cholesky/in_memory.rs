//! Factors of any size, in global memory, a panel of columns at a time.
//!
//! In one launch a cube owns a matrix, and factors the panel. In the next a unit owns an entry of what
//! remains, and updates it. So no launch runs for long.

use batchlin_core::ops::cholesky::{Problem, Task};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::pivot::{judged, mean};
use crate::launch::{Launcher, UNITS};
use crate::tile::layout::{Strided, strided, unit_number};
use crate::tile::number::{Divisor, Specials, Wide, is_finite, is_zero, specials};

const PANEL: usize = 16;

/// Factors, adopts or takes a log determinant. That of no rows is also the Gaussian's.
pub(super) fn run(
    launcher: &Launcher,
    problem: &Problem,
    a: &Handle,
    [result, _, info]: &[Handle; 3],
) {
    let Launcher { client, address, .. } = *launcher;
    let (count, n, float) = (problem.count(), problem.size(), launcher.float());
    let (a, layout) = (|| launcher.of_floats(a), || strided(&problem.a.layout));
    let (l, infos) = (|| launcher.of_floats(result), || launcher.of_ints(info));
    let (has_info, factors) =
        (matches!(problem.task, Task::Factor | Task::Adopt), problem.task == Task::Factor && n > 0);
    let len = count * n * n;
    // SAFETY: the input's span was checked, and the outputs were allocated for these sizes.
    unsafe {
        if !factors {
            let (cubes, units) = launcher.spread(count);
            diagonal::launch_unchecked(
                client,
                cubes,
                units,
                address,
                a(),
                layout(),
                l(),
                infos(),
                count,
                n,
                specials(),
                has_info,
                float,
            );
        }
        if !has_info || n == 0 {
            return;
        }
        let (cubes, units) = launcher.spread(len);
        copy::launch_unchecked(
            client,
            cubes,
            units,
            address,
            a(),
            layout(),
            l(),
            len,
            n,
            factors,
            float,
        );
        for start in (0..if factors { n } else { 0 }).step_by(PANEL) {
            let (end, cubes) = (n.min(start + PANEL), launcher.cubes(count));
            factor_panel::launch_unchecked(
                client,
                cubes,
                units,
                address,
                l(),
                infos(),
                count,
                n,
                start,
                end,
                float,
            );
            if end < n {
                let (cubes, units) = launcher.spread(count * (n - end) * (n - end));
                update::launch_unchecked(client, cubes, units, address, l(), count, n, end, float);
            }
        }
        spoil::launch_unchecked(
            client,
            launcher.spread(len).0,
            units,
            address,
            l(),
            infos(),
            len,
            n,
            specials(),
            float,
        );
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn diagonal<F: Float>(
    a: &[F],
    layout: &Strided,
    logdets: &mut [F],
    infos: &mut [u32],
    count: usize,
    n: usize,
    specials: &Specials,
    #[comptime] has_info: bool,
    #[define(F)] _float: ElemType,
) {
    let item = unit_number();
    if item >= count {
        terminate!();
    }
    let start = layout.batch.offset(item);
    let mut product = Wide::<F>::of(F::new(1.0f32));
    let mut info = 0u32;
    for k in 0..n {
        let entry = a[layout.at(start, k, k)];
        let (finite, zero) = (is_finite::<F>(entry), is_zero::<F>(entry));
        info = select(info != 0 || (finite && !zero), info, k as u32 + 1);
        product.set(&product.times(&Wide::<F>::of(entry)));
    }
    if has_info {
        infos[item] = info;
    } else {
        logdets[item] = F::new(2.0f32) * product.log(specials);
    }
}

/// The lower triangle of `a`, or of its symmetric part, with zeros above.
#[cube(launch_unchecked, address_type = "dynamic")]
fn copy<F: Float>(
    a: &[F],
    layout: &Strided,
    l: &mut [F],
    len: usize,
    n: usize,
    #[comptime] symmetric: bool,
    #[define(F)] _float: ElemType,
) {
    let index = unit_number();
    if index < len {
        let (start, i, j) = (layout.batch.offset(index / n / n), index / n % n, index % n);
        let mut entry = a[layout.at(start, i, j)];
        if symmetric {
            entry = mean::<F>(entry, a[layout.at(start, j, i)]);
        }
        l[index] = select(j > i, F::new(0.0f32), entry);
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn factor_panel<F: Float>(
    l: &mut [F],
    infos: &mut [u32],
    count: usize,
    n: usize,
    start: usize,
    end: usize,
    #[define(F)] _float: ElemType,
) {
    let (item, unit) = (CUBE_POS, UNIT_POS_X as usize);
    if item >= count {
        terminate!();
    }
    let own = item * n * n;
    let mut info = 0u32;
    for j in start..end {
        for i in range_stepped(j + unit, n, UNITS) {
            let mut sum = l[own + i * n + j];
            for k in start..j {
                sum = fma(-l[own + i * n + k], l[own + j * n + k], sum);
            }
            l[own + i * n + j] = sum;
        }
        sync_storage();
        let pivot = l[own + j * n + j];
        info = judged::<F>(info, pivot, j);
        let root = pivot.sqrt();
        let divisor = Divisor::<F>::new(root);
        sync_storage();
        for i in range_stepped(j + unit, n, UNITS) {
            l[own + i * n + j] = select(i == j, root, divisor.divide(l[own + i * n + j]));
        }
        sync_storage();
    }
    if unit == 0 {
        let earlier = infos[item];
        infos[item] = select(start == 0 || earlier == 0, info, earlier);
    }
}

/// Follows a panel of full width, which ends at `end`.
#[cube(launch_unchecked, address_type = "dynamic")]
fn update<F: Float>(
    l: &mut [F],
    count: usize,
    n: usize,
    end: usize,
    #[define(F)] _float: ElemType,
) {
    let (rest, unit) = (n - end, unit_number());
    let (item, i, j) = (unit / rest / rest, end + unit / rest % rest, end + unit % rest);
    if item < count && j <= i {
        let (mine, theirs) = ((item * n + i) * n, (item * n + j) * n);
        let mut sum = F::new(0.0f32);
        #[unroll]
        for k in 0..PANEL {
            sum = fma(l[mine + end - PANEL + k], l[theirs + end - PANEL + k], sum);
        }
        l[mine + j] -= sum;
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn spoil<F: Float>(
    l: &mut [F],
    infos: &[u32],
    len: usize,
    n: usize,
    specials: &Specials,
    #[define(F)] _float: ElemType,
) {
    let index = unit_number();
    if index >= len {
        terminate!();
    }
    if infos[index / n / n] != 0 {
        l[index] = F::cast_from(specials.nan);
    }
}
