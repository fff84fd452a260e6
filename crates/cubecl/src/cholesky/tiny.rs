//! The tasks on matrices that fit in the registers of one unit. The formulas are derived in core's
//! `rules.rs`.

use batchlin_core::ops::cholesky::{Problem, Task};
use batchlin_core::{Matrices, Operand};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::pivot::{judged, mean};
use crate::launch::Launcher;
use crate::tile::layout::{Strided, strided, unit_number};
use crate::tile::number::{Divisor, Specials, Wide, is_zero, specials};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Shape {
    n: usize,
    task: Task,
    factoring: bool,
    /// Which results are wanted.
    wanted: [bool; 2],
}

pub(super) fn run(
    launcher: &Launcher,
    problem: &Problem,
    inputs: &[Handle; 3],
    outputs: &[Handle; 3],
) {
    let Problem { task, factoring, results, .. } = *problem;
    let shape =
        Shape { n: problem.size(), task, factoring, wanted: results.map(|own| own.is_some()) };
    let layout =
        |own: Option<&Operand>| strided(own.map_or(&Matrices::default(), |own| &own.layout));
    let ((cubes, units), [a, b, grad]) =
        (launcher.spread(problem.count()), inputs.each_ref().map(|own| launcher.of_floats(own)));
    // SAFETY: the inputs' spans were checked, and the outputs were allocated for these sizes.
    unsafe {
        kernel::launch_unchecked(
            launcher.client,
            cubes,
            units,
            launcher.address,
            a,
            strided(&problem.a.layout),
            b,
            layout(problem.b.as_ref()),
            grad,
            layout(problem.grad.as_ref()),
            launcher.of_floats(&outputs[0]),
            launcher.of_floats(&outputs[1]),
            launcher.of_ints(&outputs[2]),
            problem.count(),
            problem.sides(),
            specials(),
            shape,
            launcher.float(),
        );
    }
}

/// `x = L⁻¹ x`.
#[cube]
fn forward<F: Float>(l: &Array<F>, x: &mut Array<F>, #[comptime] n: usize) {
    #[unroll]
    for i in 0..n {
        #[unroll]
        for k in 0..i {
            x[i] = fma(-l[i * n + k], x[k], x[i]);
        }
        x[i] = Divisor::<F>::new(l[i * n + i]).divide(x[i]);
    }
}

/// `x = A⁻¹ x`.
#[cube]
fn solve<F: Float>(l: &Array<F>, x: &mut Array<F>, #[comptime] n: usize) {
    forward::<F>(l, x, n);
    #[unroll]
    for step in 0..n {
        let i = comptime![n - 1 - step];
        x[i] = Divisor::<F>::new(l[i * n + i]).divide(x[i]);
        #[unroll]
        for k in 0..i {
            x[k] = fma(-l[i * n + k], x[i], x[k]);
        }
    }
}

/// `weight x`, or zero whatever `x` is if the weight is.
#[cube]
fn weighted<F: Float>(x: F, weight: F) -> F {
    select(is_zero::<F>(weight), F::new(0.0f32), x * weight)
}

/// Reads a right side, and returns 0 if it is all zero, or else 1.
#[cube]
fn read_side<F: Float>(
    b: &[F],
    layout: &Strided,
    item: usize,
    side: usize,
    x: &mut Array<F>,
    #[comptime] n: usize,
) -> F {
    let start = layout.batch.offset(item);
    let mut weight = F::new(0.0f32);
    #[unroll]
    for i in 0..n {
        x[i] = b[layout.at(start, i, side)];
        weight = select(is_zero::<F>(x[i]), weight, F::new(1.0f32));
    }
    weight
}

