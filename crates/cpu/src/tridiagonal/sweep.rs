//! Whole systems that are not periodic, one a lane: a sweep down and a sweep up.
//!
//! Partial pivoting that swaps no rows is Thomas' algorithm, to the bit. So `Auto`, `Lu` and `Thomas`
//! all start with a loop that cannot swap and only notes whether it should have. From the first block
//! where it should, the strip goes on with the loop that can.

use std::ops::Range;

use batchlin_core::tridiagonal::Method;

use super::number::{Divisor, Findings, Mask, Number, Rotation};
use super::panels::{Arena, Block, Panels};
use super::strip::blocks;
use crate::simd::Vector;

const HOPEFUL: u8 = 0;
const PIVOTING: u8 = 1;
const ROTATING: u8 = 2;

/// The numbers that [`solve`] takes from the arena for each lane.
pub(super) fn numbers(rows: usize, stage: usize, method: Method) -> usize {
    (stage + 2) * if method == Method::Thomas { 2 } else { 3 } + 3 * (rows.div_ceil(stage) + 2)
}

/// One stage of the triangular system. Its row i says `x[i] = x[i] - next[i] x[i+1] - far[i] x[i+2]`,
/// where `x` turns from right side into solution on the way up. Taking in a row completes the one
/// above it, so the arrays start one row above the stage.
struct Triangle<'a, N> {
    x: &'a mut [N],
    next: &'a mut [N],
    far: &'a mut [N],
    /// The row that is being reduced: its diagonal, upper entry and right side.
    carried: &'a mut [[N; 3]],
    /// The same before the present block.
    saved: &'a mut [[N; 3]],
    /// The stage's first row.
    top: usize,
    /// The places from this one on have entries in `far`.
    careful: usize,
}

/// Solves a strip, keeping the triangle of only `stage` rows, a whole number of blocks unless it is
/// all. The stages above the last are eliminated again on the way up, from the rows carried into them.
#[inline(always)]
pub(super) fn solve<'a, N: Number>(
    panels: &mut Panels<'a, N>,
    stage: usize,
    arena: &mut Arena<'a, N::Real>,
) {
    panels.share_bands();
    let (rows, vectors, bands) = (panels.strip.rows, panels.vectors, panels.band_vectors);
    let mut triangle = Triangle {
        x: arena.take((stage + 2) * vectors),
        next: arena.take(stage * bands),
        far: arena.take(if panels.job.problem.method == Method::Thomas {
            0
        } else {
            stage * bands
        }),
        carried: arena.take(vectors),
        saved: arena.take(vectors),
        top: 0,
        careful: 0,
    };
    let stages = rows.div_ceil(stage);
    let checkpoints: &mut [[N; 3]] = arena.take(stages * vectors);

    for turn in 0..2 * stages - 1 {
        let index = turn.min(2 * stages - 2 - turn);
        let (own, checkpoint) = (
            index * stage..rows.min((index + 1) * stage),
            &mut checkpoints[index * vectors..][..vectors],
        );
        if turn >= stages {
            triangle.x.copy_within(..2 * vectors, stage * vectors);
        }
        match index {
            0 => {}
            _ if turn < stages => checkpoint.copy_from_slice(triangle.carried),
            _ => triangle.carried.copy_from_slice(checkpoint),
        }
        triangle.descend_stage(panels, own.clone());
        if turn + 1 == stages {
            triangle.finish(panels);
            panels.report();
        }
        if turn + 1 >= stages {
            triangle.ascend_stage(panels, own);
        }
    }
}

/// What one step does to the right sides of the carried row and the new row.
#[derive(Clone, Copy)]
enum Step<N: Number> {
    Subtract(N),
    SwapAndSubtract(Mask<N>, N),
    Rotate(Rotation<N>),
}

impl<N: Number> Step<N> {
    /// The right sides of the pivot row, and of the row that is carried on.
    #[inline(always)]
    fn apply(self, carried: N, new: N) -> (N, N) {
        match self {
            Self::Subtract(multiplier) => (carried, new.minus_product(multiplier, carried)),
            Self::SwapAndSubtract(swap, multiplier) => {
                let (pivot, other) = (N::select(swap, new, carried), N::select(swap, carried, new));
                (pivot, other.minus_product(multiplier, pivot))
            }
            Self::Rotate(rotation) => rotation.turn(carried, new),
        }
    }
}

