//! What follows from factors in shared memory: determinants, solves and their gradients.
//!
//! The right sides lie beside the factors, in the order of their rows. Each entry takes its terms as
//! in `substitute.rs`, and so gets the same bits.

use cubecl::prelude::*;

use super::regime::{Plan, Team, Work};
use super::sweeps::{Member, sweep_through};
use super::transfer::entry;
use crate::tile::layout::{Strided, small};
use crate::tile::number::{Specials, Wide, is_finite, is_zero};

/// The layouts of the right sides or the incoming gradient, and of a forward solution.
#[derive(CubeLaunch, CubeType)]
pub(super) struct Given {
    pub b: Strided,
    pub x: Strided,
    pub sides: usize,
    pub specials: Specials,
}

/// Runs the task on the `filled` items from `first` on.
#[cube]
pub(super) fn finish<F: Float, B: Float, X: Float, R: Float, S: Float>(
    tile: &Shared<[F]>,
    records: &Shared<[u32]>,
    b: &[B],
    x: &[X],
    result: &mut [R],
    second: &mut [S],
    given: &Given,
    first: usize,
    filled: usize,
    #[comptime] team: Team,
) {
    let (plan, n) = (comptime![team.plan], comptime![team.rows]);
    let (slot, lane) = (UNIT_POS_X as usize / team.group, UNIT_POS_X as usize % team.group);
    let mut origins = Shared::<[u32]>::new_slice(comptime![team.slots() * team.records()]);
    find_origins(records, &mut origins, slot, lane, team);
    sync_cube();
    let own = Member { slot, lane };
    if comptime![matches!(plan.work, Work::Det | Work::LogDet)] {
        if lane == 0 && slot < filled {
            let product = determinant::<F>(tile, records, &origins, &own, &given.specials, team);
            if comptime![plan.work == Work::LogDet] {
                result[first + slot] = R::cast_from(product.log(&given.specials));
                second[first + slot] = S::cast_from(product.sign(&given.specials));
            } else {
                result[first + slot] = R::cast_from(product.value());
            }
        }
    } else {
        let mut sides = Shared::<[F]>::new_slice(comptime![team.slots() * team.sides_stride()]);
        let mut weights = Shared::<[F]>::new_slice(comptime![team.slots()]);
        let (room, unit) = (comptime![plan.sides], UNIT_POS_X as usize);
        for index in range_stepped(unit, filled * n * room, team.units) {
            let (slot, i, col) = (index / room / n, index / room % n, index % room);
            let row = if plan.transposed { i } else { origin(&origins, slot, i, team) };
            sides[side_entry(slot, i, col, team)] = if comptime![plan.reads_sides()] {
                let start = given.b.batch.offset(first + slot);
                F::cast_from(b[given.b.at(start, row, min(col, given.sides - 1))])
            } else {
                F::cast_from(row == col)
            };
        }
        sync_cube();
        if lane == 0 && slot < filled {
            weights[slot] = weight::<F, B>(tile, &origins, &sides, b, &own, given, first, team);
        }
        #[unroll]
        for at in 0..comptime![plan.sweeps().len()] {
            let sweep = comptime![plan.sweeps()[at]];
            sweep_through::<F>(tile, &origins, &mut sides, &own, given.sides, sweep, team);
        }
        sync_cube();
        for index in range_stepped(unit, filled * n * room, team.units) {
            let (slot, i, col) = (index / room / n, index / room % n, index % room);
            let row = if plan.transposed { origin(&origins, slot, i, team) } else { i };
            if col < given.sides {
                let value = weighed::<F>(sides[side_entry(slot, i, col, team)], weights[slot]);
                result[((first + slot) * n + row) * given.sides + col] = R::cast_from(value);
            }
        }
        if comptime![plan.work == Work::BothGradients] {
            for index in range_stepped(unit, filled * n * n, team.units) {
                let (slot, i, j) = (index / n / n, index / n % n, index % n);
                // `-h xᵀ`, or its transpose if the forward solve was transposed.
                let (of_h, of_x) = (select(plan.transposed, i, j), select(plan.transposed, j, i));
                let (start, mut sum) = (given.x.batch.offset(first + slot), F::new(0.0f32));
                for col in 0..given.sides {
                    let h = sides[side_entry(slot, of_h, col, team)];
                    sum = fma(-h, F::cast_from(x[given.x.at(start, of_x, col)]), sum);
                }
                let row = if plan.transposed { origin(&origins, slot, i, team) } else { i };
                let value =
                    select(is_stored(i, j, plan), weighed::<F>(sum, weights[slot]), F::new(0.0f32));
                second[((first + slot) * n + row) * n + j] = S::cast_from(value);
            }
        }
    }
}

