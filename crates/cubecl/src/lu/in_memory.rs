//! LU of matrices of any size, in global memory, a panel of columns at a time.
//!
//! In one launch a cube owns a matrix: it factors the panel and solves for the rows beside it. In
//! the next a unit owns a few entries of what remains, and updates them. So no launch runs for long.

use batchlin_core::Matrices;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::bid::Bid;
use super::regime::board_len;
use crate::launch::{Launcher, UNITS};
use crate::tile::layout::{Strided, strided, unit_number};
use crate::tile::number::Divisor;

const PANEL: usize = 16;
/// The entries of one column that a unit updates, for one read of the panel's rows.
const STRIP: usize = 4;

pub(super) fn run(
    launcher: &Launcher,
    layout: &Matrices,
    a: &Handle,
    pivoting: bool,
    [packed, pivots, _]: &[Handle; 3],
) {
    let (count, rows, cols) = (layout.batch.count(), layout.rows, layout.cols);
    let (steps, len) = (rows.min(cols), count * rows * cols);
    let Launcher { client, address, .. } = *launcher;
    if len == 0 {
        return;
    }
    let (float, factors) = (launcher.float(), || launcher.of_floats(packed));
    // SAFETY: the input's span was checked, and the outputs were allocated for these sizes.
    unsafe {
        let ((cubes, units), a) = (launcher.spread(len), launcher.of_floats(a));
        copy::launch_unchecked(
            client,
            cubes,
            units,
            address,
            a,
            strided(layout),
            factors(),
            len,
            rows,
            cols,
            float,
        );
        for start in (0..steps).step_by(PANEL) {
            let end = steps.min(start + PANEL);
            let panel = || PanelLaunch::new(count, rows, cols, start, end);
            let (cubes, pivots) = (launcher.cubes(count), launcher.of_ints(pivots));
            factor_panel::launch_unchecked(
                client,
                cubes,
                units,
                address,
                factors(),
                pivots,
                panel(),
                pivoting,
                float,
            );
            if end < steps {
                let (cubes, units) =
                    launcher.spread(count * (rows - end).div_ceil(STRIP) * (cols - end));
                update::launch_unchecked(client, cubes, units, address, factors(), panel(), float);
            }
        }
    }
}

/// Columns `start..end` of `count` dense matrices.
#[derive(CubeLaunch, CubeType)]
struct Panel {
    count: usize,
    rows: usize,
    cols: usize,
    start: usize,
    end: usize,
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn copy<F: Float>(
    a: &[F],
    layout: &Strided,
    packed: &mut [F],
    len: usize,
    rows: usize,
    cols: usize,
    #[define(F)] _float: ElemType,
) {
    let index = unit_number();
    if index < len {
        let line = index / cols;
        packed[index] = a[layout.at(layout.batch.offset(line / rows), line % rows, index % cols)];
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn factor_panel<F: Float>(
    a: &mut [F],
    pivots: &mut [u32],
    panel: &Panel,
    #[comptime] pivoting: bool,
    #[define(F)] _float: ElemType,
) {
    let (item, unit) = (CUBE_POS, UNIT_POS_X as usize);
    if item >= panel.count {
        terminate!();
    }
    let (m, n) = (panel.rows, panel.cols);
    let own = item * m * n;
    let mut board = Shared::<[u32]>::new_slice(comptime![board_len(UNITS, UNITS, false)]);
    for k in panel.start..panel.end {
        let mut pivot = k;
        if pivoting {
            let mut bid = Bid::none();
            for i in range_stepped(k + unit, m, UNITS) {
                bid.offer::<F>(a[own + i * n + k], i as u32, true);
            }
            bid.agree::<F>(&mut board, UNITS, UNITS, false);
            pivot = bid.tag as usize;
            for j in range_stepped(unit, n, UNITS) {
                let lower = a[own + pivot * n + j];
                a[own + pivot * n + j] = a[own + k * n + j];
                a[own + k * n + j] = lower;
            }
            sync_storage();
        }
        if unit == 0 {
            pivots[item * min(m, n) + k] = pivot as u32;
        }
        let divisor = Divisor::<F>::new(a[own + k * n + k]);
        for i in range_stepped(k + 1 + unit, m, UNITS) {
            let factor = divisor.divide(a[own + i * n + k]);
            a[own + i * n + k] = factor;
            for j in k + 1..panel.end {
                a[own + i * n + j] = fma(-factor, a[own + k * n + j], a[own + i * n + j]);
            }
        }
        sync_storage();
    }
    for j in range_stepped(panel.end + unit, n, UNITS) {
        for i in panel.start + 1..panel.end {
            let mut sum = a[own + i * n + j];
            for k in panel.start..i {
                sum = fma(-a[own + i * n + k], a[own + k * n + j], sum);
            }
            a[own + i * n + j] = sum;
        }
    }
}

/// Follows a panel of full width.
#[cube(launch_unchecked, address_type = "dynamic")]
fn update<F: Float>(a: &mut [F], panel: &Panel, #[define(F)] _float: ElemType) {
    let (m, n, unit) = (panel.rows, panel.cols, unit_number());
    let (strips, across) = ((m - panel.end + STRIP - 1) / STRIP, n - panel.end);
    let (item, strip, j) =
        (unit / across / strips, unit / across % strips, panel.end + unit % across);
    if item >= panel.count {
        terminate!();
    }
    let own = item * m * n;
    let mut upper = Array::<F>::new(PANEL);
    #[unroll]
    for k in 0..PANEL {
        upper[k] = a[own + (panel.start + k) * n + j];
    }
    let top = panel.end + strip * STRIP;
    for i in top..min(top + STRIP, m) {
        let mut sum = a[own + i * n + j];
        #[unroll]
        for k in 0..PANEL {
            sum = fma(-a[own + i * n + panel.start + k], upper[k], sum);
        }
        a[own + i * n + j] = sum;
    }
}
