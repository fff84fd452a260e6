//! The launches of a planned product.

use batchlin_core::ops::product::Problem;
use batchlin_core::{Batch, Element, Matrices, Result};
use batchlin_kernels::product::{PARTS, TILES};

use super::plan::Plan;
use crate::runtime::{BatchMap, Grid, Queue, Variant};
use crate::tile::{Placed, Staged, View};

pub(crate) struct Operands {
    pub a: Placed,
    pub b: Placed,
    pub addend: Option<Placed>,
    /// Its items lie evenly, and it is dense if the plan has parts.
    pub result: Placed,
    /// The workspace.
    pub sums: u64,
}

/// Mirrors `product/job.cuh`.
#[repr(C)]
struct Arguments {
    sizes: [u64; 8],
    scale: f64,
    result: u64,
    sums: u64,
    views: [View; 3],
    members: [BatchMap; 2],
}

/// # Safety
/// The operands have the problem's layouts, and the workspace the plan's length.
pub(crate) unsafe fn queue(
    problem: &Problem,
    plan: &Plan,
    Operands { a, b, addend, result, sums }: Operands,
    queue: &mut impl Queue,
) -> Result<()> {
    let (op, [rows, depth, cols], compute) = (problem.op, problem.dims(), problem.result.compute());
    let Plan { tile, own, slots, threads, across, parts, lower } = *plan;
    // A factor as its tile holds it, from its lines by the inner size.
    let staged = |lines: Placed, members: &Batch, len: usize| {
        let is_deep = !lines.is_turned();
        let (placed, dims) =
            if is_deep { (lines, [len, tile[1]]) } else { (lines.transposed(), [tile[1], len]) };
        let items = &placed.layout.batch;
        let (batch, others) = if across { (members, items) } else { (items, members) };
        let slots = if batch.has_stride(0) { 1 } else { slots };
        let own = Staged::new(dims, is_deep, compute).packed_if_narrow().times(slots);
        let code = own.code(&placed, batch, others);
        (placed, is_deep, code)
    };
    let (a, a_deep, a_code) = staged(a, &problem.a.members, tile[0]);
    let (b, b_deep, b_code) = staged(b.transposed(), &problem.b.members, tile[2]);
    let out = Staged::new([tile[0], tile[2]], tile[2] >= 16, compute).times(slots);
    let out_code = match parts {
        Some(parts) => {
            let layout = Matrices::dense(problem.count(), rows, cols);
            let (each, sums) = (
                Batch::linear(parts, problem.result_len()),
                Placed { address: sums, layout, element: compute },
            );
            out.code(&sums, &sums.layout.batch, &each)
        }
        None => out.code_for(&result),
    };

    let (count, members, item_stride) =
        (problem.count(), problem.members(), result.layout.batch.offset(1));
    let sizes = [
        count,
        members,
        rows,
        depth,
        cols,
        parts.unwrap_or(1),
        item_stride,
        result.layout.row_stride,
    ];
    let c = addend.as_ref().map(|c| c.view(op, "c")).transpose()?.unwrap_or_default();
    let arguments = &Arguments {
        sizes: sizes.map(|size| size as u64),
        scale: problem.scale,
        result: result.address,
        sums,
        views: [a.view(op, "a")?, b.view(op, "b")?, c],
        members: [
            BatchMap::new(op, "a", &problem.a.members)?,
            BatchMap::new(op, "b", &problem.b.members)?,
        ],
    };
    let holds = |(row, col)| problem.keep.is_none_or(|triangle| triangle.holds(row, col));
    let kept =
        [(0, 1), (0, 0), (1, 0)].into_iter().fold(0, |bits, at| 2 * bits + u8::from(holds(at)));
    let typed = |kernel| {
        Variant::of(kernel)
            .with("COMPUTE_TYPE", compute as u8)
            .with("A_TYPE", a.element as u8)
            .with("B_TYPE", b.element as u8)
            .with("C_TYPE", addend.as_ref().map_or(Element::F32, |c| c.element) as u8)
            .with("RESULT_TYPE", problem.result as u8)
            .with("ADDS", addend.is_some())
            .with("KEPT", kept)
    };
    let tiles = typed(&TILES)
        .with("THREADS", threads)
        .with("A_LAYOUT", a_code)
        .with("A_DEEP", a_deep)
        .with("B_LAYOUT", b_code)
        .with("B_DEEP", b_deep)
        .with("OUT_LAYOUT", out_code)
        .with("OWN_ROWS", own[0])
        .with("OWN_COLS", own[1])
        .with("TILED", plan.tiles(problem) > 1)
        .with("STRETCHED", depth > tile[1])
        .with("SUMMED", members != 1)
        .with("ACROSS", across)
        .with("PARTIAL", parts.is_some())
        .with("LOWER", lower)
        .with("MIRRORED", problem.mirrored)
        .with("GRADIENT", problem.gradient.unwrap_or(2));
    let blocks = plan.blocks(problem).saturating_mul(parts.unwrap_or(1));
    // SAFETY: `Arguments` mirrors the kernels' struct, and the caller vouches for the addresses.
    unsafe {
        queue.launch(&tiles, Grid { blocks, threads, shared: 0 }, arguments)?;
        let Some(parts) = parts else { return Ok(()) };
        let lanes = if parts >= 64 { 32 } else { 1 };
        let grid = Grid::of_threads(problem.result_len() * lanes);
        queue.launch(&typed(&PARTS).with("OWNERS", lanes), grid, arguments)
    }
}