/// Where an entry of a slot's right sides lies.
#[cube]
pub(super) fn side_entry(slot: usize, row: usize, col: usize, #[comptime] team: Team) -> usize {
    small(slot * comptime![team.sides_stride()] + row * comptime![team.plan.sides | 1] + col)
}

/// The row of the matrix that a row of its factors came from.
#[cube]
pub(super) fn origin(
    origins: &Shared<[u32]>,
    slot: usize,
    row: usize,
    #[comptime] team: Team,
) -> usize {
    origins[small(slot * comptime![team.records()]) + row] as usize
}

#[cube]
fn find_origins(
    records: &Shared<[u32]>,
    origins: &mut Shared<[u32]>,
    slot: usize,
    lane: usize,
    #[comptime] team: Team,
) {
    let (own, n) = (slot * comptime![team.records()], comptime![team.rows]);
    for row in range_stepped(lane, n, team.group) {
        let mut from = row as u32;
        if comptime![team.is_unsorted()] {
            from = records[own + row] & comptime![team.origin()];
        } else if comptime![team.plan.triangle.is_none()] {
            for step in 0..n {
                let k = (n - 1 - step) as u32;
                let pivot = records[own + k as usize] >> comptime![team.origin_bits()];
                from = select(from == k, pivot, select(from == pivot, k, from));
            }
        }
        origins[own + row] = from;
    }
}

#[cube]
fn is_stored(row: usize, col: usize, #[comptime] plan: Plan) -> bool {
    let holds = comptime![
        [(0, 1), (0, 0), (1, 0)].map(|(i, j)| plan.triangle.is_none_or(|own| own.holds(i, j)))
    ];
    (row < col && comptime![holds[0]])
        || (row == col && comptime![holds[1]])
        || (row > col && comptime![holds[2]])
}

/// Zero gives zero, even beside NaN.
#[cube]
fn weighed<F: Float>(value: F, weight: F) -> F {
    select(is_zero::<F>(weight), F::new(0.0f32), value * weight)
}

/// What an item's results are multiplied by: NaN if it has failed, unless its gradient is all zero.
#[cube]
fn weight<F: Float, B: Float>(
    tile: &Shared<[F]>,
    origins: &Shared<[u32]>,
    sides: &Shared<[F]>,
    b: &[B],
    own: &Member,
    given: &Given,
    first: usize,
    #[comptime] team: Team,
) -> F {
    let (plan, mut weight) = (comptime![team.plan], F::new(1.0f32));
    if comptime![plan.work == Work::LogDetGradient] {
        weight = F::cast_from(b[given.b.batch.offset(first + own.slot)]);
    }
    let mut is_silent = is_zero::<F>(weight);
    if comptime![matches!(plan.work, Work::SidesGradient | Work::BothGradients)] {
        is_silent = true;
        for at in 0..comptime![team.rows * plan.sides] {
            let entry = sides[side_entry(own.slot, at / plan.sides, at % plan.sides, team)];
            is_silent = select(is_zero::<F>(entry), is_silent, false);
        }
    }
    if comptime![!plan.triangle.is_some_and(|own| own.is_unit())] {
        for k in 0..team.rows {
            let pivot = tile[entry(own.slot, own.row(origins, k, team), k, team)];
            let is_regular = select(is_zero::<F>(pivot), false, is_finite::<F>(pivot));
            weight = select(is_regular, weight, F::cast_from(given.specials.nan));
        }
    }
    select(is_silent, F::new(0.0f32), weight)
}

#[cube]
fn determinant<F: Float>(
    tile: &Shared<[F]>,
    records: &Shared<[u32]>,
    origins: &Shared<[u32]>,
    own: &Member,
    specials: &Specials,
    #[comptime] team: Team,
) -> Wide<F> {
    let mut product = Wide::<F>::of(F::new(1.0f32));
    let mut is_singular = false;
    for k in 0..team.rows {
        let pivot = tile[entry(own.slot, own.row(origins, k, team), k, team)];
        let from =
            records[own.slot * comptime![team.records()] + k] >> comptime![team.origin_bits()];
        is_singular = select(is_zero::<F>(pivot), true, is_singular);
        product.take(pivot, from as usize != k);
    }
    product.settle(is_singular, comptime![team.plan.breakdown], specials);
    product
}
