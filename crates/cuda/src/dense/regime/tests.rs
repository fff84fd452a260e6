use batchlin_core::{Matrices, Operand};

use super::*;

const FLAT: Access = Access { a: true, b: true, x: true, outputs: true };
const STRIDED: Access = Access { a: false, b: false, x: false, outputs: false };
const PIVOTED: Source = Source::Matrix(Pivoting::Partial);
const SOLVE: Task = Task::Solve { transposed: false };

fn job(source: Source, task: Task, element: Element, [m, n, sides]: [usize; 3]) -> Job {
    let operand = |rows, cols| Operand { layout: Matrices::dense(100, rows, cols), element };
    let mut job = Job::new("test", source, task, operand(m, n));
    job.b = Some(operand(n, sides));
    job.x = matches!(task, Task::SolveGrad { .. }).then(|| operand(n, sides));
    job
}

/// Every task, with every source that changes its code.
fn tasks(element: Element, n: usize) -> Vec<Job> {
    let (factors, triangle) = (Source::Factors, Source::Triangle(Triangle::UnitLower));
    let cases = [
        (PIVOTED, Task::Factor, 0),
        (Source::Matrix(Pivoting::None), Task::Factor, 0),
        (PIVOTED, SOLVE, 1),
        (PIVOTED, Task::Inverse, n),
        (PIVOTED, Task::Det { log: true }, 0),
        (factors, Task::Info, 0),
        (factors, Task::Solve { transposed: true }, 300),
        (factors, Task::Det { log: false }, 0),
        (factors, Task::Rcond, n),
        (factors, Task::DetGrad { log: false }, 1),
        (factors, Task::SolveGrad { transposed: false }, 1),
        (factors, Task::InverseGrad, n),
        (factors, Task::FactorGrad, n),
        (triangle, SOLVE, n),
    ];
    cases
        .into_iter()
        .map(|(source, task, sides)| job(source, task, element, [n, n, sides]))
        .collect()
}

#[test]
fn factoring_and_solving_have_a_kernel_that_fits_at_every_size() {
    for limits in Limits::TESTED {
        for element in [Element::F32, Element::F64] {
            for n in 0..300 {
                let factor = |m, n| job(PIVOTED, Task::Factor, element, [m, n, 0]);
                let solve = |sides| job(Source::Factors, SOLVE, element, [n, n, sides]);
                for job in
                    [factor(n, n), factor(n, 3), factor(3, n), solve(0), solve(1), solve(1000)]
                {
                    let grid =
                        Regime::choose(&job, &limits).unwrap().plan(&job, &limits, FLAT).grid;
                    assert!(
                        grid.shared <= limits.shared_per_block && grid.threads <= 1024,
                        "{job:?}"
                    );
                }
            }
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_compiles_every_dense_regime() {
    let mut jobs = Vec::new();
    for (element, n) in
        [(Element::F32, 3), (Element::BF16, 13), (Element::F64, 41), (Element::F32, 300)]
    {
        jobs.extend(tasks(element, n));
    }
    for element in [Element::F16, Element::F64] {
        let shapes =
            GROUPS.iter().map(|&(n, ..)| [n, n, 0]).chain([[200, 3, 0], [3, 90, 0], [300, 300, 0]]);
        jobs.extend(shapes.map(|shape| job(PIVOTED, Task::Factor, element, shape)));
    }
    std::thread::scope(|scope| {
        for limits in Limits::TESTED {
            let jobs = &jobs;
            scope.spawn(move || {
                for (index, job) in jobs.iter().enumerate() {
                    let Some(regime) = Regime::choose(job, &limits) else { continue };
                    let variant = regime
                        .plan(job, &limits, if index % 3 == 2 { STRIDED } else { FLAT })
                        .variant;
                    let image =
                        variant.compile(limits.arch).unwrap_or_else(|error| panic!("{error}"));
                    assert!(image.starts_with(b"\x7fELF"), "{variant:?}");
                }
            });
        }
    });
}
