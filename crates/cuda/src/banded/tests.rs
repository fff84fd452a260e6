use batchlin_core::Element;
use batchlin_core::ops::banded::{Part, Problem, Profile};

use super::*;
use crate::runtime::{Compiler, Limits};

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_banded_regime() -> Result<()> {
    let tasks = [Task::Solve { info: true }, Task::Backward, Task::LogDet, Task::LogDetGradient];
    let kinds =
        [(1, 2, Element::F64), (2, 1, Element::F32), (1, 9, Element::F32), (40, 1, Element::F64)];
    for (at, (task, (size, width, element))) in
        tasks.into_iter().flat_map(|task| kinds.map(|kind| (task, kind))).enumerate()
    {
        let wanted = matches!(task, Task::Backward | Task::LogDetGradient);
        let part = |at: usize| {
            (at == 0 || size > 1).then(|| Part {
                len: 50,
                wanted: wanted && at == 0,
                ..Part::default()
            })
        };
        let problem = &Problem {
            op: "test",
            task,
            element,
            profile: Profile { blocks: 50, size, lower: width, upper: width },
            transposed: task == Task::Backward,
            parts: [0, 1, 2].map(part),
            cols: if size > 1 { size } else { 2 * width + 1 },
            left: width * size,
            inputs: Default::default(),
            output: Default::default(),
            run: 128,
        };
        let compiler = &mut Compiler(Limits::TESTED[(at + at / 4) % 2]);
        // SAFETY: nothing is launched.
        unsafe {
            launches::queue(problem, Regime::choose(problem), &Addresses::default(), compiler)
        }?;
    }
    Ok(())
}
