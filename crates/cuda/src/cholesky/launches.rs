//! The launches of each regime.

use batchlin_core::ops::cholesky::{Problem, Task};
use batchlin_core::ops::product::{self, Factor};
use batchlin_core::{Batch, Element, Matrices, Operand, Result};
use batchlin_kernels::Kernel;
use batchlin_kernels::cholesky::{BELOW, DIAGONAL, ON_CHIP, TRIANGLE};

use super::regime::{PANEL, Regime, Teams};
use crate::runtime::{Grid, Queue, Variant};
use crate::tile::{Placed, Staged, View};

pub(super) struct Operands {
    pub a: Placed,
    pub b: Option<Placed>,
    pub grad: Option<Placed>,
    /// The addresses of the two results and of info, or 0.
    pub outputs: [u64; 3],
}

/// Mirrors `cholesky/job.cuh`.
#[repr(C)]
struct Arguments {
    sizes: [u64; 4],
    outputs: [u64; 3],
    views: [View; 3],
}

/// One launch's view of the problem.
struct Step<'a> {
    problem: &'a Problem,
    operands: &'a Operands,
    task: Task,
    /// The matrices that it reads, and their first row in the whole.
    a: Placed,
    start: usize,
}

impl Step<'_> {
    fn variant(&self, kernel: &'static Kernel) -> Variant {
        let element = |own: &Option<Placed>| own.as_ref().map_or(Element::F32, |own| own.element);
        let [result, second] =
            self.problem.results.map(|own| own.unwrap_or(self.problem.compute()));
        Variant::of(kernel)
            .with("TASK_CODE", self.task as u8)
            .with("COMPUTE_TYPE", self.problem.compute() as u8)
            .with("A_TYPE", self.a.element as u8)
            .with("B_TYPE", element(&self.operands.b) as u8)
            .with("GRAD_TYPE", element(&self.operands.grad) as u8)
            .with("RESULT_TYPE", result as u8)
            .with("SECOND_TYPE", second as u8)
    }

    /// The square results.
    fn result(&self) -> Placed {
        let (count, n) = (self.problem.count(), self.problem.size());
        let at = usize::from(self.task == Task::SolveGrad);
        let element = self.problem.results[at].unwrap_or(self.problem.compute());
        Placed { address: self.operands.outputs[at], layout: Matrices::dense(count, n, n), element }
    }

    /// # Safety
    /// As for [`queue`], here and below.
    unsafe fn launch(&self, variant: &Variant, grid: Grid, queue: &mut impl Queue) -> Result<()> {
        let Self { problem, operands, .. } = *self;
        let view = |name, own: Option<&Placed>| {
            own.map_or(Ok(View::default()), |own| own.view(problem.op, name))
        };
        let arguments = Arguments {
            sizes: [problem.count(), problem.size(), problem.sides(), self.start]
                .map(|size| size as u64),
            outputs: operands.outputs,
            views: [
                view("a", Some(&self.a))?,
                view("b", operands.b.as_ref())?,
                view("gradient", operands.grad.as_ref())?,
            ],
        };
        // SAFETY: `Arguments` mirrors the kernels' struct, and the caller vouches for the addresses.
        unsafe { queue.launch(variant, grid, &arguments) }
    }

    unsafe fn on_chip(
        &self,
        teams: Teams,
        both_triangles: bool,
        queue: &mut impl Queue,
    ) -> Result<()> {
        let (Teams { team, tile, shared }, n) = (teams, self.a.layout.rows);
        let out = tile.code_for(&self.result().block([self.start; 2], [n; 2]));
        let grad = self.operands.grad.as_ref().filter(|_| self.task == Task::FactorGrad);
        let (threads, blocks) = (team * tile.slots, self.problem.count().div_ceil(tile.slots));
        let variant = self
            .variant(&ON_CHIP)
            .with("THREADS", threads)
            .with("TEAM", team)
            .with("A_LAYOUT", tile.code_for(&self.a))
            .with("GRAD_LAYOUT", grad.map_or(out, |grad| tile.code_for(grad)))
            .with("OUT_LAYOUT", out)
            .with("PAIRED", self.task == Task::SolveGrad && self.problem.results[1].is_some())
            .with("FACTORING", self.problem.factoring)
            .with("BOTH_TRIANGLES", both_triangles);
        // SAFETY: the caller vouches for the operands.
        unsafe { self.launch(&variant, Grid { blocks, threads, shared }, queue) }
    }

    unsafe fn triangle(&self, copies: bool, spoils: bool, queue: &mut impl Queue) -> Result<()> {
        const EACH: usize = 8;
        let variant = self
            .variant(&TRIANGLE)
            .with("EACH", EACH)
            .with("COPIES", copies)
            .with("SPOILS", spoils);
        let grid = Grid::of_threads(self.result().layout.span().div_ceil(EACH));
        // SAFETY: the caller vouches for the operands.
        unsafe { self.launch(&variant, grid, queue) }
    }

    /// Solves for the rows below the block `a`, and subtracts their products from the rest.
    unsafe fn eliminate(&self, queue: &mut impl Queue) -> Result<()> {
        const THREADS: usize = 64;
        let (l, end) = (self.result(), self.start + PANEL);
        let rows = self.problem.size() - end;
        let code = Staged::new([PANEL; 2], false, l.element).code_for(&self.a);
        let variant = self.variant(&BELOW).with("THREADS", THREADS).with("A_LAYOUT", code);
        let blocks = self.problem.count() * rows.div_ceil(THREADS);

        let (panel, rest) =
            (l.block([end, self.start], [rows, PANEL]), l.block([end; 2], [rows; 2]));
        let (a, b, element) = (panel.clone(), panel.transposed(), l.element);
        let factor = |own: &Placed| Factor {
            layout: own.layout.clone(),
            members: Batch::default(),
            element,
            slot: 0,
        };
        let update = &product::Problem {
            op: self.problem.op,
            a: factor(&a),
            b: factor(&b),
            addend: Some(Operand { layout: rest.layout.clone(), element }),
            scale: -1.0,
            gradient: None,
            mirrored: false,
            keep: None,
            result: element,
        };
        let mut plan = crate::product::Plan::with_threads(update, 128);
        plan.lower = true;
        let operands =
            crate::product::Operands { a, b, addend: Some(rest.clone()), result: rest, sums: 0 };
        // SAFETY: the blocks lie in the result, and each tile reads only its own entries of the addend.
        unsafe {
            self.launch(&variant, Grid { blocks, threads: THREADS, shared: 0 }, queue)?;
            crate::product::queue(update, &plan, operands, queue)
        }
    }
}

