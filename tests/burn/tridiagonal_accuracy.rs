//! LAPACK's test ratio on easy and hard tridiagonal systems, at lengths in every regime.

use anyhow::Result;
use batchlin::Method;
use batchlin::burn::Tridiagonal;
use burn::tensor::{Device, Tensor};
use candle_core::{DType, Device::Cpu};
use num_complex::Complex64;

use crate::arrays::{from_candle, integers, precisions, values};
use crate::reference::{LIMIT, METHODS, STABLE, Setup, Solver, System};
use crate::tridiagonal_families::{DOMINANT, Family, HARD};

on_every_device!(
    every_family_is_solved_stably,
    periodic_and_complex_families_are_solved_stably,
    a_long_system_that_needs_pivoting_is_solved_stably,
    a_few_hard_systems_among_many_easy_ones_are_solved_stably,
    bad_systems_leave_their_neighbours_alone,
);

/// The solutions, system after system, and each system's info.
fn solve(setup: Setup, systems: &[System], device: &Device) -> Result<(Vec<Complex64>, Vec<u32>)> {
    let operands = setup.operands(systems, &Cpu)?;
    let [lower, diag, upper, b] = operands.each_ref().map(|x| from_candle::<3>(x, device).unwrap());
    let axis = usize::from(!setup.complex) + usize::from(!setup.interleaved);
    let mut matrix = Tridiagonal::new(lower, diag, upper).along(axis).method(setup.method);
    matrix = if setup.periodic { matrix.periodic() } else { matrix };
    matrix = if setup.complex { matrix.complex() } else { matrix };
    let (x, info): (Tensor<3>, _) = matrix.solve_with_info(b);
    let x = candle_core::Tensor::from_vec(values(&x), operands[3].shape(), &Cpu)?;
    Ok((setup.entries(&x)?, integers(&info)))
}

impl Solver for Device {
    fn solve(&self, setup: Setup, systems: &[System]) -> Result<(Vec<Complex64>, Vec<u32>)> {
        solve(setup, systems, self)
    }

    fn is_cpu(&self) -> bool {
        *self == Device::flex()
    }

    fn has_f64(&self) -> bool {
        precisions(self).contains(&DType::F64)
    }
}

fn assert_stable(setup: Setup, families: &[Family], m: usize, device: &Device) -> Result<()> {
    let families: Vec<_> = families.iter().filter(|family| family.suits(m, setup)).collect();
    let systems: Vec<_> = families.iter().map(|family| family.system(m, setup, m as u64)).collect();
    let (x, info) = solve(setup, &systems, device)?;
    for (at, x) in x.chunks(m).enumerate() {
        let (ratio, family) = (setup.ratio(&systems[at], x), families[at]);
        assert!(ratio < LIMIT && info[at] == 0, "{family:?}, m {m}, {setup:?}: ratio {ratio}");
    }
    Ok(())
}

fn families(method: Method) -> Vec<Family> {
    if method == Method::Thomas { DOMINANT.to_vec() } else { [DOMINANT, HARD].concat() }
}

fn every_family_is_solved_stably(device: &Device) -> Result<()> {
    for dtype in precisions(device) {
        for method in METHODS {
            for setup in (Setup { dtype, method, ..Setup::PLAIN }).both_layouts() {
                for m in [2, 3, 8, 9, 10, 57, 256, 512, 1000, 4098] {
                    assert_stable(setup, &families(method), m, device)?;
                }
            }
        }
    }
    Ok(())
}

fn periodic_and_complex_families_are_solved_stably(device: &Device) -> Result<()> {
    let dtypes = precisions(device).into_iter().cycle();
    let kinds = [(true, false, Method::Auto), (true, true, Method::Auto), (true, true, Method::Qr)];
    for ((periodic, complex, method), dtype) in kinds.into_iter().zip(dtypes) {
        let setup = Setup { dtype, method, periodic, complex, interleaved: true };
        for m in [3, 17, 514] {
            assert_stable(setup, &families(method), m, device)?;
        }
    }
    Ok(())
}

fn a_long_system_that_needs_pivoting_is_solved_stably(device: &Device) -> Result<()> {
    for method in STABLE {
        let setup = Setup { dtype: DType::F32, method, ..Setup::PLAIN };
        assert_stable(setup, &[Family::TinyDiagonal, Family::ZeroDiagonal], 1 << 20, device)?;
    }
    Ok(())
}

/// On a GPU most cubes then have nothing to repeat with pivoting, and the others have one system.
fn a_few_hard_systems_among_many_easy_ones_are_solved_stably(device: &Device) -> Result<()> {
    let mut families = [Family::RowDominant; 300];
    (families[131], families[299]) = (Family::ZeroDiagonal, Family::TinyDiagonal);
    for setup in (Setup { dtype: DType::F32, ..Setup::PLAIN }).both_layouts() {
        for m in [6, 18, 256, 514] {
            assert_stable(setup, &families, m, device)?;
        }
    }
    Ok(())
}

fn bad_systems_leave_their_neighbours_alone(device: &Device) -> Result<()> {
    for (method, m) in METHODS.into_iter().flat_map(|method| [(method, 10), (method, 700)]) {
        let setup = Setup { dtype: DType::F32, method, interleaved: true, ..Setup::PLAIN };
        let good: Vec<_> = (0..11).map(|seed| Family::RowDominant.system(m, setup, seed)).collect();
        let (mut mixed, zero) = (good.clone(), Complex64::ZERO);
        mixed[1][m / 2][..3].fill(zero);
        (mixed[3][2][2], mixed[3][3][1], mixed[3][4][0]) = (zero, zero, zero);
        (mixed[5][m - 1][0].re, mixed[7][3][1].re) = (f64::NAN, f64::INFINITY);
        mixed[9][4][3].re = f64::NAN;
        let ((clean, _), (x, info)) = (solve(setup, &good, device)?, solve(setup, &mixed, device)?);
        for (at, (clean, x)) in clean.chunks(m).zip(x.chunks(m)).enumerate() {
            let right = match at % 2 {
                0 => clean == x && info[at] == 0,
                _ => x.iter().all(|z| z.re.is_nan()) && (at > 3 || info[at] != 0),
            };
            assert!(right, "{method:?}, m {m}, system {at}");
        }
    }
    Ok(())
}
