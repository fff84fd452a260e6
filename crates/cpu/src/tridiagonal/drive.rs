//! Runs solves and products: the passes of a plan, over all threads.

use std::mem::MaybeUninit;

use batchlin_core::spans;
use batchlin_core::tridiagonal::{Problem, Routine};

use super::arena::Arena;
use super::number::{Complex, Number, Real};
use super::operand::Job;
use super::panels::Panels;
use super::partition::{self, Record, Run};
use super::plan::{Kernel, Plan};
use super::regime::Setting;
use super::{attempt, sweep};
use crate::memory::Shared;
use crate::parallel;
use crate::simd::{self, Float, Vector};

/// About the cycles that merging and splitting a chunk's record takes.
const RECORD_COST: usize = 400;

type StripWork<'w, N> =
    dyn for<'a> Fn(&mut Panels<'a, N>, &mut Arena<'a, <N as Number>::Real>) + Sync + 'w;

pub(super) fn setting<T: Float>(routine: Routine, problem: &Problem) -> Setting<'_> {
    struct Lanes;
    impl<T> simd::Routine<T> for Lanes {
        type Output = usize;
        fn run<V: Vector<Lane = T>>(self) -> usize {
            V::LANES
        }
    }
    Setting { routine, problem, lanes: simd::dispatch::<T, _>(Lanes), bytes: size_of::<T>() }
}

/// A job with the workspace that its plan asks for. Running it tells whether it has worked, which
/// only [`Kernel::Windows`] may not.
pub(super) struct Passes<'a, T> {
    pub job: &'a Job<'a>,
    pub plan: Plan,
    pub workspace: &'a mut [MaybeUninit<T>],
}

impl<T: Float> simd::Routine<T> for Passes<'_, T> {
    type Output = bool;

    fn run<V: Vector<Lane = T>>(self) -> bool {
        if self.job.problem.complex {
            self.run_with::<Complex<V>>()
        } else {
            self.run_with::<Real<V>>()
        }
    }
}

impl<T: Float> Passes<'_, T> {
    fn run_with<N: Number<Real: Vector<Lane = T>>>(self) -> bool {
        let (routine, problem) = (self.job.routine, self.job.problem);
        let _span = spans::tridiagonal(
            (self.job.op, routine),
            problem,
            self.job.diag.element,
            "cpu",
            &self.plan,
        )
        .entered();
        match self.plan.kernel {
            Kernel::Windows => return attempt::run::<N>(self.job, &self.plan, self.workspace),
            _ => self.run_passes::<N>(),
        }
        true
    }

    fn run_passes<N: Number<Real: Vector<Lane = T>>>(self) {
        let Self { job, plan, workspace } = self;
        let (records, scratch) = workspace.split_at_mut(plan.records);
        let mut for_strips = |work: &StripWork<N>| {
            plan.for_strips::<N::Real>(scratch, &|index, room| {
                let mut arena = Arena(room);
                work(&mut Panels::new(job, plan.strip(index), plan.block, &mut arena), &mut arena)
            });
        };
        /// One pass over all strips, compiled with the vector instructions.
        macro_rules! pass {
            (|$panels:ident, $arena:pat_param| $work:expr) => {
                for_strips(&|$panels, $arena| {
                    N::Real::vectorize(
                        #[inline(always)]
                        || $work,
                    )
                })
            };
        }

        if plan.kernel == Kernel::Product {
            return pass!(|panels, _| panels.multiply());
        }
        if plan.kernel == Kernel::Sweep {
            return pass!(|panels, arena| sweep::solve(panels, plan.stage, arena));
        }

        // SAFETY: a record is made of plain `T`s, and the first pass writes each before it is read.
        let records =
            Shared::uninit(unsafe { records.align_to_mut::<MaybeUninit<Record<N::Single>>>() }.1);
        if plan.chunks > 1 {
            pass!(|panels, arena| {
                let run = Run::reduce::<false>(panels, arena);
                for lane in 0..panels.strip.lanes {
                    // SAFETY: the chunk belongs to this strip.
                    unsafe {
                        records
                            .at(plan.record(&panels.strip, lane), 1)
                            .write(run.export(panels, lane))
                    };
                }
            });
            let workers = parallel::workers(job.problem.count, plan.chunks * RECORD_COST);
            parallel::for_ranges::<()>(job.problem.count, workers, &mut [], 0, &|systems, _| {
                for system in systems {
                    // SAFETY: the system, and so its records, belong to this thread.
                    unsafe {
                        let own = std::slice::from_raw_parts_mut(
                            records.at(system * plan.chunks, plan.chunks),
                            plan.chunks,
                        );
                        job.report(system, partition::solve_records(job.problem.method, own));
                    }
                }
            });
        }
        pass!(|panels, arena| {
            let mut run = Run::reduce::<true>(panels, arena);
            if plan.chunks == 1 {
                run.close(panels);
            } else {
                for lane in 0..panels.strip.lanes {
                    // SAFETY: this pass only reads records.
                    run.import(panels, lane, unsafe {
                        &*records.at(plan.record(&panels.strip, lane), 1)
                    });
                }
            }
            run.substitute(panels);
        });
    }
}
