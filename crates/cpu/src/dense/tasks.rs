//! Each task on one tile of items. The gradients are derived in batchlin-core's rules.

use std::ops::Range;

use batchlin_core::{Job, Task, Triangle};
use num_traits::{AsPrimitive, Float as _, One};

use super::determinant::cofactor_row;
use super::factors::Factors;
use super::tile::{Regime, Tile};
use super::transfer::{load, store};
use super::worker::Call;
use crate::simd::{Float, Vector};

#[inline(always)]
fn set_identity<E: Vector>(x: &mut Tile<E>, scale: E) {
    x.data.fill(E::zero());
    for k in 0..x.rows {
        x.data[k * x.cols + k] = scale;
    }
}

/// Multiplies each lane by its gain. A gain of zero gives zeros, whatever the lane holds.
#[inline(always)]
fn amplify<E: Vector>(x: &mut [E], gain: E) {
    if E::any(E::not(gain.eq(E::of(1.0)))) {
        let silent = gain.eq(E::zero());
        for x in x {
            *x = E::select(silent, E::zero(), *x * gain);
        }
    }
}

/// `gain`, or zero in the lanes whose incoming gradient is all zero.
#[inline(always)]
fn gradient_gain<E: Vector>(grad: &[E], gain: E) -> E {
    let mut silent = E::zero().eq(E::zero());
    for entry in grad {
        silent = E::and(silent, entry.eq(E::zero()));
        if !E::any(silent) {
            return gain;
        }
    }
    E::select(silent, E::zero(), gain)
}

/// The largest column sum of magnitudes, or NaN if one is.
#[inline(always)]
fn norm<E: Vector>(x: &Tile<E>) -> E {
    let mut norm = E::zero();
    for j in 0..x.cols {
        let mut sum = E::zero();
        for i in 0..x.rows {
            sum = sum + x.data[i * x.cols + j].abs();
        }
        norm = E::select(E::or(sum.gt(norm), E::not(sum.eq(sum))), sum, norm);
    }
    norm
}

/// The factors of some items, and tiles to work in.
pub(super) struct Group<'a, R: Regime> {
    pub call: &'a Call<'a>,
    pub items: Range<usize>,
    pub factors: Factors<'a, R>,
    /// The right sides, which become the result.
    pub x: Tile<'a, R::Entry>,
    /// A second tile of that shape, for the tasks that [need one](needs_second_tile).
    pub y: &'a mut [R::Entry],
}

pub(super) fn needs_second_tile(job: &Job) -> bool {
    job.x.is_some() || matches!(job.task, Task::InverseGrad | Task::FactorGrad)
}

