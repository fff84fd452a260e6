//! Runs the strips of a solve by [`window`]s over all threads, and checks the seams between them.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use super::drive::Passes;
use super::number::{Complex, Number, Real};
use super::panels::{Arena, Panels};
use super::window;
use crate::memory::Shared;
use crate::parallel;
use crate::simd::{self, Float, Vector};

/// A solve by [`window`]s, with their plan. It tells whether it has worked; if not, the output holds
/// nothing of use. It reports no info, which is zero if it has.
pub(super) struct Attempt<'a, T>(pub Passes<'a, T>);

impl<T: Float> simd::Routine<T> for Attempt<'_, T> {
    type Output = bool;

    fn run<V: Vector<Lane = T>>(self) -> bool {
        if self.0.job.problem.complex {
            self.run_with::<Complex<V>>()
        } else {
            self.run_with::<Real<V>>()
        }
    }
}

impl<T: Float> Attempt<'_, T> {
    fn run_with<N: Number<Real: Vector<Lane = T>>>(self) -> bool {
        let Passes { job, plan, workspace } = self.0;
        let (seams, scratch) = workspace.split_at_mut(plan.records);
        seams.fill(MaybeUninit::new(T::zero()));
        // The upper sides of all seams, then the lower ones, each in the order of their strips.
        let (across, vectors) = (plan.strips_across(), plan.width / N::Real::LANES);
        let side = (plan.strips() - across) * vectors;
        // SAFETY: they have just been filled, and any bits are valid numbers.
        let seams = &mut unsafe { seams.align_to_mut::<[N; window::SEAM_NUMBERS]>() }.1[..2 * side];
        let (shared, dropped) = (Shared::new(seams), AtomicBool::new(false));
        parallel::for_ranges(
            plan.strips(),
            plan.workers,
            scratch,
            plan.scratch,
            &|strips, scratch| {
                // SAFETY: any bits are valid numbers, and every piece of an arena is written before it is read.
                let (_, room, _) = unsafe { scratch.align_to_mut::<N::Real>() };
                for index in strips.take_while(|_| !dropped.load(Ordering::Relaxed)) {
                    let above = index.checked_sub(across).map(|seam| side + seam * vectors);
                    let below = Some(index * vectors).filter(|&at| at < side);
                    let side_at = |at: usize| {
                        // SAFETY: `at` checks the bounds, and each side of a seam belongs to one strip.
                        unsafe { std::slice::from_raw_parts_mut(shared.at(at, vectors), vectors) }
                    };
                    let seams = [above, below].map(|at| at.map(side_at).unwrap_or_default());
                    let (strip, own) = plan.with_halo(index, window::halo(size_of::<T>()));
                    let arena = &mut Arena(&mut *room);
                    let panels = &mut Panels::<N>::new(job, strip, plan.block, arena);
                    let worked = N::Real::vectorize(
                        #[inline(always)]
                        || window::attempt(panels, own, seams, &dropped, arena),
                    );
                    dropped.fetch_or(!worked, Ordering::Relaxed);
                }
            },
        );
        let (upper, lower) = seams.split_at(side);
        !dropped.into_inner() && window::same_bits(upper.as_flattened(), lower.as_flattened())
    }
}
