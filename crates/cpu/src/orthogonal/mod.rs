//! QR, eigendecompositions and SVDs, by the method in core's `problem.rs`.
//!
//! Small matrices go one a lane. A few of them go alone, with the same sums in the same order, and so the
//! same bits. Larger ones are scaled, sorted and signed here, and factored with faer.

mod householder;
mod large;
mod sweeps;
mod wide;
mod work;

use std::ops::Range;

use batchlin_core::ops::orthogonal::{OrthogonalCall, Problem, Projection, Task};
use batchlin_core::{Element, Matrices, Result, Slots, View, filled, slots, spans};

use self::householder::Reflections;
use self::work::{Call, Work};
use crate::pages::{for_ranges_zeroed, with_workspace};
use crate::parallel;
use crate::simd::{self, Float, Routine, Vector, dispatch};
use crate::storage::Input;
use crate::tensors::{Kernel, Owned, Slice, set_lens};

/// The rows up to which QR stays whole. Blocks of rows would double the work of four rows a column.
const ROWS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Path {
    Lanes,
    Alone,
    Large,
}

fn is_large([m, n]: [usize; 2]) -> bool {
    m.min(n) > 128 || m * n > 1 << 16
}

/// About the cycles that a unit of work takes.
fn cost(problem: &Problem, lanes: usize) -> usize {
    let [m, n] = problem.dims();
    let steps = m.min(n) * if problem.task == Task::Qr { 2 } else { 8 };
    (m * n).saturating_mul(20 + steps / if lanes == 1 { 4 } else { 1 }).saturating_add(300)
}

impl Path {
    fn of(problem: &Problem) -> Self {
        let [m, n] = problem.dims();
        if is_large([m, n]) {
            return Self::Large;
        }
        // A tile takes as long as this many matrices alone, whose loops fill vectors as they grow.
        // A narrow one spends its time on single numbers, however tall it is.
        let (count, lanes) = (problem.count(), simd::lanes(problem.compute()));
        let reach = m.min(n) + if problem.task == Task::Qr { m.min(6 * n) } else { 0 };
        let (worth, threads) =
            (2 + reach * lanes / 256, parallel::workers(count, cost(problem, 1)));
        let turns = |units: usize| units.div_ceil(threads);
        if count < lanes || turns(count) < worth * turns(count.div_ceil(lanes)) {
            Self::Alone
        } else {
            Self::Lanes
        }
    }
}

impl Kernel for OrthogonalCall {
    fn is_served(&self) -> bool {
        self.has_kernels() || self.is_qr_within(ROWS)
    }

    fn run(&self, views: Slots<View>, [a, ..]: Slots<Slice>) -> Result<Slots<Owned>> {
        let problem = &self.problem(views);
        factor(problem, filled(a).floats(), None, problem.output_lens()).map(slots)
    }
}

impl Kernel for Projection {
    fn is_served(&self) -> bool {
        let [m, n, _] = self.sizes();
        self.spares_q() && m <= ROWS && !is_large([m, n])
    }

    fn run(&self, views: Slots<View>, [a, b, ..]: Slots<Slice>) -> Result<Slots<Owned>> {
        let ((problem, layout), [_, n, sides]) = (&self.problem(views), self.sizes());
        let lens = [Some(sides), None, Some(n)].map(|cols| Some(problem.count() * n * cols?));
        let sides = Some((filled(b).floats(), layout));
        let [c, _, r] = factor(problem, filled(a).floats(), sides, lens)?;
        Ok(slots([c, r]))
    }
}

/// The outputs of a [`Call`], which have these lengths.
fn factor(
    problem: &Problem,
    a: Input,
    sides: Option<(Input, &Matrices)>,
    lens: [Option<usize>; 3],
) -> Result<[Option<Owned>; 3]> {
    let compute = problem.compute();
    let [left, values, right] =
        lens.map(|len| len.map(|len| Owned::room(problem.op, compute, len)).transpose());
    let mut owned = [left?, values?, right?];
    let outputs = owned.each_mut().map(|room| room.as_mut().map(Owned::output));
    let call = &Call { problem, a, sides, outputs };
    match compute {
        _ if problem.is_empty() => {}
        Element::F64 => run::<f64>(call)?,
        Element::F16 | Element::BF16 | Element::F32 => run::<f32>(call)?,
    }
    // SAFETY: the run has written all of each output.
    unsafe { set_lens(&mut owned, &lens) };
    Ok(owned)
}

struct Piece<'a> {
    call: &'a Call<'a>,
    path: Path,
    units: Range<usize>,
    scratch: &'a mut [u8],
    /// The part of that before faer's.
    own_bytes: usize,
}

impl<T: large::Scalar> Routine<T> for Piece<'_> {
    type Output = ();

    fn run<V: Vector<Lane = T>>(self) {
        let Self { call, path, units, scratch, own_bytes } = self;
        let (own, rest) = scratch.split_at_mut(own_bytes);
        // SAFETY: each unit is given to one piece.
        unsafe {
            match path {
                Path::Lanes => Work::<V>::new(call, own).run(call, units, &mut Reflections),
                Path::Alone => Work::<V::Single>::new(call, own).run(call, units, &mut Reflections),
                Path::Large => Work::<V::Single>::new(call, own).run(
                    call,
                    units,
                    &mut large::Faer::new(call.problem, rest),
                ),
            }
        }
    }
}

fn run<T: large::Scalar + Float>(call: &Call) -> Result<()> {
    let (problem, path) = (call.problem, Path::of(call.problem));
    let _span = spans::orthogonal(problem, "cpu", &path).entered();
    let lanes = if path == Path::Lanes { simd::lanes(T::ELEMENT) } else { 1 };
    let units = problem.count().div_ceil(lanes);
    let workers =
        if large::is_shared(problem) { 1 } else { parallel::workers(units, cost(problem, lanes)) };
    let own_bytes = work::scratch_bytes(call, lanes * size_of::<T>());
    let bytes = own_bytes.saturating_add(if path == Path::Large {
        large::scratch_bytes::<T>(problem)
    } else {
        0
    });
    with_workspace(problem.op, bytes.saturating_mul(workers), |workspace| {
        for_ranges_zeroed(units, workers, workspace, bytes, &|units, scratch| {
            dispatch::<T, _>(Piece { call, path, units, scratch, own_bytes })
        });
        Ok(())
    })
}