impl<E: Vector, R: Regime<Entry = E>> Group<'_, R> {
    /// Runs the job's task and writes its results.
    ///
    /// # Safety
    /// No other thread accesses these items of the outputs.
    #[inline(always)]
    pub unsafe fn run(mut self) {
        let Call { job, inputs, outputs } = *self.call;
        let Some(result) = outputs.result else { return };
        let items = self.items.clone();
        let write = |output: Option<crate::Output>, scalars: E| {
            if let Some(output) = output {
                // SAFETY: the caller vouches for the items.
                unsafe { store::<R>(&[scalars], output, items.clone()) };
            }
        };
        if let Task::Det { log } = job.task {
            let (mut values, mut signs) = (self.factors.plain_determinants(), E::zero());
            for lane in 0..self.items.len() {
                let plain = values.lanes()[lane];
                (values.lanes_mut()[lane], signs.lanes_mut()[lane]) = match plain.is_nan() {
                    true => determinant(&self.factors, lane, log, job.breakdown),
                    false => {
                        (if log { plain.abs().ln() } else { plain }, E::Lane::one().copysign(plain))
                    }
                };
            }
            write(outputs.result, values);
            return write(outputs.second, signs);
        }
        if job.task == Task::Rcond {
            return write(outputs.result, condition(&self.factors, &mut self.x, job.breakdown));
        }

        let mut gain = self.factors.gain();
        match (job.task, &job.b, inputs.b) {
            (Task::DetGrad { .. }, ..) | (_, None, _) | (.., None) => {
                set_identity(&mut self.x, E::of(1.0))
            }
            (task, Some(b), Some(input)) => {
                load::<R>(input, &b.layout, self.items.clone(), &mut self.x);
                if !matches!(task, Task::Solve { .. }) {
                    gain = gradient_gain(self.x.data, gain);
                }
            }
        }
        match job.task {
            Task::FactorGrad => self.factor_gradient(),
            Task::Solve { transposed } => self.factors.solve(&mut self.x, transposed),
            Task::SolveGrad { transposed } => self.factors.solve(&mut self.x, !transposed),
            task => self.factors.solve(&mut self.x, task != Task::Inverse),
        }
        match job.task {
            Task::DetGrad { log } => gain = self.weigh_inverse(log),
            Task::InverseGrad => {
                // X A⁻ᵀ = (A⁻¹ Xᵀ)ᵀ.
                let y = &mut Tile::new(self.y, self.x.rows, self.x.cols);
                R::transpose(&self.x, y);
                self.factors.solve(y, false);
                R::transpose(y, &mut self.x);
                gain = -gain;
            }
            _ => {}
        }
        amplify(self.x.data, gain);
        // SAFETY: the caller vouches for the items.
        unsafe { store::<R>(self.x.data, result, self.items.clone()) };

        if let (Some(x), Some(input), Some(second)) = (&job.x, inputs.x, outputs.second) {
            let mut solutions = Tile::new(self.y, self.x.rows, self.x.cols);
            load::<R>(input, &x.layout, self.items.clone(), &mut solutions);
            amplify(solutions.data, gain);
            let transposed = job.task == Task::SolveGrad { transposed: true };
            let (left, right) =
                if transposed { (&solutions, &self.x) } else { (&self.x, &solutions) };
            // The factors have served, so their tile takes the product.
            outer_product(left, right, &mut self.factors);
            // SAFETY: as above.
            unsafe { store::<R>(self.factors.tile.data, second, self.items) };
        }
    }

    /// `X = P L⁻ᵀ (lower(Lᵀ X) + upper(X Uᵀ)) U⁻ᵀ`, with the products on the right done transposed.
    #[inline(always)]
    fn factor_gradient(&mut self) {
        let (a, x, n) = (&self.factors.tile, &mut self.x, self.factors.tile.rows);
        let y = &mut Tile::new(self.y, n, n);
        R::transpose(x, y);
        R::multiply(a.part(Triangle::UnitLower).transposed(), x);
        R::multiply(a.part(Triangle::Upper), y);
        for j in 0..n {
            for (i, entry) in y.row(j).iter_mut().enumerate().skip(j + 1) {
                *entry = x.data[i * n + j];
            }
        }
        R::solve(a.part(Triangle::Upper), y);
        R::transpose(y, x);
        R::solve(a.part(Triangle::UnitLower).transposed(), x);
        R::swap_rows(x, self.factors.pivots, true);
    }

    /// The gain that makes the transposed inverse in `x` a determinant's gradient. Where there is
    /// none, it puts the gradient into `x` itself.
    #[inline(always)]
    fn weigh_inverse(&mut self, log: bool) -> E {
        let (Call { job, inputs, .. }, factors, n) = (*self.call, &self.factors, self.x.rows);
        let mut grads = [E::zero()];
        if let (Some(b), Some(input)) = (&job.b, inputs.b) {
            load::<R>(input, &b.layout, self.items.clone(), &mut Tile::new(&mut grads, 1, 1));
        }
        if log {
            return gradient_gain(&grads, grads[0] * factors.gain());
        }
        for (lane, gain) in grads[0].lanes_mut()[..self.items.len()].iter_mut().enumerate() {
            let (grad, (singular, broken)): (f64, _) = (gain.as_(), factors.health(lane));
            let scale = factors.nonzero_determinant(lane).and(grad);
            *gain = Float::of(scale.value());
            if grad == 0.0 || broken || (singular && job.breakdown) {
                *gain = Float::of(if grad == 0.0 { 0.0 } else { f64::NAN });
            } else if singular || !gain.is_normal() {
                let numbers: &mut [E::Lane] = bytemuck::cast_slice_mut(self.x.data);
                for j in 0..n {
                    let line = (&mut numbers[j * n * E::LANES + lane..], E::LANES);
                    let pivot = |k: usize| R::pivot(&factors.pivots[k], lane);
                    cofactor_row(&|i, j| factors.entry(lane, i, j), &pivot, (n, j), scale, line);
                }
                *gain = Float::of(1.0);
            }
        }
        grads[0]
    }
}

