//! Tridiagonal systems, on operands that fit together.

use anyhow::{Result, ensure};
use batchlin::Method;
use batchlin::candle::Tridiagonal;
use candle_core::{DType, Device};
use proptest::prelude::{Strategy, any};
use proptest::sample::select;
use rand::Rng;

use crate::draw::*;
use crate::kit::{generator, integers, random, tensor, unit_roundoff, values};

on_every_device!(solutions_are_right_or_nan);

const THRESHOLD: f64 = 30.0;

#[derive(Debug)]
struct Case {
    /// The shape of the solution.
    dims: Vec<usize>,
    along: usize,
    dtype: DType,
    method: Method,
    periodic: bool,
    seed: usize,
}

fn case() -> impl Strategy<Value = Case> {
    let lengths = select(vec![0, 1, 2, 3, 9, 17, 70, 300]);
    let methods = select(vec![Method::Auto, Method::Auto, Method::Lu, Method::Qr, Method::Thomas]);
    (batch(), lengths, 0..3usize, float(), methods, any::<bool>(), 0..1usize << 20).prop_map(
        |(mut dims, m, along, dtype, method, periodic, seed)| {
            let along = along.min(dims.len());
            dims.insert(along, m);
            Case { dims, along, dtype, method, periodic, seed }
        },
    )
}

/// One system: each row's three entries, of which unused ones are zero, and its right side.
fn residual_and_bound(rows: &[[f64; 4]], x: &[f64], dtype: DType) -> (f64, f64) {
    let (m, mut residual, mut columns) = (rows.len(), 0.0, vec![0.0; rows.len()]);
    for (i, row) in rows.iter().enumerate() {
        let column = |band: usize| (i + m + band - 1) % m;
        residual += (row[3] - (0..3).map(|band| row[band] * x[column(band)]).sum::<f64>()).abs();
        (0..3).for_each(|band| columns[column(band)] += row[band].abs());
    }
    let (norm, size) =
        (columns.into_iter().fold(0.0, f64::max), x.iter().map(|x| x.abs()).sum::<f64>());
    (
        residual,
        norm * (size * unit_roundoff(dtype)) + m as f64 * smallest(dtype) * (1.0 + norm + size),
    )
}

fn solutions_are_right_or_nan(device: &Device) -> Result<()> {
    check(300, case(), |Case { dims, along, dtype, method, periodic, seed }| {
        let (rng, m) = (&mut generator(seed), dims[along]);
        let (mut operands, mut tensors, harmed) = (Vec::new(), Vec::new(), rng.random_range(0..6));
        for at in 0..4 {
            let mut own = if at == 3 { dims.clone() } else { shared(rng, &dims) };
            let short = at % 2 == 0 && !periodic && m > 2 && rng.random_bool(0.4);
            own[along] = m - usize::from(short);
            let mut numbers = random(rng, 1, own.iter().product()).data;
            numbers.iter_mut().for_each(|x| *x += if at == 1 { 4.0 } else { 0.0 });
            if at == harmed {
                sprinkle(rng, &mut numbers, dtype);
            }
            let len = numbers.len();
            let numbers = values(&tensor(numbers, len, dtype, &Device::Cpu)?)?;
            tensors.push(view(rng, &numbers, &own, dtype, device)?);
            operands.push((numbers, own, usize::from(short && at == 0)));
        }
        let matrices =
            Tridiagonal::new(&tensors[0], &tensors[1], &tensors[2]).along(along).method(method);
        let matrices = if periodic { matrices.periodic() } else { matrices };
        let (x, info) = matrices.solve_with_info(&tensors[3])?;
        let mut others = dims.clone();
        others.remove(along);
        ensure!(x.dims() == dims && x.dtype() == dtype && info.dims() == others);

        let x = values(&x)?;
        for (system, info) in integers(&info)?.into_iter().enumerate() {
            let index = |row: usize| {
                let mut index = unravel(system, &others);
                index.insert(along, row);
                index
            };
            let entry = |row: usize, at: usize| {
                let (numbers, own, skipped) = &operands[at];
                let unused = !periodic && [(0, 0), (m - 1, 2)].contains(&(row, at));
                if unused { 0.0 } else { numbers[broadcast_place(&index(row - skipped), own)] }
            };
            let rows: Vec<_> = (0..m).map(|row| [0, 1, 2, 3].map(|at| entry(row, at))).collect();
            let x: Vec<_> = (0..m).map(|row| x[broadcast_place(&index(row), &dims)]).collect();
            let dominant = rows.iter().all(|row| row[1] >= 3.0);
            let solved = x.iter().all(|x| x.is_finite());
            if info != 0 {
                ensure!(x.iter().all(|x| x.is_nan()), "system {system} is singular, with {x:?}");
                ensure!(
                    !dominant || rows.iter().flatten().any(|x| !x.is_finite()),
                    "system {system}"
                );
            } else if !rows.iter().flatten().all(|x| x.is_finite()) {
                ensure!(!solved, "system {system} is not finite, with {x:?}");
            } else if m > 0 && (dominant || solved && method != Method::Thomas) {
                let (residual, bound) = residual_and_bound(&rows, &x, dtype);
                ensure!(residual < THRESHOLD * bound, "system {system}: {residual}, bound {bound}");
            }
        }
        Ok(())
    })
}
