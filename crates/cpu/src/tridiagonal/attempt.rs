//! Runs the strips of a solve by [`window`]s over all threads, and checks the seams between them.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use super::arena::Arena;
use super::number::Number;
use super::operand::Job;
use super::panels::Panels;
use super::plan::Plan;
use super::window;
use crate::memory::Shared;
use crate::simd::Vector;

type Lane<N> = <<N as Number>::Real as Vector>::Lane;

/// Returns whether it has worked; if not, the output holds nothing of use. It reports no info, which
/// is zero if it has.
pub(super) fn run<N: Number>(
    job: &Job,
    plan: &Plan,
    workspace: &mut [MaybeUninit<Lane<N>>],
) -> bool {
    let (seams, scratch) = workspace.split_at_mut(plan.records);
    seams.fill(MaybeUninit::new(num_traits::zero()));
    // The upper sides of all seams, then the lower ones, each in the order of their strips.
    let (across, vectors) = (plan.strips_across(), plan.width / N::Real::LANES);
    let side = (plan.strips() - across) * vectors;
    // SAFETY: they have just been filled, and any bits are valid numbers.
    let seams = &mut unsafe { seams.align_to_mut::<[N; window::SEAM_NUMBERS]>() }.1[..2 * side];
    let (shared, dropped) = (Shared::new(seams), AtomicBool::new(false));
    plan.for_strips::<N::Real>(scratch, &|index, room| {
        let mut arena = Arena(room);
        if dropped.load(Ordering::Relaxed) {
            return;
        }
        let above = index.checked_sub(across).map(|seam| side + seam * vectors);
        let below = Some(index * vectors).filter(|&at| at < side);
        let side_at = |at: usize| {
            // SAFETY: `at` checks the bounds, and each side of a seam belongs to one strip.
            unsafe { std::slice::from_raw_parts_mut(shared.at(at, vectors), vectors) }
        };
        let seams = [above, below].map(|at| at.map(side_at).unwrap_or_default());
        let (strip, own) = plan.with_halo(index, window::halo(size_of::<Lane<N>>()));
        let panels = &mut Panels::<N>::new(job, strip, plan.block, &mut arena);
        let worked = N::Real::vectorize(
            #[inline(always)]
            || window::attempt(panels, own, seams, &dropped, &mut arena),
        );
        if !worked {
            dropped.store(true, Ordering::Relaxed);
        }
    });
    let (upper, lower) = seams.split_at(side);
    !dropped.into_inner() && window::same_bits(upper.as_flattened(), lower.as_flattened())
}