/// The determinant or the logarithm of its magnitude, and its sign.
#[inline(always)]
fn determinant<R: Regime>(
    factors: &Factors<R>,
    lane: usize,
    log: bool,
    breakdown: bool,
) -> (<R::Entry as Vector>::Lane, <R::Entry as Vector>::Lane) {
    let (mut product, (singular, broken)) =
        (factors.nonzero_determinant(lane), factors.health(lane));
    if singular {
        product.mantissa = if broken || breakdown { f64::NAN } else { 0.0 };
    }
    let sign = if product.mantissa == 0.0 { 0.0 } else { product.mantissa.signum() };
    (Float::of(if log { product.log() } else { product.value() }), Float::of(sign))
}

/// `1 / (|L U| |A⁻¹|)`. The inverse is scaled so that it stays in range for a tiny matrix.
#[inline(always)]
fn condition<E: Vector, R: Regime<Entry = E>>(
    factors: &Factors<R>,
    x: &mut Tile<E>,
    breakdown: bool,
) -> E {
    if x.data.is_empty() {
        return E::of(1.0);
    }
    x.data.copy_from_slice(factors.tile.data);
    for i in 0..x.rows {
        x.row(i)[..i].fill(E::zero());
    }
    R::multiply(factors.tile.part(Triangle::UnitLower), x);
    let own = norm(x);
    let scale = E::select(own.gt(E::of(1.0)), E::of(1.0), own);
    set_identity(x, scale);
    factors.solve(x, false);
    let inverse = norm(x);
    let rcond = E::select(E::of(f64::INFINITY).gt(inverse), scale / own / inverse, E::zero());
    let rcond = E::select(factors.singular, E::of(if breakdown { f64::NAN } else { 0.0 }), rcond);
    E::select(factors.broken, E::of(f64::NAN), rcond)
}

/// Overwrites the factors with `-left rightᵀ`, or with the part of it that their triangle stores.
#[inline(always)]
fn outer_product<E: Vector, R: Regime<Entry = E>>(
    left: &Tile<E>,
    right: &Tile<E>,
    factors: &mut Factors<R>,
) {
    let sides = left.cols;
    for i in 0..left.rows {
        let (row, own) = (factors.tile.row(i), &left.data[i * sides..][..sides]);
        if let [own] = *own {
            for (entry, &other) in row.iter_mut().zip(&*right.data) {
                *entry = -(own * other);
            }
        } else {
            for (j, entry) in row.iter_mut().enumerate() {
                *entry = dot::<R>(own, &right.data[j * sides..][..sides]);
            }
        }
        if let batchlin_core::Source::Triangle(triangle) = factors.source {
            row.iter_mut()
                .enumerate()
                .filter(|&(j, _)| !triangle.holds(i, j))
                .for_each(|(_, entry)| *entry = E::zero());
        }
    }
}

/// Minus the dot product, by whole vectors where entries are single numbers.
#[inline(always)]
fn dot<R: Regime>(x: &[R::Entry], y: &[R::Entry]) -> R::Entry {
    let (mut sum, mut done) = (R::Entry::zero(), 0);
    if R::Entry::LANES == 1 && x.len() >= R::Wide::LANES {
        let vectors =
            |numbers| bytemuck::cast_slice::<R::Entry, _>(numbers).chunks_exact(R::Wide::LANES);
        let mut sums = R::Wide::zero();
        for (x, y) in vectors(x).zip(vectors(y)) {
            sums = sums.sub_product(R::Wide::load(x), R::Wide::load(y));
        }
        (sum, done) = (R::Entry::splat(sums.sum()), x.len() / R::Wide::LANES * R::Wide::LANES);
    }
    for (&x, &y) in x[done..].iter().zip(&y[done..]) {
        sum = sum.sub_product(x, y);
    }
    sum
}
