//! Long systems on the CPU, which go in one pass where their rows soon forget each other.

use anyhow::Result;
use batchlin::cpu::{gtsv_interleaved, gtsv_interleaved_workspace_len};
use batchlin::{Interleaved, Method};
use candle_core::{DType, Device};
use num_complex::Complex64;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::reference::{LIMIT, Setup, System};

/// Enough that long systems are not split into segments, and no whole number of vectors.
const COUNT: usize = 67;

fn dominant(m: usize, seed: usize) -> System {
    let mut rng = SmallRng::seed_from_u64(seed as u64);
    let mut entry =
        |shift| Complex64::new(rng.random_range(-1.0..1.0) + shift, rng.random_range(-0.3..0.3));
    (0..m).map(|_| [0.0, 4.0, 0.0, 0.0].map(&mut entry)).collect()
}

fn solve(setup: Setup, systems: &[System], threads: usize) -> Result<(Vec<Complex64>, Vec<u32>)> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    pool.install(|| setup.solve(systems, &Device::Cpu))
}

#[test]
fn windows_give_the_bits_of_the_whole_sweep() -> Result<()> {
    let interleaved = [256, 257, 289, 321, 512, 1030, 1601].map(|m| (m, true));
    for (m, interleaved) in interleaved.into_iter().chain([(2048, false), (2049, false)]) {
        for (dtype, complex, method) in [
            (DType::F32, false, Method::Auto),
            (DType::F64, false, Method::Thomas),
            (DType::F32, true, Method::Lu),
        ] {
            let setup = Setup { dtype, complex, method, interleaved, ..Setup::PLAIN };
            let mut systems: Vec<_> = (0..COUNT).map(|seed| dominant(m, seed)).collect();
            let (x, info) = solve(setup, &systems, 4)?;
            assert!(
                info == [0; COUNT] && setup.ratio(&systems[0], &x[..m]) < LIMIT,
                "m {m}, {setup:?}"
            );
            // A singular neighbour sends the whole batch through the sweep.
            systems[0][m / 2][..3].fill(Complex64::ZERO);
            let (swept, info) = solve(setup, &systems, 1)?;
            assert!(info[0] != 0 && x[m..] == swept[m..], "m {m}, {setup:?}");
        }
    }
    Ok(())
}

#[test]
fn a_wrong_guess_is_noticed_wherever_it_is() -> Result<()> {
    let (m, setup) = (1100, Setup { interleaved: true, dtype: DType::F32, ..Setup::PLAIN });
    let mut systems: Vec<_> = (0..COUNT).map(|seed| dominant(m, seed)).collect();
    // Runs of rows that pass everything on downwards, or upwards; and a row that must be swapped.
    let kinds = [([-1.0, 1.0, 0.0], 90), ([0.0, 1.0, -1.0], 90), ([0.9, 0.0, 0.9], 1)];
    for (bands, len) in kinds {
        for start in (40..m).step_by(75) {
            systems[COUNT - 1] = dominant(m, start);
            for row in systems[COUNT - 1].iter_mut().skip(start).take(len) {
                row[..3].copy_from_slice(&bands.map(Complex64::from));
            }
            let (x, _) = solve(setup, &systems, 3)?;
            let ratio = setup.ratio(&systems[COUNT - 1], &x[(COUNT - 1) * m..]);
            assert!(ratio < LIMIT, "{bands:?} from row {start}: ratio {ratio}");
        }
    }
    Ok(())
}

#[test]
fn many_threads_keep_within_three_bands_of_workspace() -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(16).build()?;
    for (m, count) in [(1024, 256), (256, 1024), (16, 20_000), (1500, 200), (5000, 64)] {
        let systems = Interleaved::new(m, count);
        let len = pool.install(|| gtsv_interleaved_workspace_len::<f32>(&systems))?;
        assert!(len <= 3 * m * count, "{len} for {count} systems of {m} rows");
        // Every row of these sums to 2.
        let (sides, mut diag, mut b) =
            (vec![-1f32; m * count], vec![4.0; m * count], vec![2.0; m * count]);
        diag[..count].fill(3.0);
        diag[(m - 1) * count..].fill(3.0);
        pool.install(|| {
            gtsv_interleaved(&systems, [&sides, &diag, &sides], &mut b, None, &mut vec![0.0; len])
        })?;
        assert!(b.iter().all(|x| (x - 1.0).abs() < 1e-6));
    }
    Ok(())
}
