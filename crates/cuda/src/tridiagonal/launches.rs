//! The kernels that each routine launches.

use batchlin_core::tridiagonal::{Problem, Routine};
use batchlin_core::{Element, Error, Result};
use batchlin_kernels::Kernel;
use batchlin_kernels::tridiagonal::{DETERMINANT, PRODUCT, SEGMENTS, SOLVE};
use cudarc::driver::CudaStream;

use super::arguments::{self, Arguments, Phase, Tiling};
use super::plan::Plan;
use crate::runtime::{Grid, Limits, Variant, launch};

/// The threads of a block that has one entry each.
const ENTRY_THREADS: usize = 256;
/// The threads of a block that has one system each: few, so that a small batch spreads out.
const SYSTEM_THREADS: usize = 64;

/// A routine on a problem that has something to compute.
pub(super) struct Launches<'a> {
    pub routine: Routine,
    pub problem: &'a Problem,
    pub element: Element,
}

impl Launches<'_> {
    fn variant(&self, kernel: &'static Kernel) -> Variant {
        Variant::of(kernel)
            .with("STORED", self.element as i64)
            .with("REAL", self.element.compute() as i64)
            .with("COMPLEX", self.problem.complex)
    }

    /// How often a routine for determinants differentiates.
    fn order(&self) -> Option<usize> {
        let routines = [Routine::LogDet, Routine::LogDetGradient, Routine::LogDetCurvature];
        routines.iter().position(|&routine| routine == self.routine)
    }

    fn level_variant(&self, plan: &Plan, level: usize) -> Variant {
        let threads = plan.levels[level].capacity();
        let gradient = level == 0 && matches!(self.routine, Routine::SolveBackward { .. });
        self.variant(if level == 0 { &SOLVE } else { &SEGMENTS })
            .with("METHOD", self.problem.method as i64)
            .with("GRADIENT", gradient)
            .with("PREFETCH", level == 0 && plan.prefetches)
            .with("ROWS", plan.rows)
            .with("THREADS", threads)
            .with("BLOCKS", (plan.resident / threads).max(1))
    }

    pub fn workspace_bytes(&self) -> usize {
        match self.order() {
            _ if self.routine == Routine::Product => 0,
            Some(0) => 0,
            // A minor is an exponent, and a value for each order.
            Some(order) => (self.problem.rows * self.problem.count).saturating_mul(8 * (1 + order)),
            None => Plan::new(self.problem, self.element).workspace_bytes(self.problem.count),
        }
    }

    /// # Safety
    /// `buffers` describes this problem, and they and the workspace are as long as it needs.
    pub unsafe fn queue(
        &self,
        stream: &CudaStream,
        buffers: arguments::Problem,
        workspace: u64,
    ) -> Result<()> {
        let Problem { rows, count, neighbours, .. } = *self.problem;
        let (variant, items, threads, own) = match self.order() {
            Some(order) => {
                (self.variant(&DETERMINANT).with("ORDER", order), count, SYSTEM_THREADS, workspace)
            }
            None if self.routine == Routine::Product => {
                (self.variant(&PRODUCT), rows * count, ENTRY_THREADS, neighbours as u64)
            }
            None => {
                let plan = Plan::new(self.problem, self.element);
                // SAFETY: the caller vouches for the buffers.
                return unsafe { self.solve_from(0, &plan, stream, buffers, [0, workspace]) };
            }
        };
        let grid = Grid { blocks: items.div_ceil(threads), threads, shared: 0 };
        // SAFETY: both kernels take the problem and one 64-bit value; the caller vouches for the rest.
        unsafe { launch(stream, &variant, grid, &Arguments(buffers, own)) }
    }

    /// Queues one level, around those above it.
    ///
    /// # Safety
    /// As for `queue`. The records of the level's leaves, and of all levels above, are at `records`.
    unsafe fn solve_from(
        &self,
        index: usize,
        plan: &Plan,
        stream: &CudaStream,
        buffers: arguments::Problem,
        [leaf_records, tile_records]: [u64; 2],
    ) -> Result<()> {
        let (level, variant) = (&plan.levels[index], self.level_variant(plan, index));
        let Ok(leaves) = u32::try_from(level.leaves) else {
            let expected = format!("at most {} rows", u32::MAX as usize * plan.rows);
            return Err(Error::argument("tridiagonal solve", "b", expected, self.problem.rows));
        };
        let groups = self.problem.count.div_ceil(level.width);
        let grid = Grid {
            blocks: groups * level.tiles(),
            threads: level.threads(),
            shared: plan.shared_bytes(level),
        };
        let lookahead = match index {
            0 if plan.prefetches => (Limits::of(stream.context())?.multiprocessors
                * level.width
                * super::plan::tune("AHEAD", 4)
                / 4)
            .next_multiple_of(4 * level.width) as u32,
            _ => 0,
        };
        let pass = |phase| {
            // `launch` refuses a grid whose sides do not fit.
            let tiling = Tiling {
                leaf_records,
                tile_records,
                leaves,
                tiles: level.tiles() as u32,
                groups: groups as u32,
                leaves_per_tile: level.depth as u32,
                log_systems: level.width.ilog2(),
                phase,
                inverse: (1u32 << 20).div_ceil(level.depth as u32),
                lookahead,
            };
            // SAFETY: these are the kernel's arguments; the caller vouches for the buffers.
            unsafe { launch(stream, &variant, grid, &Arguments(buffers, tiling)) }
        };
        let Some(above) = plan.levels.get(index + 1) else { return pass(Phase::Whole) };
        pass(Phase::Reduce)?;
        let rest = tile_records + plan.record_bytes(above, self.problem.count) as u64;
        // SAFETY: the workspace holds the records of each level after those of the one before.
        unsafe { self.solve_from(index + 1, plan, stream, buffers, [tile_records, rest]) }?;
        pass(Phase::Finish)
    }
}

