//! The way of a matrix a lane into scratch memory, and of its results out.

use std::ops::Range;

use batchlin_core::ops::banded::{Problem, Sides, Task};
use batchlin_core::{Batch, filled};

use super::call::{Call, Row, strip_rows};
use super::factors::Factors;
use super::lines::Lines;
use crate::simd::Vector;
use crate::tile::scratch::carve;

pub(super) struct Work<'a, V: Vector> {
    call: &'a Call<'a, V::Lane>,
    pub factors: Factors<'a, V>,
    strip: &'a mut [V],
}

pub(super) fn scratch_lens(problem: &Problem) -> [usize; 3] {
    let (profile, strip) = (problem.profile, strip_rows(problem) * problem.cols);
    [profile.places(), profile.rows(), strip.max(profile.window()[0])]
}

impl<'a, V: Vector> Work<'a, V> {
    pub fn new(call: &'a Call<'a, V::Lane>, scratch: &'a mut [u8]) -> Self {
        let [entries, pivots, strip] = carve(scratch, scratch_lens(call.problem));
        let (profile, zero) = (call.problem.profile, V::zero());
        Self {
            call,
            factors: Factors { profile, entries, pivots, poison: zero, flaw: zero },
            strip,
        }
    }

    #[inline(always)]
    fn load(&mut self, items: &Range<usize>) {
        let (call, Factors { entries, profile, .. }) = (self.call, &mut self.factors);
        let (&Problem { cols, transposed, .. }, stride, zero) =
            (call.problem, profile.stride(), V::zero());
        let [down, across] = if transposed { [1, stride] } else { [stride, 1] };
        let mut finite = zero.eq(zero);
        entries.fill(zero);
        for at in (0..3).filter(|&at| call.problem.parts[at].is_some()) {
            let lines =
                Lines::new::<V>(items, &call.walks[at], |item| call.part(at).starts.offset(item));
            for [top, len] in call.strips(at) {
                let strip = &mut self.strip[..len * cols];
                lines.read(call.inputs[at], top * cols, strip);
                for (row, Row { i, inside, j }) in strip.chunks_exact(cols).zip(call.rows(at, top))
                {
                    for (step, &entry) in row[inside].iter().enumerate() {
                        finite = V::and(finite, V::of(f64::INFINITY).gt(entry.abs()));
                        entries[i * down + (j + step) * across] = entry;
                    }
                }
            }
        }
        self.factors.poison = V::select(finite, zero, V::of(f64::NAN));
    }

    /// # Safety
    /// No other thread has any of these matrices.
    #[inline(always)]
    unsafe fn write_gradients(&mut self, items: &Range<usize>) {
        let (call, Factors { entries, profile, flaw, .. }) = (self.call, &self.factors);
        let (cols, zero, dense) = (call.problem.cols, V::zero(), &Batch::linear(usize::MAX, 1));
        let (mut weight, firsts) = ([zero], &filled(call.problem.inputs[0].as_ref()).firsts);
        Lines::new::<V>(items, dense, |item| firsts.offset(item)).read(
            call.inputs[3],
            0,
            &mut weight,
        );
        let (is_silent, weight) = (weight[0].eq(zero), weight[0] + *flaw);
        for (at, output) in call.outputs[..3].iter().enumerate() {
            let Some(output) = *output else { continue };
            let lines =
                Lines::new::<V>(items, dense, |item| item * call.problem.entries(call.part(at)));
            for [top, len] in call.strips(at) {
                let strip = &mut self.strip[..len * cols];
                strip.fill(zero);
                for (row, Row { i, inside, j }) in
                    strip.chunks_exact_mut(cols).zip(call.rows(at, top))
                {
                    for (to, &entry) in
                        row[inside].iter_mut().zip(&entries[i * profile.stride() + j..])
                    {
                        *to = V::select(is_silent, zero, entry.mul_add(weight, zero));
                    }
                }
                // SAFETY: the caller vouches for the matrices.
                unsafe { lines.write(strip, output, top * cols) };
            }
        }
    }

    /// Factors the matrices, and writes every result but the solutions.
    ///
    /// # Safety
    /// No other thread has any of them.
    pub unsafe fn factor(&mut self, items: &Range<usize>) {
        V::vectorize(
            #[inline(always)]
            // SAFETY: `at` checks the bounds, and the caller vouches for the matrices.
            || unsafe {
                self.load(items);
                self.factors.eliminate();
                for (lane, item) in items.clone().enumerate() {
                    self.call.info.inspect(|info| info.at(item, 1).write(self.factors.info(lane)));
                    if let [.., Some(logs), Some(signs)] = self.call.outputs {
                        let [log, sign] = self.factors.log_det(lane);
                        logs.at(item, 1).write(log);
                        signs.at(item, 1).write(sign);
                    }
                }
                if self.call.problem.task == Task::LogDetGradient {
                    self.factors.differentiate(self.strip);
                    self.write_gradients(items);
                }
            },
        )
    }
}

/// Solves a side in each of some `lanes`, for which `side` gives the matrix and the side's number. Without
/// a `tile`, it is one side whose solution has no gaps.
///
/// # Safety
/// No other thread has any of these sides.
pub(super) unsafe fn solve<V: Vector, W: Vector<Lane = V::Lane>>(
    call: &Call<V::Lane>,
    factors: &Factors<V>,
    lanes: &Range<usize>,
    side: impl Fn(usize) -> [usize; 2],
    tile: &mut [W],
) {
    let (problem, output) = (call.problem, filled(call.outputs[3]));
    let start = |sides: &Sides, lane| {
        let [item, member] = side(lane);
        sides.firsts.offset(item) + sides.members.offset(member)
    };
    let (rows, is_in_place) = (problem.profile.rows(), tile.is_empty());
    // SAFETY: `at` checks the bounds, and the caller vouches for the sides.
    unsafe {
        let own = if is_in_place {
            assert!(W::LANES == 1 && call.result.has_stride(1));
            let place = output.at(start(&problem.output, lanes.start), rows);
            place.write_bytes(0, rows);
            std::slice::from_raw_parts_mut(place.cast(), rows)
        } else {
            tile
        };
        let input = filled(problem.inputs[0].as_ref());
        Lines::new::<W>(lanes, &call.walks[3], |lane| start(input, lane)).read(
            call.inputs[3],
            0,
            own,
        );
        factors.solve(own, problem.task == Task::Backward);
        if !is_in_place {
            Lines::new::<W>(lanes, &call.result, |lane| start(&problem.output, lane))
                .write(own, output, 0);
        }
    }
}
