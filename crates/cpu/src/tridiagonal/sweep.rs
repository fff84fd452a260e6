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
    /// The row that is being reduced: its diagonal, upper entry and right side, one after another.
    carried: &'a mut [N],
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
        carried: arena.take(3 * vectors),
    };
    let saved: &mut [N] = arena.take(3 * vectors);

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
        let inner = block.start..block.end.min(rows - 1);
        match band_vectors == vectors {
            true => triangle.ascend::<false>(inner, vectors, careful),
            false => triangle.ascend::<true>(inner, vectors, careful),
        }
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

impl<N: Number> Triangle<'_, N> {
    #[inline(always)]
    fn start(&mut self, panels: &Panels<N>) {
        let vectors = panels.vectors;
        for group in 0..vectors {
            let band = group.min(panels.band_vectors - 1);
            let (diag, upper) = (panels.diag[band], panels.upper[band]);
            // The corners of a periodic system of one row lie on its diagonal.
            self.carried[group] = if panels.strip.rows == 1 {
                diag.plus(panels.lower[band].plus(upper))
            } else {
                diag
            };
            self.carried[vectors + group] = upper;
            self.carried[2 * vectors + group] = panels.rhs[group];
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

    #[inline(always)]
    fn descend_with<const MODE: u8, const SHARED: bool>(
        &mut self,
        panels: &mut Panels<N>,
        block: &Range<usize>,
    ) -> bool {
        let (vectors, may_swap) = (panels.vectors, panels.job.problem.method != Method::Thomas);
        let bands = if SHARED { 1 } else { vectors };
        let (diags, rest) = self.carried.split_at_mut(vectors);
        let (uppers, sides) = rest.split_at_mut(vectors);
        let (diags, uppers, sides) =
            (&mut diags[..bands], &mut uppers[..bands], &mut sides[..vectors]);
        // Thomas' algorithm compares each pivot with nothing.
        let rivalry = N::Real::of(if may_swap { 1.0 } else { 0.0 });
        let mut sound = N::Real::zero().eq(N::Real::zero());

        for row in block.start.max(1)..block.end {
            let at = (row - block.start) * bands;
            let (lower, diag, upper) = (
                &panels.lower[at..][..bands],
                &panels.diag[at..][..bands],
                &panels.upper[at..][..bands],
            );
            let rhs = &panels.rhs[(row - block.start) * vectors..][..vectors];
            let x = &mut self.x[(row - 1) * vectors..][..vectors];
            let next = &mut self.next[(row - 1) * bands..][..bands];
            for band in 0..bands {
                let (carried, new) = (diags[band], lower[band]);
                let swap = (new.size() * rivalry).gt(carried.size());
                let (step, pivot) = match MODE {
                    HOPEFUL => (Step::Subtract(new.over(Divisor::new(carried))), carried),
                    PIVOTING => {
                        let (pivot, other) =
                            (N::select(swap, new, carried), N::select(swap, carried, new));
                        (Step::SwapAndSubtract(swap, other.over(Divisor::new(pivot))), pivot)
                    }
                    _ => {
                        let rotation = Rotation::new(carried, new);
                        (Step::Rotate(rotation), rotation.turn(carried, new).0)
                    }
                };
                let divisor = Divisor::new(pivot);
                let pivot_next;
                (pivot_next, diags[band]) = step.apply(uppers[band], diag[band]);
                next[band] = pivot_next.over(divisor);
                uppers[band] = upper[band];
                if MODE == HOPEFUL {
                    sound =
                        N::Real::and(sound, N::Real::and(N::Real::not(swap), pivot.is_ordinary()));
                } else {
                    panels.findings[band].judge(pivot);
                    let (pivot_far, filled) = step.apply(N::zero(), upper[band]);
                    uppers[band] = if MODE == PIVOTING {
                        N::select(swap, filled, upper[band])
                    } else {
                        filled
                    };
                    if may_swap {
                        self.far[(row - 1) * bands + band] = pivot_far.over(divisor);
                    }
                }
                for group in if SHARED { 0..vectors } else { band..band + 1 } {
                    let pivot_side;
                    (pivot_side, sides[group]) = step.apply(sides[group], rhs[group]);
                    x[group] = pivot_side.over(divisor);
                }
            }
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
            let mut findings =
                Findings { driven: panels.findings[group].driven, ..panels.findings[band] };
            findings.judge(self.carried[band]);
            last[group] = findings
                .spoil(self.carried[2 * vectors + group].over(Divisor::new(self.carried[band])));
            panels.findings[group] = findings;
        }
    }

    #[inline(always)]
    fn ascend<const SHARED: bool>(&mut self, rows: Range<usize>, vectors: usize, careful: usize) {
        let bands = if SHARED { 1 } else { vectors };
        for row in rows.rev() {
            let (x, below) = self.x[row * vectors..].split_at_mut(vectors);
            let (x_next, x_far) = (&below[..vectors], &below[vectors..][..vectors]);
            let next = &self.next[row * bands..][..bands];
            if row < careful {
                for group in 0..vectors {
                    x[group] =
                        x[group].minus_product(next[if SHARED { 0 } else { group }], x_next[group]);
                }
                continue;
            }
            let far = &self.far[row * bands..][..bands];
            for group in 0..vectors {
                let band = if SHARED { 0 } else { group };
                // A lane that swapped nothing gets the bits that it would among others like it.
                let reduced = N::select(
                    far[band].is_zero(),
                    x[group],
                    x[group].minus_product(far[band], x_far[group]),
                );
                x[group] = reduced.minus_product(next[band], x_next[group]);
            }
        }
    }
}
