//! Forward and back substitution, for solves and inverses.
//!
//! A group of units owns one right side, which lies in the result throughout. It takes as many rows
//! at a time as it has units: each subtracts what is already solved from its row, and then they
//! finish their block together. For small matrices or many right sides, a single unit takes a
//! few rows at a time, of one side or of several.

use batchlin_core::ops::lu::Source;
use batchlin_core::{Matrices, Triangle};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::diagonal::health;
use super::factors::Factors;
use crate::launch::{Launcher, UNITS};
use crate::permutation::{Pivots, permutation};
use crate::tile::layout::{Strided, Walk, strided, unit_number, walk};
use crate::tile::number::{Divisor, Specials, quotient, specials};

/// A single unit takes matrices up to this size.
const ALONE: usize = 16;
/// And up to this size, if there are enough right sides for neighbouring units to share a matrix.
const ALONE_WITH_SIDES: (usize, usize) = (128, 16);
/// And up to this size, if the batch also has so many sides that they fill the device.
const ALONE_IN_CROWDS: (usize, usize) = (512, 1 << 15);

/// The most rows that a single unit takes at a time. They share each solved entry that it reads.
const HEIGHT: usize = 16;
/// The most right sides that it takes in a crowd. They share each entry of the matrix.
const WIDTH: usize = 4;

/// The right sides.
#[derive(Clone, Copy)]
pub(super) enum Sides<'a> {
    Given(&'a Matrices, &'a Handle),
    Identity,
    /// The identity, times one number an item.
    Scaled(&'a Handle),
}

/// One triangle of the matrix, as the kernel reads that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sweep {
    pub lower: bool,
    pub unit: bool,
}