/// A block of rows on its way into the triangle.
#[derive(Clone, Copy)]
struct Descent<N: Number> {
    entries: Block<N>,
    /// The block's first row.
    first: usize,
    /// 1 if rows may swap, and 0 if not.
    rivalry: N::Real,
}

/// One row of the triangular system, and how to find its right side.
struct Pivoted<N: Number> {
    step: Step<N>,
    divisor: Divisor<N>,
    next: N,
    far: N,
    /// Whether `HOPEFUL` did what `PIVOTING` would have.
    sound: Mask<N>,
}

impl<N: Number> Descent<N> {
    /// Eliminates one unknown between the carried row and `row`. Also returns the latter's right side.
    ///
    /// # Safety
    /// The block has that row and group.
    #[inline(always)]
    unsafe fn absorb<const MODE: u8>(
        &self,
        carried: &mut [N; 3],
        row: usize,
        group: usize,
        findings: &mut Findings<N::Real>,
    ) -> (Pivoted<N>, N) {
        // SAFETY: the caller vouches for the place.
        let [lower, diag, upper, rhs] = unsafe { self.entries.row(row - self.first, group) };
        let [above, beside, _] = *carried;
        let swap = (lower.size() * self.rivalry).gt(above.size());
        let (step, pivot) = match MODE {
            HOPEFUL => (Step::Subtract(lower.over(Divisor::new(above))), above),
            PIVOTING => {
                let (pivot, other) = (N::select(swap, lower, above), N::select(swap, above, lower));
                (Step::SwapAndSubtract(swap, other.over(Divisor::new(pivot))), pivot)
            }
            _ => {
                let rotation = Rotation::new(above, lower);
                (Step::Rotate(rotation), rotation.turn(above, lower).0)
            }
        };
        if MODE != HOPEFUL {
            findings.judge(pivot);
        }
        let ((next, diag), (far, filled)) =
            (step.apply(beside, diag), step.apply(N::zero(), upper));
        let upper = match MODE {
            HOPEFUL => upper,
            PIVOTING => N::select(swap, filled, upper),
            _ => filled,
        };
        (carried[0], carried[1]) = (diag, upper);
        let (divisor, sound) =
            (Divisor::new(pivot), N::Real::and(N::Real::not(swap), pivot.is_ordinary()));
        (Pivoted { step, divisor, next: next.over(divisor), far: far.over(divisor), sound }, rhs)
    }
}

impl<N: Number> Pivoted<N> {
    /// Stores the row's entries. Thomas' algorithm has no place for the far one, which is zero.
    #[inline(always)]
    fn keep<const MODE: u8>(&self, next: &mut N, far: Option<&mut N>, sound: &mut Mask<N>) {
        *next = self.next;
        if MODE == HOPEFUL {
            *sound = N::Real::and(*sound, self.sound);
        } else if let Some(far) = far {
            *far = self.far;
        }
    }

    /// The right side of this row. `carried` becomes that of the row below.
    #[inline(always)]
    fn side(&self, carried: &mut N, new: N) -> N {
        let own;
        (own, *carried) = self.step.apply(*carried, new);
        own.over(self.divisor)
    }
}

