//! One step of elimination in whole systems: without swaps, with them, or by a rotation.
//!
//! Partial pivoting that swaps no rows is Thomas' algorithm, to the bit. So `Auto`, `Lu` and `Thomas`
//! all start with steps that cannot swap, and only note whether they should have.

use super::number::{Divisor, Findings, Mask, Number, Rotation};
use super::panels::Block;
use crate::simd::Vector;

pub(super) const HOPEFUL: u8 = 0;
pub(super) const PIVOTING: u8 = 1;
pub(super) const ROTATING: u8 = 2;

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
pub(super) struct Descent<N: Number> {
    pub entries: Block<N>,
    /// The block's first row.
    pub first: usize,
    /// 1 if rows may swap, and 0 if not.
    pub rivalry: N::Real,
}

/// One row of the triangular system, and how to find its right side.
pub(super) struct Pivoted<N: Number> {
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
    pub unsafe fn absorb<const MODE: u8>(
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
    pub fn keep<const MODE: u8>(&self, next: &mut N, far: Option<&mut N>, sound: &mut Mask<N>) {
        *next = self.next;
        if MODE == HOPEFUL {
            *sound = N::Real::and(*sound, self.sound);
        } else if let Some(far) = far {
            *far = self.far;
        }
    }

    /// The right side of this row. `carried` becomes that of the row below.
    #[inline(always)]
    pub fn side(&self, carried: &mut N, new: N) -> N {
        let own;
        (own, *carried) = self.step.apply(*carried, new);
        own.over(self.divisor)
    }
}
