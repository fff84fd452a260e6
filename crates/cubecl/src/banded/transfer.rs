//! The kernels in which a unit owns one entry: the ways into the workspace, and to the gradients.

use cubecl::prelude::*;

use super::layout::{Band, Note, Part, Sides};
use crate::tile::layout::unit_number;
use crate::tile::number::{Specials, is_zero};

/// Fills every place that a window ever holds.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn load<F: Float>(
    first: &[F],
    second: &[F],
    third: &[F],
    parts: &Sequence<Part>,
    store: &mut [F],
    band: &Band,
    cols: usize,
    left: usize,
    #[comptime] transposed: bool,
    #[define(F)] _float: ElemType,
) {
    let (unit, n, size) = (unit_number(), band.rows(), band.size);
    let span = (2 * band.lower + band.upper + 1) * size;
    let (item, i) = (unit / span / n, unit / span % n);
    let shifted = i - i % size + unit % span;
    if item >= band.count || shifted < band.lower * size || shifted >= n + band.lower * size {
        terminate!();
    }
    let j = shifted - band.lower * size;
    let (row, col) = (select(transposed, j, i), select(transposed, i, j));
    let mut entry = F::new(0.0f32);
    if col + left >= row - row % size {
        let c = col + left - (row - row % size);
        if c < cols {
            entry = first[parts[0].at(item, row, c, size)];
        } else if comptime![parts.len() == 3] {
            if c < 2 * cols {
                entry = second[parts[1].at(item, row, c - cols, size)];
            } else if c < 3 * cols {
                entry = third[parts[2].at(item, row, c - 2 * cols, size)];
            }
        }
    }
    store[band.at(item, i, j)] = entry;
}

/// Copies the sides to where their solutions go.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn copy<F: Float>(
    from: &[F],
    given: &Sides,
    to: &mut [F],
    own: &Sides,
    band: &Band,
    sides: usize,
    #[define(F)] _float: ElemType,
) {
    let (line, i) = (unit_number() / band.rows(), unit_number() % band.rows());
    let (item, side) = (line / sides, line % sides);
    if item < band.count {
        to[own.start(item, side) + own.down(i, band.size)] =
            from[given.start(item, side) + given.down(i, band.size)];
    }
}

/// One part's gradient, with `len` entries.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Extent {
    len: usize,
    /// The part's first row, its rows and its columns.
    top: usize,
    rows: usize,
    cols: usize,
    /// The columns in the parts before it, and core's `left`.
    before: usize,
    left: usize,
    sides: usize,
    run: usize,
}

/// The stored entries of `-h xᵀ`; or with `inverse` those of the workspace `h`, times a number of `x`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn gradient<F: Float>(
    h: &[F],
    of_h: &Sides,
    x: &[F],
    of_x: &Sides,
    result: &mut [F],
    band: &Band,
    part: &Extent,
    specials: &Specials,
    #[comptime] inverse: bool,
    #[define(F)] _float: ElemType,
) {
    let unit = unit_number();
    if unit >= part.len {
        terminate!();
    }
    let (line, zero) = (unit / part.cols, F::new(0.0f32));
    let (i, sum) = (part.top + line % part.rows, line / part.rows);
    let (item, first) = (sum % band.count, sum / band.count * part.run);
    let shifted = i - i % band.size + part.before + unit % part.cols;
    let mut entry = zero;
    if shifted >= part.left && shifted < band.rows() + part.left {
        let j = shifted - part.left;
        if inverse {
            let (weight, is_flawed) =
                (x[of_x.start(item, 0)], h[band.note(item, Note::Flawed)] != zero);
            let own =
                select(is_flawed, F::cast_from(specials.nan), weight * h[band.at(item, i, j)]);
            entry = select(is_zero::<F>(weight), zero, own);
        } else {
            let (above, before) = (of_h.down(i, band.size), of_x.down(j, band.size));
            for side in first..min(part.sides, first + part.run) {
                let own = h[of_h.start(item, side) + above];
                if !is_zero::<F>(own) {
                    entry = fma(-own, x[of_x.start(item, side) + before], entry);
                }
            }
        }
    }
    result[unit] = entry;
}
