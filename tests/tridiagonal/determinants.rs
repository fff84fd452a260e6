//! `slogdet` against dense elimination and closed forms.

use anyhow::Result;
use batchlin::candle::{Banded, Tridiagonal};
use candle_core::{DType, Device, Tensor, Var};

use crate::families::{DOMINANT, Family, HARD};
use crate::reference::{Setup, System, assert_close, entries, values};

/// The sign and the logarithm, by dense elimination with partial pivoting.
fn slogdet(system: &System) -> [f64; 2] {
    let m = system.len();
    let mut dense = vec![vec![0.0; m]; m];
    entries(system, false).for_each(|(row, column, entry)| dense[row][column] = entry.re);
    let (mut sign, mut log) = (1.0, 0.0);
    for step in 0..m {
        let best = (step..m)
            .max_by(|&a, &b| dense[a][step].abs().total_cmp(&dense[b][step].abs()))
            .unwrap();
        dense.swap(step, best);
        let pivots = dense[step].clone();
        sign *= pivots[step].signum() * if best == step { 1.0 } else { -1.0 };
        log += pivots[step].abs().ln();
        for row in &mut dense[step + 1..] {
            let multiplier = row[step] / pivots[step];
            row.iter_mut().zip(&pivots).for_each(|(entry, pivot)| *entry -= multiplier * pivot);
        }
    }
    [sign, log]
}

fn every_family_matches_dense_elimination(device: &Device) -> Result<()> {
    for (setup, m) in Setup::PLAIN
        .both_layouts()
        .into_iter()
        .flat_map(|setup| [1, 2, 3, 18, 40].map(|m| (setup, m)))
    {
        let families: Vec<Family> =
            [DOMINANT, HARD].concat().into_iter().filter(|family| family.suits(m, setup)).collect();
        let systems: Vec<_> = families.iter().map(|family| family.system(m, setup, 5)).collect();
        let (sign, log) = setup.matrices(&setup.operands(&systems, device)?).slogdet()?;
        let (signs, logs) = (values(&sign)?, values(&log)?);
        for (at, system) in systems.iter().enumerate() {
            let [sign, log] = slogdet(system);
            assert_eq!(signs[at], sign, "{:?}, m {m}", families[at]);
            assert_close(&[logs[at]], &[log], 1e-11, (families[at], m));
        }
    }
    Ok(())
}

fn a_long_determinant_and_its_gradient_do_not_overflow(device: &Device) -> Result<()> {
    let m = 20_000;
    for (dtype, scale) in [(DType::F32, 2f64.powi(90)), (DType::F64, 2f64.powi(-900))] {
        let full = |value: f64, len: usize| {
            Tensor::full(value * scale, len, &Device::Cpu)?.to_dtype(dtype)?.to_device(device)
        };
        let (side, diag) = (full(-1.0, 1)?, Var::from_tensor(&full(2.0, m)?)?);
        let (sign, log) = Tridiagonal::new(&side, &diag, &side).slogdet()?;
        let n = m as f64;
        assert_eq!(values(&sign)?, [1.0]);
        assert_close(&values(&log)?, &[(n + 1.0).ln() + n * scale.ln()], 1e-7, dtype);
        let inverse: Vec<_> =
            (1..=m).map(|i| i as f64 * (n + 1.0 - i as f64) / (n + 1.0) / scale).collect();
        let ratios: Vec<_> = values(log.backward()?.get(&diag).unwrap())?
            .iter()
            .zip(inverse)
            .map(|(got, expected)| got / expected)
            .collect();
        assert_close(&ratios, &vec![1.0; m], 1e-7, dtype);
    }
    Ok(())
}