impl<N: Number> Triangle<'_, N> {
    #[inline(always)]
    fn descend_stage(&mut self, panels: &mut Panels<N>, rows: Range<usize>) {
        let method = panels.job.problem.method;
        let mut hopeful = method != Method::Qr;
        (self.top, self.careful) = (rows.start, if hopeful { usize::MAX } else { 0 });
        for block in blocks(rows, panels.block) {
            let entries = panels.read_rows(&block);
            if block.start == 0 {
                self.start(panels, &entries);
            }
            if hopeful {
                self.saved.copy_from_slice(self.carried);
                hopeful = self.descend::<HOPEFUL>(panels, &block, &entries);
                if hopeful {
                    continue;
                }
                self.carried.copy_from_slice(self.saved);
                if method != Method::Thomas {
                    self.careful = block.start - self.top;
                }
            }
            match method {
                Method::Qr => self.descend::<ROTATING>(panels, &block, &entries),
                _ => self.descend::<PIVOTING>(panels, &block, &entries),
            };
        }
    }

    #[inline(always)]
    fn ascend_stage(&mut self, panels: &mut Panels<N>, rows: Range<usize>) {
        let (vectors, bands) = (panels.vectors, panels.band_vectors);
        for block in blocks(rows, panels.block).rev() {
            let places = block.start.max(1) - self.top..block.end - self.top;
            self.ascend::<true>(places.start.max(self.careful)..places.end, vectors, bands);
            self.ascend::<false>(places.start..places.end.min(self.careful), vectors, bands);
            panels.write_solution(&block, &mut self.x[(block.start + 1 - self.top) * vectors..]);
        }
    }

    #[inline(always)]
    fn start(&mut self, panels: &Panels<N>, entries: &Block<N>) {
        for (group, carried) in self.carried.iter_mut().enumerate() {
            let band = group.min(panels.band_vectors - 1);
            // SAFETY: `entries` is the first block.
            let ([lower, diag, upper, _], rhs) =
                unsafe { (entries.row(0, band), entries.entry(3, 0, group)) };
            *carried = [diag, upper, rhs];
            if panels.strip.rows == 1 {
                // The corners of a periodic system of one row lie on its diagonal.
                carried[0] = diag.plus(lower.plus(upper));
            }
        }
    }

    /// Takes in a block of rows. Returns whether `HOPEFUL` was right to hope.
    #[inline(always)]
    fn descend<const MODE: u8>(
        &mut self,
        panels: &mut Panels<N>,
        block: &Range<usize>,
        entries: &Block<N>,
    ) -> bool {
        N::Real::vectorize(
            #[inline(always)]
            || {
                let (rows, may_swap) =
                    (block.start.max(1)..block.end, panels.job.problem.method != Method::Thomas);
                let descent = Descent {
                    first: block.start,
                    entries: *entries,
                    rivalry: N::Real::of(if may_swap { 1.0 } else { 0.0 }),
                };
                let sound = match panels.vectors {
                    vectors if panels.band_vectors < vectors => {
                        self.descend_shared::<MODE>(panels, rows, descent)
                    }
                    _ if panels.job.problem.neighbours > 1 => {
                        self.descend_by_rows::<MODE>(panels, rows, descent)
                    }
                    _ => self.descend_by_lanes::<MODE>(panels, rows, descent),
                };
                !N::Real::any(N::Real::not(sound))
            },
        )
    }

    /// One vector of systems at a time, whose carried row stays in registers.
    #[inline(always)]
    fn descend_by_lanes<const MODE: u8>(
        &mut self,
        panels: &mut Panels<N>,
        rows: Range<usize>,
        descent: Descent<N>,
    ) -> Mask<N> {
        let (vectors, mut sound) = (panels.vectors, descent.rivalry.eq(descent.rivalry));
        let places = (rows.start - self.top) * vectors..(rows.end - self.top) * vectors;
        let (x, next) = (&mut self.x[places.clone()], &mut self.next[places.clone()]);
        let far = self.far.get_mut(places).unwrap_or_default();
        for group in 0..vectors {
            let (mut carried, mut cursor) =
                (self.carried[group], panels.prefetch.from::<N>(rows.start, group));
            let (mut at, mut row) = (group, rows.start);
            while at < x.len() {
                // SAFETY: the row lies in the block.
                let (pivoted, rhs) = unsafe {
                    descent.absorb::<MODE>(&mut carried, row, group, &mut panels.findings[group])
                };
                x[at] = pivoted.side(&mut carried[2], rhs);
                pivoted.keep::<MODE>(&mut next[at], far.get_mut(at), &mut sound);
                cursor.advance::<N>();
                (at, row) = (at + vectors, row + 1);
            }
            self.carried[group] = carried;
        }
        sound
    }

    /// One row at a time, which is the order of interleaved systems in memory.
    #[inline(always)]
    fn descend_by_rows<const MODE: u8>(
        &mut self,
        panels: &mut Panels<N>,
        rows: Range<usize>,
        descent: Descent<N>,
    ) -> Mask<N> {
        let (vectors, mut sound) = (panels.vectors, descent.rivalry.eq(descent.rivalry));
        let (carried, findings) = (&mut self.carried[..vectors], &mut panels.findings[..vectors]);
        for row in rows {
            let at = (row - self.top) * vectors;
            let (x, next) = (&mut self.x[at..][..vectors], &mut self.next[at..][..vectors]);
            let (far, cursor) =
                (self.far.get_mut(at..).unwrap_or_default(), panels.prefetch.from::<N>(row, 0));
            for group in 0..vectors {
                cursor.fetch::<N>(0..4, group);
                // SAFETY: the row lies in the block.
                let (pivoted, rhs) = unsafe {
                    descent.absorb::<MODE>(&mut carried[group], row, group, &mut findings[group])
                };
                x[group] = pivoted.side(&mut carried[group][2], rhs);
                pivoted.keep::<MODE>(&mut next[group], far.get_mut(group), &mut sound);
            }
        }
        sound
    }

    /// One matrix, each of whose steps serves all the right sides.
    #[inline(always)]
    fn descend_shared<const MODE: u8>(
        &mut self,
        panels: &mut Panels<N>,
        rows: Range<usize>,
        descent: Descent<N>,
    ) -> Mask<N> {
        let (vectors, mut sound) = (panels.vectors, descent.rivalry.eq(descent.rivalry));
        let carried = &mut self.carried[..vectors];
        for row in rows {
            // SAFETY: the row lies in the block.
            let (pivoted, _) =
                unsafe { descent.absorb::<MODE>(&mut carried[0], row, 0, &mut panels.findings[0]) };
            pivoted.keep::<MODE>(
                &mut self.next[row - self.top],
                self.far.get_mut(row - self.top),
                &mut sound,
            );
            let (x, cursor) = (
                &mut self.x[(row - self.top) * vectors..][..vectors],
                panels.prefetch.from::<N>(row, 0),
            );
            for group in 0..vectors {
                cursor.fetch::<N>(3..4, group);
                // SAFETY: the row lies in the block.
                let rhs = unsafe { descent.entries.entry(3, row - descent.first, group) };
                x[group] = pivoted.side(&mut carried[group][2], rhs);
            }
        }
        sound
    }

    #[inline(always)]
    fn finish(&mut self, panels: &mut Panels<N>) {
        let vectors = panels.vectors;
        let (last, beyond) =
            self.x[(panels.strip.rows - self.top) * vectors..].split_at_mut(vectors);
        beyond[..vectors].fill(N::zero());
        for group in 0..vectors {
            let band = group.min(panels.band_vectors - 1);
            let (pivot, side) = (self.carried[band][0], self.carried[group][2]);
            let mut findings =
                Findings { driven: panels.findings[group].driven, ..panels.findings[band] };
            findings.judge(pivot);
            last[group] = findings.spoil(side.over(Divisor::new(pivot)));
            panels.findings[group] = findings;
        }
    }

    /// Substitutes upwards through the places `rows`, all of which have entries in `far` if `FAR` is set.
    #[inline(always)]
    fn ascend<const FAR: bool>(&mut self, rows: Range<usize>, vectors: usize, bands: usize) {
        if rows.is_empty() {
            return;
        }
        if !FAR && vectors > 8 && bands == vectors {
            // Wide rows, in the order of memory.
            for row in rows.rev() {
                let (x, below) = self.x[row * vectors..].split_at_mut(vectors);
                for ((x, &next), &x_next) in
                    x.iter_mut().zip(&self.next[row * vectors..]).zip(&*below)
                {
                    *x = x.minus_product(next, x_next);
                }
            }
            return;
        }
        let (x, below) = self.x[rows.start * vectors..].split_at_mut(rows.len() * vectors);
        let next = &self.next[rows.start * bands..rows.end * bands];
        let far = if FAR { &self.far[rows.start * bands..][..next.len()] } else { next };
        for group in 0..vectors {
            let (mut x_next, mut x_far) = (below[group], below[vectors + group]);
            let (mut at, mut band) = (x.len() + group, next.len() + group.min(bands - 1));
            for _ in 0..rows.len() {
                (at, band) = (at - vectors, band - bands);
                let mut value = x[at];
                if FAR {
                    // A lane that swapped nothing gets the bits that it would among others like it.
                    value = N::select(
                        far[band].is_zero(),
                        value,
                        value.minus_product(far[band], x_far),
                    );
                }
                (x_far, x_next) = (x_next, value.minus_product(next[band], x_next));
                x[at] = x_next;
            }
        }
    }
}
