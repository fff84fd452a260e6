//! A system's bits depend on nothing but itself, and one that fails does so alone.

use anyhow::Result;
use batchlin::Method;
use candle_core::{DType, Device};
use num_complex::Complex64;

use crate::families::Family;
use crate::reference::{METHODS, Setup, System};

fn bits(x: &[Complex64]) -> Vec<u64> {
    x.iter().map(|x| x.re.to_bits()).collect()
}

fn setups() -> impl Iterator<Item = (Setup, usize)> {
    let kinds = METHODS.into_iter().flat_map(|method| {
        [false, true].map(|periodic| Setup { dtype: DType::F32, method, periodic, ..Setup::PLAIN })
    });
    kinds.flat_map(Setup::both_layouts).flat_map(|setup| [4, 50, 700, 4500].map(|m| (setup, m)))
}

fn mixed(setup: Setup, m: usize) -> Vec<System> {
    let families = [Family::RowDominant, Family::Diagonal, Family::Random, Family::Diffusion];
    (0..21)
        .map(|at| families[if at < 9 { at % 2 } else { at % 4 }].system(m, setup, at as u64))
        .collect()
}

fn place_and_neighbours_change_no_bit(device: &Device) -> Result<()> {
    for (setup, m) in setups() {
        let mut systems = mixed(setup, m);
        let (x, _) = setup.solve(&systems, device)?;
        let (alike, _) = setup.solve(&vec![systems[0].clone(); systems.len()], device)?;
        assert!(alike.chunks(m).all(|alike| bits(alike) == bits(&x[..m])), "m {m}, {setup:?}");
        systems.rotate_left(5);
        let (mut moved, _) = setup.solve(&systems, device)?;
        moved.rotate_right(5 * m);
        assert!(bits(&moved) == bits(&x), "m {m}, {setup:?}");
    }
    Ok(())
}

fn a_singular_or_non_finite_system_fails_alone(device: &Device) -> Result<()> {
    for (setup, m) in setups() {
        let mut systems = mixed(setup, m);
        let (before, _) = setup.solve(&systems, device)?;
        let (zero, at) = (Complex64::ZERO, m / 2);
        systems[1][at][..3].fill(zero);
        (systems[4][at - 1][2], systems[4][at][1], systems[4][at + 1][0]) = (zero, zero, zero);
        systems[5][at][1] = f64::NAN.into();
        systems[7][at][1] = f64::INFINITY.into();
        systems[8][at][3] = f64::NAN.into();
        let mut singular = vec![1, 4];
        if setup.method != Method::Qr {
            systems[0][..2].copy_from_slice(
                &[[0., 3., 7., 1.], [3., 7., 0., 2.]].map(|row| row.map(Complex64::from)),
            );
            singular.push(0);
        }

        let (x, info) = setup.solve(&systems, device)?;
        for (at, (x, before)) in x.chunks(m).zip(before.chunks(m)).enumerate() {
            if singular.contains(&at) || [5, 7, 8].contains(&at) {
                assert!(x.iter().all(|x| !x.is_finite()), "system {at}, m {m}, {setup:?}");
                assert!(info[at] != 0 || !singular.contains(&at), "system {at}, m {m}, {setup:?}");
            } else {
                assert!(info[at] == 0 && bits(x) == bits(before), "system {at}, m {m}, {setup:?}");
            }
        }
    }
    Ok(())
}

on_every_device!(place_and_neighbours_change_no_bit, a_singular_or_non_finite_system_fails_alone);

#[test]
fn the_thread_count_changes_no_bit() -> Result<()> {
    for setup in Setup::PLAIN.both_layouts() {
        for (m, count) in [(100, 1500), (5000, 70), (200_000, 1)] {
            let families = [Family::RowDominant, Family::OneSwap];
            let systems: Vec<_> = (0..count)
                .map(|at| families[usize::from(at % 37 == 0)].system(m, setup, at))
                .collect();
            let solve = |threads| -> Result<_> {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
                Ok(bits(&pool.install(|| setup.solve(&systems, &Device::Cpu))?.0))
            };
            assert!(solve(1)? == solve(5)?, "m {m}, {setup:?}");
        }
    }
    Ok(())
}
