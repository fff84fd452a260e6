//! LAPACK's test ratios, on its families of matrices, at sizes in every regime.

use anyhow::Result;
use batchlin::burn::LinalgExt;
use burn::tensor::Device;
use candle_core::DType;

use crate::arrays::{integers, matrices, precisions, stack};
use crate::dense_families::samples;
use crate::kit::{generator, random, unit_roundoff};
use crate::reference::{LIMIT, Matrix};

on_every_device!(
    factors_are_backward_stable,
    solutions_are_backward_stable,
    ties_go_to_the_first_row,
    the_last_bit_decides_a_pivot,
);

const SQUARE: [usize; 13] = [1, 2, 4, 7, 8, 12, 16, 23, 32, 48, 64, 128, 131];
const RECTANGULAR: [(usize, usize); 9] =
    [(8, 3), (2, 7), (30, 9), (5, 42), (150, 20), (33, 70), (20, 140), (270, 37), (1030, 18)];

fn factors_are_backward_stable(device: &Device) -> Result<()> {
    for precision in precisions(device) {
        for (m, n) in SQUARE.map(|n| (n, n)).into_iter().chain(RECTANGULAR) {
            let samples = samples(&mut generator(m * n), m, n, precision);
            let items: Vec<_> = samples.iter().map(|sample| sample.matrix.clone()).collect();
            let a = stack(&items, precision, device);
            let lu = a.clone().lu();
            let (stored, packed) = (matrices(&a), matrices(&lu.packed()));
            let (pivots, info) = (integers(&lu.pivots()), integers(&lu.info()));
            for (at, (sample, pivots)) in samples.iter().zip(pivots.chunks(m.min(n))).enumerate() {
                let what = format!("{}, {m}×{n}, {precision:?}", sample.name);
                let error = packed[at].multiplied_out(pivots).distance(&stored[at]);
                let scale = n as f64 * unit_roundoff(precision);
                assert!(error == 0.0 || error / stored[at].norm() / scale < LIMIT, "{what}");
                assert!(sample.info.is_none_or(|expected| expected == info[at]), "{what}");
                let multipliers = packed[at].map(|i, j, x| if i > j { x.abs() } else { 0.0 });
                assert!(multipliers.data.iter().all(|&x| x <= 1.0), "{what}");
            }
        }
    }
    Ok(())
}

fn solutions_are_backward_stable(device: &Device) -> Result<()> {
    for precision in precisions(device) {
        for (n, sides) in [(3, 20), (4, 1), (16, 3), (23, 2), (23, 40), (48, 17), (131, 2)] {
            let rng = &mut generator(n);
            let regular = samples(rng, n, n, precision).into_iter().filter(|x| x.info == Some(0));
            let items: Vec<_> = regular.map(|sample| sample.matrix).collect();
            let rights: Vec<_> = items.iter().map(|a| a.times(&random(rng, n, sides))).collect();
            let (a, b) = (stack(&items, precision, device), stack(&rights, precision, device));
            let lu = a.clone().lu();
            for (transposed, x) in
                [(false, a.clone().solve(b.clone())), (true, lu.solve_transposed(b.clone()))]
            {
                for ((a, b), x) in matrices(&a).iter().zip(matrices(&b)).zip(matrices(&x)) {
                    let a = if transposed { &a.transposed() } else { a };
                    let ratio = a.times(&x).distance(&b) / a.norm() / x.norm();
                    let ratio = ratio / unit_roundoff(precision);
                    assert!(
                        ratio < LIMIT,
                        "n {n}, {precision:?}, transposed {transposed}: {ratio}"
                    );
                }
            }
        }
    }
    Ok(())
}

fn ties_go_to_the_first_row(device: &Device) -> Result<()> {
    for n in [4, 16, 64, 131] {
        // The first step takes the last row, which sends row 0 behind the rows that then tie with it.
        let a = Matrix::from_fn(n, n, |i, j| match j {
            0 => f64::from(i == n - 1),
            1 if i < n - 1 => [1.0, -1.0][i % 2],
            _ => f64::from(i == j % (n - 1) && j > 1) * 4.0,
        });
        let lu = stack(std::slice::from_ref(&a), DType::F32, device).lu();
        assert_eq!(integers(&lu.pivots()), a.lu(true).1, "n {n}");
    }
    Ok(())
}

fn the_last_bit_decides_a_pivot(device: &Device) -> Result<()> {
    for precision in precisions(device) {
        for n in [4, 16, 32, 64, 131] {
            let larger = 1.0 + 2.0 * unit_roundoff(precision);
            let item = |row| Matrix::from_fn(n, n, |i, _| if i == row { -larger } else { 1.0 });
            let lu = stack(&(0..n).map(item).collect::<Vec<_>>(), precision, device).lu();
            assert!(integers(&lu.pivots()).into_iter().step_by(n).eq(0..n as u32), "n {n}");
        }
    }
    Ok(())
}