impl Sweep {
    /// Those of a solve with a triangle, or else with factors.
    pub fn all(triangle: Option<Triangle>, transposed: bool) -> Vec<Self> {
        match triangle {
            Some(own) => vec![Self { lower: own.is_lower() != transposed, unit: own.is_unit() }],
            None => [true, false].map(|lower| Self { lower, unit: lower != transposed }).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Plan {
    group: usize,
    /// The rows that a single unit takes at a time, and its right sides, which lie evenly apart.
    height: usize,
    width: usize,
    /// The first triangle. Factors have the other one too.
    sweep: Sweep,
    factors: bool,
    transposed: bool,
    given: bool,
    scaled: bool,
}

/// The dense solutions.
pub(super) fn run(
    launcher: &Launcher,
    factors: &Factors,
    sides: Sides,
    transposed: bool,
) -> Handle {
    let (count, n, mut layout) = (factors.count(), factors.layout.rows, factors.layout.clone());
    let scalars = Matrices::dense(count, 1, 1);
    let (b_layout, b, cols) = match sides {
        Sides::Given(layout, b) => (layout, b, layout.cols),
        Sides::Scaled(scales) => (&scalars, scales, n),
        Sides::Identity => (&scalars, factors.a, n),
    };
    let x = launcher.floats(count * n * cols);
    if count * n * cols == 0 {
        return x;
    }
    if transposed {
        (layout.row_stride, layout.col_stride) = (layout.col_stride, layout.row_stride);
    }
    let triangle = if let Source::Triangle(own) = factors.source { Some(own) } else { None };
    let sweep = Sweep::all(triangle, transposed)[0];
    let crowds = count * cols / ALONE_IN_CROWDS.1;
    let most = if crowds > 0 { ALONE_IN_CROWDS } else { ALONE_WITH_SIDES }.0;
    let alone = n <= ALONE || (n <= most && cols >= ALONE_WITH_SIDES.1);
    let is_wide = alone && crowds >= WIDTH && cols >= WIDTH * ALONE_WITH_SIDES.1;
    let plan = Plan {
        group: if alone { 1 } else { n.next_power_of_two().min(UNITS) },
        height: if alone { n.next_power_of_two().min(HEIGHT) } else { 1 },
        width: if is_wide { 1 << (cols | WIDTH).trailing_zeros() } else { 1 },
        sweep,
        factors: factors.source == Source::Factors,
        transposed,
        given: matches!(sides, Sides::Given(..)),
        scaled: matches!(sides, Sides::Scaled(_)),
    };
    let (order, order_batch) =
        if plan.factors { orders(launcher, factors) } else { (factors.pivots.clone(), Vec::new()) };
    let (cubes, units) = launcher.spread(count * cols / plan.width * plan.group);
    // SAFETY: the operands' spans were checked, the orders hold row numbers, and `x` has its size.
    unsafe {
        substitute::launch_unchecked(
            launcher.client,
            cubes,
            units,
            launcher.address,
            launcher.of_floats(factors.a),
            strided(&layout),
            launcher.of_ints(&order),
            walk(&order_batch),
            launcher.of_floats(b),
            strided(b_layout),
            launcher.of_floats(&x),
            specials(),
            count,
            n,
            cols,
            plan,
            launcher.float(),
        );
    }
    x
}

/// The permutations of the factors, of which a shared one is made once, and the walk through them.
pub(super) fn orders(launcher: &Launcher, factors: &Factors) -> (Handle, Vec<(usize, usize)>) {
    let (all, n) = (factors.pivot_layout.batch.dims(), factors.layout.rows);
    let (mut distinct, mut through, mut len) = (Vec::new(), Vec::new(), n);
    for &(size, stride) in all {
        through.push((size, if stride == 0 { 0 } else { len }));
        if stride != 0 {
            distinct.push((size, stride));
            len *= size;
        }
    }
    let stride = factors.pivot_layout.col_stride;
    let pivots = Pivots { handle: factors.pivots, batch: &distinct, steps: n, stride };
    (permutation(launcher, &pivots, n), through)
}

/// What a unit knows of its right side.
#[derive(CubeType)]
struct Column {
    /// Whether it exists. The units of one that does not only pass the barriers.
    live: bool,
    lane: usize,
    n: usize,
    /// Where the matrix, its permutation and this column of the result begin.
    matrix: usize,
    order: usize,
    result: usize,
    result_stride: usize,
    /// The distance to the unit's next column.
    apart: usize,
}

#[cube]
impl Column {
    /// Where the `i`-th unknown lies. A transposed solve permutes last, and so keeps each in the
    /// place where it belongs in the end.
    fn place(&self, order: &[u32], i: usize, #[comptime] plan: Plan) -> usize {
        let mut row = i;
        if comptime![plan.factors && plan.transposed] {
            row = order[self.order + i] as usize;
        }
        self.result + row * self.result_stride
    }

    /// The row that a sweep takes at `step`.
    fn row(&self, step: usize, #[comptime] sweep: Sweep) -> usize {
        if sweep.lower { step } else { self.n - 1 - step }
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn substitute<F: Float>(
    a: &[F],
    layout: &Strided,
    order: &[u32],
    order_batch: &Walk,
    b: &[F],
    b_layout: &Strided,
    x: &mut [F],
    specials: &Specials,
    count: usize,
    n: usize,
    cols: usize,
    #[comptime] plan: Plan,
    #[define(F)] _float: ElemType,
) {
    let (side, lane) = (unit_number() / plan.group, unit_number() % plan.group);
    let apart = cols / plan.width;
    let (item, col) = (min(side / apart, count - 1), side % apart);
    let matrix = layout.batch.offset(item);
    let judged = if comptime![plan.sweep.unit && !plan.factors] { 0usize.runtime() } else { n };
    let (first_zero, broken) = health::<F>(a, layout, matrix, judged);
    let column = Column {
        live: side < count * apart,
        lane,
        n,
        matrix,
        order: order_batch.offset(item),
        result: item * n * cols + col,
        result_stride: cols,
        apart,
    };

    // NaN in every row of the right side stays NaN in every row of the solution.
    let hopeless = broken || first_zero < judged;
    let own = b_layout.batch.offset(item);
    if column.live {
        for i in range_stepped(lane, n, plan.group) {
            let mut row = i;
            if comptime![plan.factors && !plan.transposed] {
                row = order[column.order + i] as usize;
            }
            #[unroll]
            for j in 0..plan.width {
                let value = if plan.given {
                    b[b_layout.at(own, row, col + j * apart)]
                } else if plan.scaled {
                    select(row == col + j * apart, b[own], F::new(0.0f32))
                } else {
                    F::cast_from(row == col + j * apart)
                };
                x[column.place(order, i, plan) + j * apart] =
                    select(hopeless, F::cast_from(specials.nan), value);
            }
        }
    }
    let mut solved = Shared::<[F]>::new_slice(UNITS);
    #[unroll]
    for at in 0..comptime![1 + usize::from(plan.factors)] {
        let sweep = comptime![[plan.sweep, Sweep { lower: false, unit: !plan.sweep.unit }][at]];
        if comptime![plan.group > 1] {
            together::<F>(a, layout, order, x, &mut solved, &column, sweep, plan);
        } else if column.live {
            alone::<F>(a, layout, order, x, &column, sweep, plan);
        }
    }
}

/// Solves with one triangle, by a single unit.
#[cube]
fn alone<F: Float>(
    a: &[F],
    layout: &Strided,
    order: &[u32],
    x: &mut [F],
    column: &Column,
    #[comptime] sweep: Sweep,
    #[comptime] plan: Plan,
) {
    let height = plan.height;
    let width = plan.width;
    for top in range_stepped(0usize, column.n, height) {
        // Past the end the last row is repeated, and not written.
        let mut rows = Array::<usize>::new(height);
        let mut sums = Array::<F>::new(comptime![height * width]);
        #[unroll]
        for i in 0..height {
            rows[i] = column.row(min(top + i, column.n - 1), sweep);
            #[unroll]
            for j in 0..width {
                sums[i * width + j] = x[column.place(order, rows[i], plan) + j * column.apart];
            }
        }
        for step in 0..top {
            let (k, mut known) = (column.row(step, sweep), Array::<F>::new(width));
            #[unroll]
            for j in 0..width {
                known[j] = x[column.place(order, k, plan) + j * column.apart];
            }
            #[unroll]
            for i in 0..height {
                let entry = a[layout.at(column.matrix, rows[i], k)];
                #[unroll]
                for j in 0..width {
                    sums[i * width + j] = fma(-entry, known[j], sums[i * width + j]);
                }
            }
        }
        #[unroll]
        for i in 0..height {
            if top + i < column.n {
                #[unroll]
                for k in 0..i {
                    let entry = a[layout.at(column.matrix, rows[i], rows[k])];
                    #[unroll]
                    for j in 0..width {
                        sums[i * width + j] = fma(-entry, sums[k * width + j], sums[i * width + j]);
                    }
                }
                #[unroll]
                for j in 0..width {
                    if comptime![!sweep.unit] {
                        let pivot = a[layout.at(column.matrix, rows[i], rows[i])];
                        sums[i * width + j] = quotient::<F>(sums[i * width + j], pivot);
                    }
                    x[column.place(order, rows[i], plan) + j * column.apart] = sums[i * width + j];
                }
            }
        }
    }
}

/// The same by a group.
#[cube]
fn together<F: Float>(
    a: &[F],
    layout: &Strided,
    order: &[u32],
    x: &mut [F],
    solved: &mut Shared<[F]>,
    column: &Column,
    #[comptime] sweep: Sweep,
    #[comptime] plan: Plan,
) {
    let (n, lane) = (column.n, column.lane);
    for block in range_stepped(0usize, n, plan.group) {
        sync_storage();
        let active = column.live && block + lane < n;
        let i = column.row(min(block + lane, n - 1), sweep);
        let mut sum = F::new(0.0f32);
        if active {
            sum = x[column.place(order, i, plan)];
            for step in 0..block {
                let k = column.row(step, sweep);
                sum = fma(-a[layout.at(column.matrix, i, k)], x[column.place(order, k, plan)], sum);
            }
        }
        let pivot = if sweep.unit { F::new(1.0f32) } else { a[layout.at(column.matrix, i, i)] };
        let divisor = Divisor::<F>::new(pivot);
        let first = UNIT_POS_X as usize - lane;
        for step in block..min(block + plan.group, n) - 1 {
            if step == block + lane {
                solved[first + lane] = if sweep.unit { sum } else { divisor.divide(sum) };
            }
            sync_cube();
            if step < block + lane {
                let entry = a[layout.at(column.matrix, i, column.row(step, sweep))];
                sum = fma(-entry, solved[first + step - block], sum);
            }
        }
        if active {
            x[column.place(order, i, plan)] = if sweep.unit { sum } else { divisor.divide(sum) };
        }
    }
}
