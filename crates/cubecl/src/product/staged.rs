//! Products whose factors fit in shared memory. A cube stages those of a few items, reading them in
//! the order in which they lie, and a unit owns a few entries. It adds their terms in the order of
//! `kernels.rs`, to the same bits.

use batchlin_core::ops::product::{Factor, Problem};
use cubecl::prelude::*;

use super::kernels::{finished, with_term};
use crate::launch::{Launcher, UNITS};
use crate::tile::layout::Strided;
use crate::tile::staged::{Slots, load};

/// The longest side that gets a kernel of its own.
const LONGEST: usize = 64;
/// The entries that a cube should stage, so that several are resident and enough reads in flight.
const STAGED: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    a: Slots,
    b: Slots,
    /// The rows and the columns that a unit owns.
    own: [usize; 2],
    adds: bool,
    gradient: usize,
}

impl Shape {
    pub fn choose(launcher: &Launcher, problem: &Problem) -> Option<Self> {
        let dims @ [rows, depth, cols] = problem.dims();
        if problem.members() != 1 || !dims.iter().all(|len| (1..=LONGEST).contains(len)) {
            return None;
        }
        let count = (STAGED / (depth * (rows + cols)).max(rows * cols)).max(1);
        let [a, b] = [&problem.a, &problem.b].map(|own: &Factor| Slots::new(&own.layout, count));
        let own = [if rows >= 16 && cols >= 8 { 4 } else { 1 }, cols.div_ceil(16)];
        let (adds, gradient) = (problem.addend.is_some(), problem.gradient.unwrap_or(2));
        launcher.has_shared(a.len() + b.len()).then_some(Self { a, b, own, adds, gradient })
    }

    pub fn cubes(&self, problem: &Problem) -> usize {
        problem.count().div_ceil(self.a.count)
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
pub(super) fn multiply_staged<F: Float>(
    a: &[F],
    of_a: &Strided,
    b: &[F],
    of_b: &Strided,
    c: &[F],
    of_c: &Strided,
    result: &mut [F],
    count: usize,
    scale: InputScalar,
    #[comptime] shape: Shape,
    #[define(F)] _float: ElemType,
) {
    let (rows, cols, slots) =
        (comptime![shape.a.rows], comptime![shape.b.cols], comptime![shape.a.count]);
    let (height, width) = (comptime![shape.own[0]], comptime![shape.own[1]]);
    let (down, across) = (comptime![rows.div_ceil(height)], comptime![cols.div_ceil(width)]);
    let first = CUBE_POS * slots;
    let mut left = Shared::<[F]>::new_slice(comptime![shape.a.len()]);
    let mut right = Shared::<[F]>::new_slice(comptime![shape.b.len()]);
    load::<F>(a, of_a, &mut left, first, count, comptime![shape.a]);
    load::<F>(b, of_b, &mut right, first, count, comptime![shape.b]);
    sync_cube();

    for owner in range_stepped(UNIT_POS_X as usize, comptime![slots * down * across], UNITS) {
        let (slot, top, start) = (owner / across / down, owner / across % down, owner % across);
        let mut sums = Array::<F>::new(comptime![height * width]);
        #[unroll]
        for at in 0..comptime![height * width] {
            sums[at] = F::new(0.0f32);
        }
        for k in 0..comptime![shape.a.cols] {
            let mut row = Array::<F>::new(width);
            #[unroll]
            for j in 0..width {
                let col = min(start + j * across, comptime![cols - 1]);
                row[j] =
                    right[(slot * comptime![shape.b.rows] + k) * comptime![shape.b.pitch()] + col];
            }
            #[unroll]
            for i in 0..height {
                let line = slot * rows + min(top + i * down, comptime![rows - 1]);
                let entry = left[line * comptime![shape.a.pitch()] + k];
                #[unroll]
                for j in 0..width {
                    sums[i * width + j] = with_term::<F>(
                        entry,
                        row[j],
                        sums[i * width + j],
                        comptime![shape.gradient],
                    );
                }
            }
        }
        #[unroll]
        for at in 0..comptime![height * width] {
            let (item, row, col) =
                (first + slot, top + at / width * down, start + at % width * across);
            if item < count && row < rows && col < cols {
                result[(item * rows + row) * cols + col] = finished::<F>(
                    sums[at],
                    scale.get::<F>(),
                    c,
                    of_c,
                    item,
                    row,
                    col,
                    comptime![shape.adds],
                );
            }
        }
    }
}