/// A GPU cuts these into runs, and the CPU the longer ones in two. The reference is elimination with pivoting, in a wider band.
fn long_systems_match_elimination_and_its_gradient(device: &Device) -> Result<()> {
    type Row = fn(f64) -> [f64; 3];
    let rows: [Row; 6] = [
        |i| [i.sin(), 2.5 + (2.0 * i).cos() / 4.0, (3.0 * i).sin()],
        |i| [1.0 + i.sin() / 9.0, (i * i).cos(), 1.0],
        |_| [-0.9, 0.9, 1.0],
        |i| [1.0 + i.cos() / 9.0, 0.0, -1.0 - i.cos() / 9.0],
        |i| {
            [(-1.0, i - 1.0), (2.001, i), (-1.0, i + 1.0)]
                .map(|(x, j)| x * (400.0 * j.powi(2).sin()).exp2())
        },
        |i| [i % 3.0 - 1.0, 3.0, i % 2.0],
    ];
    for m in [8194, 20_480] {
        let entries = rows.iter().flat_map(|row| (0..m).flat_map(|i| row(i as f64)));
        let bands = Tensor::from_iter(entries, &Device::Cpu)?.reshape((rows.len(), m, 3))?;
        let [given, wider] = [bands.to_device(device)?, bands.pad_with_zeros(2, 1, 0)?]
            .map(|own| Var::from_tensor(&own).unwrap());
        let [lower, diag, upper] = [0, 1, 2].map(|at| given.get_on_dim(2, at).unwrap());
        let (sign, log) = Tridiagonal::new(&lower, &diag, &upper).slogdet()?;
        let (their_sign, their_log) = Banded::new(&wider, 2, 1).slogdet()?;
        assert_eq!(values(&sign)?, values(&their_sign)?);
        assert_close(&values(&log)?, &values(&their_log)?, 1e-11, m);
        // Times their entries, the slopes do not depend on the scales.
        let slopes = |log: &Tensor, of: &Var| {
            let own = log.backward()?.remove(of).unwrap().mul(of)?;
            anyhow::Ok(own.narrow(2, of.dim(2)? - 3, 3)?)
        };
        let (got, expected) = (slopes(&log, &given)?, slopes(&their_log, &wider)?);
        for at in 0..rows.len() {
            assert_close(&values(&got.get(at)?)?, &values(&expected.get(at)?)?, 1e-8, (m, at));
        }
    }
    Ok(())
}

/// Their minors are all 1, where those of any run of rows grow as powers of 3.
fn long_chains_of_births_and_deaths_are_exact(device: &Device) -> Result<()> {
    let m = 17_000;
    let diag = |last| {
        (0..m).map(move |i| {
            if i == 0 {
                1f32
            } else if i < m - 1 {
                4.0
            } else {
                last
            }
        })
    };
    let diag = Tensor::from_iter(diag(4.0).chain(diag(3.0)).chain(diag(f32::NAN)), device)?;
    let [lower, upper] = [-3f32, -1.0].map(|x| Tensor::new(&[x], device).unwrap());
    let (sign, log) = Tridiagonal::new(&lower, &diag.reshape((3, m))?, &upper).slogdet()?;
    let (sign, log) = (values(&sign)?, values(&log)?);
    assert_eq!([&sign[..2], &log[..2]].concat(), [1.0, 0.0, 0.0, f64::NEG_INFINITY]);
    assert!(sign[2].is_nan() && log[2].is_nan());
    Ok(())
}

fn singular_gives_zero_and_nan_gives_nan(device: &Device) -> Result<()> {
    let side = Tensor::new(&[-1f32], device)?;
    let diag = Tensor::new(&[[1f32, 2., 1.], [2., f32::NAN, 2.], [2., 2., 2.]], device)?;
    let (sign, log) = Tridiagonal::new(&side, &diag, &side).slogdet()?;
    let (sign, log) = (sign.to_vec1::<f32>()?, log.to_vec1::<f32>()?);
    assert_eq!((sign[0], log[0], sign[2], log[2]), (0., f32::NEG_INFINITY, 1., 4f32.ln()));
    assert!(sign[1].is_nan() && log[1].is_nan());
    // Wherever the NaN stands among zero pivots.
    for m in [2, 9, 70] {
        let zero = Tensor::zeros(1, DType::F32, device)?;
        let nans = (0..m * m).map(|at| if at % (m + 1) == 0 { f32::NAN } else { 0.0 });
        let diag = Tensor::from_iter(nans, device)?.reshape((m, m))?;
        let log = Tridiagonal::new(&zero, &diag, &zero).slogdet()?.1;
        assert!(values(&log)?.iter().all(|x| x.is_nan()), "{log}");
    }
    Ok(())
}

on_every_device!(
    every_family_matches_dense_elimination,
    a_long_determinant_and_its_gradient_do_not_overflow,
    long_systems_match_elimination_and_its_gradient,
    long_chains_of_births_and_deaths_are_exact,
    singular_gives_zero_and_nan_gives_nan,
);