/// Fills the lower triangle of `l`, which is NaN unless the info that it returns is 0.
#[cube]
fn read_factor<F: Float>(
    a: &[F],
    layout: &Strided,
    item: usize,
    l: &mut Array<F>,
    nan: F,
    #[comptime] shape: Shape,
) -> u32 {
    let (n, start) = (comptime![shape.n], layout.batch.offset(item));
    let mut info = 0u32;
    #[unroll]
    for i in 0..n {
        #[unroll]
        for j in 0..comptime![i + 1] {
            let mut entry = a[layout.at(start, i, j)];
            if comptime![shape.factoring] {
                entry = mean::<F>(entry, a[layout.at(start, j, i)]);
                #[unroll]
                for k in 0..j {
                    entry = fma(-l[i * n + k], l[j * n + k], entry);
                }
                if comptime![i == j] {
                    info = judged::<F>(info, entry, i);
                    entry = entry.sqrt();
                } else {
                    entry = Divisor::<F>::new(l[j * n + j]).divide(entry);
                }
            }
            l[i * n + j] = entry;
        }
    }
    #[unroll]
    for i in 0..n {
        #[unroll]
        for j in 0..n {
            l[i * n + j] = select(
                info != 0,
                nan,
                if comptime![j > i] { F::new(0.0f32) } else { l[i * n + j] },
            );
        }
    }
    info
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn kernel<F: Float>(
    a: &[F],
    of_a: &Strided,
    b: &[F],
    of_b: &Strided,
    grad: &[F],
    of_grad: &Strided,
    result: &mut [F],
    second: &mut [F],
    infos: &mut [u32],
    count: usize,
    sides: usize,
    specials: &Specials,
    #[comptime] shape: Shape,
    #[define(F)] _float: ElemType,
) {
    let (item, n) = (unit_number(), comptime![shape.n]);
    if item >= count {
        terminate!();
    }
    let mut l = Array::<F>::new(comptime![n * n]);
    let mut x = Array::<F>::new(n);
    let info = read_factor::<F>(a, of_a, item, &mut l, F::cast_from(specials.nan), shape);
    if comptime![shape.task == Task::Factor] {
        infos[item] = info;
        #[unroll]
        for at in 0..comptime![n * n] {
            result[item * n * n + at] = l[at];
        }
    } else if comptime![matches!(shape.task, Task::Solve | Task::SolveGrad)] {
        for side in 0..sides {
            let weight = read_side::<F>(b, of_b, item, side, &mut x, n);
            solve::<F>(&l, &mut x, n);
            #[unroll]
            for i in 0..n {
                result[(item * n + i) * sides + side] = if comptime![shape.task == Task::Solve] {
                    x[i]
                } else {
                    weighted::<F>(x[i], weight)
                };
            }
        }
    } else if comptime![shape.task == Task::Gaussian] {
        read_side::<F>(b, of_b, item, 0usize, &mut x, n);
        forward::<F>(&l, &mut x, n);
        let mut sum = F::cast_from(comptime![n as f64 * std::f64::consts::TAU.ln()]);
        let mut product = Wide::<F>::of(F::new(1.0f32));
        #[unroll]
        for i in 0..n {
            sum = fma(x[i], x[i], sum);
            product.set(&product.times(&Wide::<F>::of(l[i * n + i])));
        }
        result[item] = F::new(-0.5f32) * sum - product.log(specials);
    } else {
        let mut weight = F::new(1.0f32);
        if comptime![shape.task != Task::Inverse] {
            weight = grad[of_grad.batch.offset(item)];
        }
        if comptime![shape.task == Task::GaussianGrad] {
            read_side::<F>(b, of_b, item, 0usize, &mut x, n);
            solve::<F>(&l, &mut x, n);
            #[unroll]
            for i in 0..comptime![if shape.wanted[1] { n } else { 0 }] {
                second[item * n + i] = weighted::<F>(x[i], -weight);
            }
            weight *= F::new(-0.5f32);
        }
        for j in 0..comptime![if shape.wanted[0] { n } else { 0 }] {
            let mut column = Array::<F>::new(n);
            let mut own = F::new(0.0f32);
            #[unroll]
            for i in 0..n {
                column[i] = select(i == j, F::new(1.0f32), F::new(0.0f32));
                if comptime![shape.task == Task::GaussianGrad] {
                    own = select(i == j, x[i], own);
                }
            }
            solve::<F>(&l, &mut column, n);
            #[unroll]
            for i in 0..n {
                if comptime![shape.task == Task::GaussianGrad] {
                    column[i] = fma(-x[i], own, column[i]);
                }
                if i >= j {
                    let entry = weighted::<F>(column[i], weight);
                    result[(item * n + i) * n + j] = entry;
                    result[(item * n + j) * n + i] = entry;
                }
            }
        }
    }
}