/// # Safety
/// The operands have the problem's layouts, and the outputs its lengths.
pub(super) unsafe fn queue(
    problem: &Problem,
    regime: Regime,
    operands: &Operands,
    queue: &mut impl Queue,
) -> Result<()> {
    if problem.is_empty() {
        return Ok(());
    }
    // The symmetric part is that of the transpose too.
    let (a, n) = (operands.a.clone(), problem.size());
    let a = if problem.factoring && a.is_turned() { a.transposed() } else { a };
    let whole = Step { problem, operands, task: problem.task, a, start: 0 };
    // SAFETY: the caller vouches for the operands.
    unsafe {
        match regime {
            Regime::OnChip(teams) => whole.on_chip(teams, true, queue),
            Regime::Diagonal => {
                let has_info = operands.outputs[2] != 0;
                let step =
                    Step { task: if has_info { Task::Adopt } else { Task::LogDet }, ..whole };
                let lanes = if n > 16 { 32 } else { 1 };
                let variant = step.variant(&DIAGONAL).with("OWNERS", lanes);
                step.launch(&variant, Grid::of_threads(problem.count() * lanes), queue)?;
                if has_info { step.triangle(true, true, queue) } else { Ok(()) }
            }
            Regime::Panels => {
                whole.triangle(true, false, queue)?;
                for start in (0..n).step_by(PANEL) {
                    let side = PANEL.min(n - start);
                    let step =
                        Step { a: whole.result().block([start; 2], [side; 2]), start, ..whole };
                    step.on_chip(Teams::new(side, Task::Factor, problem.compute()), false, queue)?;
                    if start + side < n {
                        step.eliminate(queue)?;
                    }
                }
                whole.triangle(false, true, queue)
            }
        }
    }
}
