//! Whole systems that are not periodic, one a lane: a sweep down and a sweep up.
//!
//! Partial pivoting that swaps no rows is Thomas' algorithm, to the bit. So `Auto`, `Lu` and `Thomas`
//! all start with a loop that cannot swap and only notes whether it should have. From the first block
//! where it should, the strip goes on with the loop that can.

use std::ops::Range;

use batchlin_core::tridiagonal::Method;

use super::number::{Divisor, Findings, Mask, Number, Rotation};
use super::panels::{Arena, Panels};
use crate::simd::Vector;

const HOPEFUL: u8 = 0;
const PIVOTING: u8 = 1;
const ROTATING: u8 = 2;

/// The numbers that [`solve`] takes from the arena for each lane.
pub(super) fn numbers(rows: usize, method: Method) -> usize {
    (rows + 2) * if method == Method::Thomas { 2 } else { 3 } + 6
}

/// Row i of the triangular system says `x[i] = x[i] - next[i] x[i+1] - far[i] x[i+2]`, where `x`
/// turns from right side into solution on the way up.
struct Triangle<'a, N> {
    x: &'a mut [N],
    next: &'a mut [N],
    far: &'a mut [N],
    /// The row that is being reduced: its diagonal, upper entry and right side.
    carried: &'a mut [[N; 3]],
}

