//! Every task on small matrices, one a lane. The formulas are derived in core's `rules.rs`.

use std::f64::consts::TAU;
use std::ops::Range;

use batchlin_core::Operand;
use batchlin_core::ops::cholesky::{Problem, Task};
use num_traits::AsPrimitive;

use super::call::Call;
use super::diagonal::log_product;
use super::substitute::{Entries, factor, solve, substitute};
use crate::simd::{Float, Vector};
use crate::storage::Input;
use crate::tile::Tile;
use crate::tile::ahead::Lookout;
use crate::tile::scratch::{self, carve};
use crate::tile::transfer::{read_lanes, write_lanes};

/// The largest matrices that go one a lane, and the most right sides with them.
pub(super) const LANES_UP_TO: usize = 32;

/// The entries for the factor, the right sides and a square result.
fn scratch_lens(problem: &Problem) -> [usize; 3] {
    let n = problem.size();
    let square = match problem.task {
        Task::Inverse | Task::FactorGrad | Task::LogDetGrad | Task::GaussianGrad => n * n,
        Task::Factor
        | Task::Adopt
        | Task::LogDet
        | Task::Solve
        | Task::SolveGrad
        | Task::Gaussian => 0,
    };
    [n * n, n * problem.sides(), square]
}

pub(super) fn scratch_bytes<V: Vector>(problem: &Problem) -> usize {
    scratch::bytes::<V>(&scratch_lens(problem))
}

/// Fills a tile from an operand, if the problem has it.
fn read<V: Vector>(
    from: (Option<Input>, Option<&Operand>),
    items: &Range<usize>,
    tile: &mut Tile<V>,
) {
    if let (Some(input), Some(operand)) = from {
        read_lanes(input, &operand.layout, items, tile);
    }
}

/// `weight x`, or zero whatever `x` is if the weight is.
#[inline(always)]
fn weighted<V: Vector>(x: V, weight: V) -> V {
    V::select(weight.eq(V::zero()), V::zero(), x * weight)
}

/// Makes `x` symmetric, with `weight` times its lower triangle.
#[inline(always)]
fn mirror<V: Vector>(x: &mut Tile<V>, weight: V) {
    let n = x.rows;
    for i in 0..n {
        for j in 0..=i {
            let value = weighted(x.data[i * n + j], weight);
            (x.data[i * n + j], x.data[j * n + i]) = (value, value);
        }
    }
}

/// Turns the gradient `x` of `l` into that of the matrix.
#[inline(always)]
fn factor_gradient<V: Vector>(l: &[V], x: &mut Tile<V>) {
    let (n, mut weight) = (x.rows, V::zero());
    for i in 0..n {
        for j in 0..=i {
            weight = V::select(x.data[i * n + j].eq(V::zero()), weight, V::of(0.5));
            let mut sum = V::zero();
            for k in i..n {
                sum = l[k * n + i].mul_add(x.data[k * n + j], sum);
            }
            (x.data[i * n + j], x.data[j * n + i]) = (sum, sum);
        }
    }
    substitute::<V, true>(l, x, Entries::All);
    for i in 0..n {
        (0..i).for_each(|j| x.data.swap(i * n + j, j * n + i));
    }
    substitute::<V, true>(l, x, Entries::Lower);
    mirror(x, weight);
}

/// `log N(r; 0, A)`, from `z = L⁻¹ r`.
#[inline(always)]
fn log_density<V: Vector>(l: &[V], z: &[V], lanes: usize) -> V {
    let (n, mut sum, mut rest) = (z.len(), V::zero(), V::zero());
    for &z in z {
        sum = z.mul_add(z, sum);
    }
    for lane in 0..lanes {
        let log = log_product((0..n).map(|k| l[k * n + k].lanes()[lane].as_()));
        rest.lanes_mut()[lane] = Float::of(-log - 0.5 * n as f64 * TAU.ln());
    }
    sum.mul_add(V::of(-0.5), rest)
}

/// # Safety
/// No other thread has any of these tiles' worth of items.
#[inline(always)]
pub(super) unsafe fn run<V: Vector>(call: &Call, groups: Range<usize>, scratch: &mut [u8]) {
    let problem = call.problem;
    let (n, sides, count) = (problem.size(), problem.sides(), problem.count());
    let [l, x, y] = carve::<V, 3>(scratch, scratch_lens(problem));
    let side = if y.is_empty() { 0 } else { n };
    let (l, x, y) =
        (&mut Tile::new(l, n, n), &mut Tile::new(x, n, sides), &mut Tile::new(y, side, side));
    let grad = (call.grad, problem.grad.as_ref());
    let factors = call.results[0].filter(|_| problem.task == Task::Factor);
    let lookout = Lookout::new::<V>(call.a, &problem.a.layout, factors, n);
    for group in groups {
        let items = &(group * V::LANES..count.min((group + 1) * V::LANES));
        read((Some(call.a), Some(&problem.a)), items, l);
        read((call.b, problem.b.as_ref()), items, x);
        let info = if problem.factoring { factor(l, lookout.at(items.start)) } else { V::zero() };
        let mut number = [V::of(1.0)];
        let result = match problem.task {
            Task::Factor => {
                let has_failed = V::any(info.gt(V::zero()));
                for (item, info) in items.clone().zip(info.lanes()) {
                    // SAFETY: the caller vouches for the items.
                    unsafe {
                        call.set_info(item, if has_failed { info.as_() as usize } else { 0 })
                    };
                }
                &l.data[..]
            }
            Task::Solve => {
                solve(l.data, x, Entries::All);
                &x.data[..]
            }
            Task::SolveGrad => {
                let mut weights = [V::zero(); LANES_UP_TO];
                for row in x.data.chunks_exact(sides) {
                    for (weight, entry) in weights.iter_mut().zip(row) {
                        *weight = V::select(entry.eq(V::zero()), *weight, V::of(1.0));
                    }
                }
                solve(l.data, x, Entries::All);
                for row in x.data.chunks_exact_mut(sides) {
                    for (&weight, entry) in weights.iter().zip(row) {
                        *entry = weighted(*entry, weight);
                    }
                }
                &x.data[..]
            }
            Task::Gaussian => {
                substitute::<V, false>(l.data, x, Entries::All);
                number = [log_density(l.data, x.data, items.len())];
                &number[..]
            }
            Task::FactorGrad => {
                read(grad, items, y);
                factor_gradient(l.data, y);
                &y.data[..]
            }
            Task::Inverse | Task::LogDetGrad | Task::GaussianGrad => {
                read(grad, items, &mut Tile::new(&mut number, 1, 1));
                if call.results[0].is_some() {
                    y.set_identity(V::of(1.0));
                    solve(l.data, y, Entries::Lower);
                }
                if problem.task == Task::GaussianGrad {
                    solve(l.data, x, Entries::All);
                    for i in 0..n {
                        for (entry, &other) in y.row(i).iter_mut().zip(&x.data[..=i]) {
                            *entry = entry.sub_product(x.data[i], other);
                        }
                    }
                    for entry in x.data.iter_mut() {
                        *entry = weighted(*entry, -number[0]);
                    }
                    number[0] = number[0] * V::of(-0.5);
                }
                mirror(y, number[0]);
                &y.data[..]
            }
            Task::Adopt | Task::LogDet => unreachable!("they need only the diagonal"),
        };
        for (output, tile) in call.results.into_iter().zip([result, x.data]) {
            // SAFETY: the caller vouches for the items.
            output.inspect(|&output| unsafe { write_lanes(tile, output, items) });
        }
    }
}
