use batchlin_core::ops::product::Problem;
use batchlin_core::{Batch, Element, Operand, Triangle};

use super::*;
use crate::runtime::Compiler;

/// Dense factors, of which `turned` ones are column-major.
fn problem([count, members, m, k, n]: [usize; 5], turned: [bool; 2], element: Element) -> Problem {
    let factor = |slot: usize, rows, cols| {
        let (own, all) = (rows * cols, rows * cols * members);
        let layout = match turned[slot] {
            true => Matrices::strided(count, cols, rows, all).transposed(),
            false => Matrices::strided(count, rows, cols, all),
        };
        Factor { layout, members: Batch::linear(members, own), element, slot }
    };
    Problem {
        op: "test",
        a: factor(0, m, k),
        b: factor(1, k, n),
        addend: turned[0].then(|| Operand { layout: Matrices::dense(count, m, n), element }),
        scale: 1.0,
        gradient: turned[1].then_some(0),
        mirrored: m == k && turned[1],
        keep: (m == n && turned[1]).then_some(Triangle::UnitLower),
        result: element,
    }
}

#[test]
fn the_parts_of_a_plain_product_take_no_more_room_than_a_factor() {
    for (m, k, n) in [(3, 1 << 20, 3), (64, 5000, 64), (3000, 9000, 3000), (4096, 4096, 4096)] {
        let problem = problem([2, 1, m, k, n], [false; 2], Element::F32);
        let (problem, plan) = Plan::choose(problem, &Limits::TESTED[1]);
        assert!(plan.workspace_len(&problem) <= problem.a.span(), "{plan:?}");
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_product_regime() -> Result<()> {
    let shapes = [
        [100, 1, 3, 3, 3],
        [100, 1, 31, 31, 31],
        [100, 1, 32, 64, 32],
        [100, 1, 64, 8, 1],
        [2, 1, 200, 5000, 130],
        [1, 1000, 6, 1, 6],
        [50, 3, 8, 0, 8],
    ];
    let kinds = [
        ([false, false], Element::F32),
        ([true, true], Element::F64),
        ([false, true], Element::BF16),
    ];
    for (limits, shape) in
        Limits::TESTED.into_iter().flat_map(|limits| shapes.map(|shape| (limits, shape)))
    {
        for (turned, element) in kinds {
            let (problem, plan) = &Plan::choose(problem(shape, turned, element), &limits);
            let ([rows, _, cols], at) =
                (problem.dims(), |layout| Placed { address: 0, layout, element });
            let operands = Operands {
                a: at(problem.a.layout.clone()),
                b: at(problem.b.layout.clone()),
                addend: problem.addend.clone().map(|c| at(c.layout)),
                result: at(Matrices::dense(problem.count(), rows, cols)),
                sums: 0,
            };
            // SAFETY: nothing is launched.
            unsafe { queue(problem, plan, operands, &mut Compiler(limits)) }?;
        }
    }
    Ok(())
}