#[inline(always)]
pub(super) fn solve<'a, N: Number>(panels: &mut Panels<'a, N>, arena: &mut Arena<'a, N::Real>) {
    panels.share_bands();
    let (rows, method) = (panels.strip.rows, panels.job.problem.method);
    let (vectors, band_vectors) = (panels.vectors, panels.band_vectors);
    let mut triangle = Triangle {
        x: arena.take((rows + 2) * vectors),
        next: arena.take(rows * band_vectors),
        far: arena.take(if method == Method::Thomas { 0 } else { rows * band_vectors }),
        carried: arena.take(vectors),
    };
    let saved: &mut [[N; 3]] = arena.take(vectors);

    // Rows from `careful` on were reduced by a loop that fills `far`.
    let mut careful = if method == Method::Qr { 0 } else { rows };
    for block in panels.strip.blocks(panels.block) {
        panels.read_rows(&block);
        if block.start == 0 {
            triangle.start(panels);
        }
        if careful == rows {
            saved.copy_from_slice(triangle.carried);
            if triangle.descend::<HOPEFUL>(panels, &block) {
                continue;
            }
            triangle.carried.copy_from_slice(saved);
            careful = block.start.saturating_sub(1);
        }
        match method {
            Method::Qr => triangle.descend::<ROTATING>(panels, &block),
            _ => triangle.descend::<PIVOTING>(panels, &block),
        };
    }
    triangle.finish(panels);
    panels.report();

    let careful = if method == Method::Thomas { rows } else { careful };
    for block in panels.strip.blocks(panels.block).rev() {
        let end = block.end.min(rows - 1);
        triangle.ascend::<true>(block.start.max(careful)..end, vectors, band_vectors);
        triangle.ascend::<false>(block.start..end.min(careful), vectors, band_vectors);
        panels.write_solution(&block, &mut triangle.x[block.start * vectors..]);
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

/// The entries of the row that is being reduced.
#[derive(Clone, Copy)]
struct Carried<N> {
    diag: N,
    upper: N,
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

impl<N: Number> Carried<N> {
    /// Eliminates one unknown between this row and a new one. `rivalry` is 1 if rows may swap, else 0.
    #[inline(always)]
    fn absorb<const MODE: u8>(
        &mut self,
        [lower, diag, upper]: [N; 3],
        rivalry: N::Real,
        findings: &mut Findings<N::Real>,
    ) -> Pivoted<N> {
        let swap = (lower.size() * rivalry).gt(self.diag.size());
        let (step, pivot) = match MODE {
            HOPEFUL => (Step::Subtract(lower.over(Divisor::new(self.diag))), self.diag),
            PIVOTING => {
                let (pivot, other) =
                    (N::select(swap, lower, self.diag), N::select(swap, self.diag, lower));
                (Step::SwapAndSubtract(swap, other.over(Divisor::new(pivot))), pivot)
            }
            _ => {
                let rotation = Rotation::new(self.diag, lower);
                (Step::Rotate(rotation), rotation.turn(self.diag, lower).0)
            }
        };
        if MODE != HOPEFUL {
            findings.judge(pivot);
        }
        let ((next, diag), (far, filled)) =
            (step.apply(self.upper, diag), step.apply(N::zero(), upper));
        let upper = match MODE {
            HOPEFUL => upper,
            PIVOTING => N::select(swap, filled, upper),
            _ => filled,
        };
        *self = Self { diag, upper };
        let (divisor, sound) =
            (Divisor::new(pivot), N::Real::and(N::Real::not(swap), pivot.is_ordinary()));
        Pivoted { step, divisor, next: next.over(divisor), far: far.over(divisor), sound }
    }
}

impl<N: Number> Pivoted<N> {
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
    fn start(&mut self, panels: &Panels<N>) {
        for (group, carried) in self.carried.iter_mut().enumerate() {
            let band = group.min(panels.band_vectors - 1);
            *carried = [panels.diag[band], panels.upper[band], panels.rhs[group]];
            if panels.strip.rows == 1 {
                // The corners of a periodic system of one row lie on its diagonal.
                carried[0] = carried[0].plus(panels.lower[band].plus(carried[1]));
            }
        }
    }

    /// Takes in a block of rows. Returns whether `HOPEFUL` was right to hope.
    #[inline(always)]
    fn descend<const MODE: u8>(&mut self, panels: &mut Panels<N>, block: &Range<usize>) -> bool {
        N::Real::vectorize(
            #[inline(always)]
            || match panels.band_vectors == panels.vectors {
                true => self.descend_with::<MODE, false>(panels, block),
                false => self.descend_with::<MODE, true>(panels, block),
            },
        )
    }

    /// Goes down one vector of matrices at a time, with the carried row in registers. With `SHARED`
    /// there is only one, and each of its steps serves all the right sides.
    #[inline(always)]
    fn descend_with<const MODE: u8, const SHARED: bool>(
        &mut self,
        panels: &mut Panels<N>,
        block: &Range<usize>,
    ) -> bool {
        let (vectors, may_swap) = (panels.vectors, panels.job.problem.method != Method::Thomas);
        let (bands, first) = (if SHARED { 1 } else { vectors }, block.start.max(1));
        let (skipped, len) = (first - block.start, (block.end - first) * bands);
        let (lower, diag) =
            (&panels.lower[skipped * bands..][..len], &panels.diag[skipped * bands..][..len]);
        let (upper, next) =
            (&panels.upper[skipped * bands..][..len], &mut self.next[(first - 1) * bands..][..len]);
        let sides = if SHARED { len * vectors } else { len };
        let (rhs, x) = (
            &panels.rhs[skipped * vectors..][..sides],
            &mut self.x[(first - 1) * vectors..][..sides],
        );
        let rivalry = N::Real::of(if may_swap { 1.0 } else { 0.0 });
        let mut sound = rivalry.eq(rivalry);

        for band in 0..bands {
            let [diag_above, upper_above, mut side] = self.carried[band];
            let mut carried = Carried { diag: diag_above, upper: upper_above };
            let (mut cursor, mut at) = (panels.prefetch.from::<N>(first, band), band);
            while at < len {
                let row = carried.absorb::<MODE>(
                    [lower[at], diag[at], upper[at]],
                    rivalry,
                    &mut panels.findings[band],
                );
                next[at] = row.next;
                if MODE == HOPEFUL {
                    sound = N::Real::and(sound, row.sound);
                } else if may_swap {
                    self.far[(first - 1) * bands + at] = row.far;
                }
                if SHARED {
                    let (rhs, x) =
                        (&rhs[at * vectors..][..vectors], &mut x[at * vectors..][..vectors]);
                    for (group, [.., side]) in self.carried[..vectors].iter_mut().enumerate() {
                        cursor.fetch_side::<N>(group);
                        x[group] = row.side(side, rhs[group]);
                    }
                } else {
                    x[at] = row.side(&mut side, rhs[at]);
                }
                cursor.advance::<N>();
                at += bands;
            }
            self.carried[band] =
                [carried.diag, carried.upper, if SHARED { self.carried[band][2] } else { side }];
        }
        !N::Real::any(N::Real::not(sound))
    }

    #[inline(always)]
    fn finish(&mut self, panels: &mut Panels<N>) {
        let vectors = panels.vectors;
        let (last, beyond) = self.x[(panels.strip.rows - 1) * vectors..].split_at_mut(vectors);
        beyond.fill(N::zero());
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

    /// Substitutes upwards through `rows`, all of which have entries in `far` if `FAR` is set.
    #[inline(always)]
    fn ascend<const FAR: bool>(&mut self, rows: Range<usize>, vectors: usize, bands: usize) {
        if rows.is_empty() {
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