#[cfg(test)]
mod tests {
    use batchlin_core::tridiagonal::Method;
    use batchlin_core::tridiagonal::api::Interleaved;

    use super::*;

    #[test]
    fn blocks_fit_every_device_and_the_workspace_is_smaller_than_a_band() {
        for element in [Element::F16, Element::F32, Element::F64] {
            for rows in (1..5000).chain([1 << 20, (1 << 33) + 1]) {
                for count in [1, 2, 7, 1000] {
                    let real = Interleaved::new(rows, count);
                    for problem in
                        [real, real.complex()].map(|systems| systems.problem("test").unwrap())
                    {
                        let plan = Plan::new(&problem, element);
                        assert!(
                            plan.workspace_bytes(count) < rows * count * plan.number_bytes,
                            "{plan:?}"
                        );
                        for level in &plan.levels {
                            assert!(level.threads() <= plan.resident, "{plan:?}");
                            assert!(
                                plan.shared_bytes(level) <= Limits::TESTED[0].shared_per_block,
                                "{plan:?}"
                            );
                        }
                    }
                }
            }
        }
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn nvrtc_compiles_every_kernel() {
        let long = Interleaved::new(1 << 20, 4);
        let cases = [
            (Element::F32, long, Routine::Solve { info: true }),
            (Element::F64, long.method(Method::Qr).complex(), Routine::Solve { info: false }),
            (
                Element::F16,
                long.method(Method::Thomas),
                Routine::SolveBackward { bands: [true; 3] },
            ),
        ];
        for (element, systems, routine) in cases {
            let problem = systems.problem("test").unwrap();
            let (launches, plan) =
                (Launches { routine, problem: &problem, element }, Plan::new(&problem, element));
            let mut variants = vec![
                launches.level_variant(&plan, 0),
                launches.level_variant(&plan, 1),
                launches.variant(&PRODUCT),
            ];
            if !problem.complex {
                variants.extend(
                    (0..3).map(|order| launches.variant(&DETERMINANT).with("ORDER", order)),
                );
            }
            for variant in variants {
                for limits in Limits::TESTED {
                    assert!(!variant.compile(limits.arch).unwrap().is_empty());
                }
            }
        }
    }
}
