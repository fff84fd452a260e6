//! The kernels that each routine launches.

use batchlin_core::tridiagonal::{Problem, Routine};
use batchlin_core::{Element, Error, Result};
use batchlin_kernels::Kernel;
use batchlin_kernels::tridiagonal::{DETERMINANT, PRODUCT, SEGMENTS, SOLVE};
use cudarc::driver::CudaStream;

use super::arguments::{self, Arguments, Phase, Tiling};
use super::plan::{Plan, is_interleaved};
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
            .with("INTERLEAVED", is_interleaved(self.problem))
    }

    /// How often a routine for determinants differentiates.
    fn order(&self) -> Option<usize> {
        let routines = [Routine::LogDet, Routine::LogDetGradient, Routine::LogDetCurvature];
        routines.iter().position(|&routine| routine == self.routine)
    }

    /// The plan of a solve on a GPU of this compute capability.
    fn plan(&self, arch: u32) -> Plan {
        Plan::new(
            self.problem,
            self.element,
            matches!(self.routine, Routine::Solve { .. }),
            arch >= 90,
        )
    }

    fn level_variant(&self, plan: &Plan, level: usize) -> Variant {
        let threads = plan.levels[level].capacity();
        let gradient = level == 0 && matches!(self.routine, Routine::SolveBackward { .. });
        self.variant(if level == 0 { &SOLVE } else { &SEGMENTS })
            .with("METHOD", self.problem.method as i64)
            .with("GRADIENT", gradient)
            .with("SIDES", plan.sides)
            .with("CLUSTER", plan.levels[level].cluster)
            .with("SLOTS", plan.levels[level].slots())
            .with("ROWS", plan.rows)
            .with("THREADS", threads)
            .with("BLOCKS", (plan.resident / threads).max(1))
    }

    /// Writes which kernel runs, and how a solve is cut into tiles.
    pub fn describe(&self, arch: u32, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.order() {
            Some(_) => f.write_str(DETERMINANT.entry),
            None if self.routine == Routine::Product => f.write_str(PRODUCT.entry),
            None => write!(f, "{} {:?}", SOLVE.entry, self.plan(arch)),
        }
    }

    pub fn workspace_bytes(&self) -> usize {
        match self.order() {
            _ if self.routine == Routine::Product => 0,
            Some(0) => 0,
            // A minor is an exponent, and a value for each order.
            Some(order) => (self.problem.rows * self.problem.count).saturating_mul(8 * (1 + order)),
            None => self.plan(0).workspace_bytes(),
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
                let plan = self.plan(Limits::of(stream.context())?.arch);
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
        let groups = plan.families.div_ceil(level.width);
        let grid = Grid {
            blocks: groups * level.tiles(),
            threads: level.threads(),
            shared: plan.shared_bytes(level),
        };
        let pass = |phase| {
            // `launch` refuses a grid whose sides do not fit.
            let tiling = Tiling {
                leaf_records,
                tile_records,
                families: plan.families as u64,
                sharing: self.problem.sharing as u64,
                leaves,
                tiles: level.tiles() as u32,
                groups: groups as u32,
                leaves_per_tile: level.depth as u32,
                log_systems: level.width.ilog2(),
                phase,
                inverse: (1u32 << 20).div_ceil(level.depth as u32),
                unused: 0,
            };
            // SAFETY: these are the kernel's arguments; the caller vouches for the buffers.
            unsafe { launch(stream, &variant, grid, &Arguments(buffers, tiling)) }
        };
        let Some(above) = plan.levels.get(index + 1) else { return pass(Phase::Whole) };
        pass(Phase::Reduce)?;
        let rest = tile_records + plan.record_bytes(above) as u64;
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

    fn variations(rows: usize, count: usize) -> impl Iterator<Item = Problem> {
        let real = Interleaved::new(rows, count);
        [real, real.complex()].into_iter().flat_map(move |systems| {
            [(count, 1), (count, count), (1, 1), (1, count)].map(|(neighbours, sharing)| {
                let mut problem = systems.problem("test").unwrap();
                (problem.neighbours, problem.sharing) = (neighbours, sharing);
                problem
            })
        })
    }

    #[test]
    fn blocks_fit_every_device_and_the_workspace_is_smaller_than_a_band() {
        let lengths = (1..3000).chain((3000..70_000).step_by(61)).chain([1 << 20, (1 << 33) + 1]);
        let problems =
            lengths.flat_map(|rows| [1, 2, 7, 1000].map(|count| variations(rows, count))).flatten();
        for problem in problems {
            for element in [Element::F16, Element::F32, Element::F64] {
                let launches = Launches {
                    routine: Routine::Solve { info: false },
                    problem: &problem,
                    element,
                };
                for limits in Limits::TESTED {
                    let plan = launches.plan(limits.arch);
                    assert!(plan.workspace_bytes() <= launches.workspace_bytes(), "{plan:?}");
                    assert!(
                        plan.workspace_bytes() < problem.rows * problem.count * plan.number_bytes,
                        "{plan:?}"
                    );
                    for level in &plan.levels {
                        assert!(level.threads() <= plan.resident, "{plan:?}");
                        assert!(plan.shared_bytes(level) <= limits.shared_per_block, "{plan:?}");
                        assert!(level.cluster <= level.leaves, "{plan:?}");
                    }
                }
            }
        }
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn nvrtc_compiles_every_kernel() {
        let systems = Interleaved::new(1024, 1024);
        let cases = [
            (Element::F32, systems, 1024, Routine::Solve { info: true }),
            (Element::F64, systems.method(Method::Qr).complex(), 1, Routine::Solve { info: false }),
            (
                Element::F16,
                systems.method(Method::Thomas),
                1,
                Routine::SolveBackward { bands: [true; 3] },
            ),
        ];
        for ((element, systems, sharing, routine), limits) in
            cases.into_iter().flat_map(|case| Limits::TESTED.map(|limits| (case, limits)))
        {
            let mut problem = systems.problem("test").unwrap();
            problem.sharing = sharing;
            let launches = Launches { routine, problem: &problem, element };
            let plan = launches.plan(limits.arch);
            let mut variants: Vec<_> =
                (0..plan.levels.len()).map(|level| launches.level_variant(&plan, level)).collect();
            variants.push(launches.variant(&PRODUCT));
            if !problem.complex {
                variants.extend(
                    (0..3).map(|order| launches.variant(&DETERMINANT).with("ORDER", order)),
                );
            }
            for variant in variants {
                assert!(!variant.compile(&limits).unwrap().is_empty());
            }
        }
    }
}
