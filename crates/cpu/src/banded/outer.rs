//! The stored entries of `-h xᵀ`. A unit of work is a strip of one matrix's part, for one run of sides.

use std::ops::Range;

use batchlin_core::ops::banded::{Problem, Sides};
use batchlin_core::{Result, filled};

use super::call::{Call, Row, strip_rows};
use super::lines::Lines;
use crate::pages::{for_ranges_zeroed, with_workspace};
use crate::parallel;
use crate::simd::{self, Float, Routine, Vector, dispatch};
use crate::tile::scratch::{self, carve};

struct Piece<'a, T> {
    call: &'a Call<'a, T>,
    h: &'a [T],
    units: Range<usize>,
    scratch: &'a mut [u8],
}

fn scratch_lens(problem: &Problem) -> [usize; 3] {
    let rows = strip_rows(problem);
    [rows * problem.cols, rows, rows + problem.cols + problem.profile.size]
}

fn strips(problem: &Problem) -> usize {
    problem.profile.rows().div_ceil(strip_rows(problem))
}

/// Whether a vector's lanes hold sides.
fn is_wide(problem: &Problem) -> bool {
    problem.sides() > 2
}

impl<T: Float> Routine<T> for Piece<'_, T> {
    type Output = ();

    fn run<V: Vector<Lane = T>>(self) {
        if is_wide(self.call.problem) { self.sum::<V>() } else { self.sum::<V::Single>() }
    }
}

impl<T: Float> Piece<'_, T> {
    fn sum<V: Vector<Lane = T>>(self) {
        let (problem, Self { call, h, units, scratch }) = (self.call.problem, self);
        let (&Problem { cols, run, .. }, count, zero) = (problem, problem.count(), V::zero());
        let ([sums, of_h, of_x], strips) =
            (carve::<V, 3>(scratch, scratch_lens(problem)), strips(problem));
        V::vectorize(
            #[inline(always)]
            || {
                for (unit, at) in units.flat_map(|unit| (0..3).map(move |at| (unit, at))) {
                    let Some(output) = call.outputs[at] else { continue };
                    let Some([top, len]) = call.strips(at).nth(unit % strips) else { continue };
                    let (sum, first) = (unit / strips, unit / strips / count * run);
                    let (sums, end) = (&mut sums[..len * cols], problem.sides().min(first + run));
                    let [head, tail] =
                        [top, top + len - 1].map(|i| filled(call.rows(at, i).next()));
                    let (of_h, of_x) =
                        (&mut of_h[..len], &mut of_x[..tail.j + tail.inside.len() - head.j]);
                    sums.fill(zero);
                    for first in (first..end).step_by(V::LANES) {
                        let sides = &(first..end.min(first + V::LANES));
                        let lines = |own: &Sides, walk| {
                            let start = own.firsts.offset(sum % count);
                            Lines::new::<V>(sides, walk, |side| start + own.members.offset(side))
                        };
                        lines(&problem.output, &call.result).read(h, head.i, of_h);
                        lines(filled(problem.inputs[1].as_ref()), &call.walks[4]).read(
                            call.inputs[4],
                            head.j,
                            of_x,
                        );
                        let is_idle = V::iota().ge(V::splat(T::of_index(sides.len())));
                        for (row, Row { i, inside, j }) in
                            sums.chunks_exact_mut(cols).zip(call.rows(at, top))
                        {
                            let h = of_h[i - head.i];
                            let skips = V::or(is_idle, h.eq(zero));
                            for (sum, &x) in row[inside].iter_mut().zip(&of_x[j - head.j..]) {
                                *sum = V::select(skips, *sum, sum.sub_product(h, x));
                            }
                        }
                    }
                    let to =
                        output.at(sum * problem.entries(call.part(at)) + top * cols, sums.len());
                    for (at, sum) in sums.iter().enumerate() {
                        // SAFETY: `at` has checked the bounds, and each unit is given to one piece.
                        unsafe { to.add(at).write(sum.sum()) };
                    }
                }
            },
        )
    }
}

/// Writes the parts' gradients.
pub(super) fn run<T: Float>(call: &Call<T>, h: &[T]) -> Result<()> {
    let problem = call.problem;
    let units = problem.sides().div_ceil(problem.run) * problem.count() * strips(problem);
    let lanes = if is_wide(problem) { simd::lanes(T::ELEMENT) } else { 1 };
    let lens = scratch_lens(problem);
    let workers =
        parallel::workers(units, 3 * lens[0] * problem.sides().min(problem.run).div_ceil(lanes));
    let bytes = scratch::bytes::<T>(&lens.map(|len| len * lanes));
    with_workspace(problem.op, bytes.saturating_mul(workers), |workspace| {
        for_ranges_zeroed(units, workers, workspace, bytes, &|units, scratch| {
            dispatch::<T, _>(Piece { call, h, units, scratch })
        });
        Ok(())
    })
}
