//! LAPACK's accuracy test, in every regime of every backend.

use anyhow::Result;
use batchlin::Method;
use candle_core::{DType, Device};

use crate::families::{DOMINANT, Family, HARD};
use crate::reference::{LIMIT, STABLE, Setup, System};

/// Lengths on both sides of each chunk, tile and level.
const LENGTHS: &[usize] = &[
    1, 2, 3, 4, 5, 7, 8, 9, 10, 16, 17, 31, 40, 64, 65, 100, 257, 512, 1024, 1025, 2049, 4096,
    4162, 9001,
];

const BEYOND_A_CLUSTER: usize = 33_001;

fn check(
    setup: Setup,
    families: &[Family],
    m: usize,
    copies: usize,
    device: &Device,
) -> Result<()> {
    let suited = families.iter().filter(|family| family.suits(m, setup));
    let families: Vec<_> = suited.flat_map(|&family| vec![family; copies]).collect();
    let seeded = families.iter().zip(m as u64..);
    let systems: Vec<System> = seeded.map(|(family, seed)| family.system(m, setup, seed)).collect();
    for setup in setup.both_layouts() {
        let (x, info) = setup.solve(&systems, device)?;
        for (at, (system, x)) in systems.iter().zip(x.chunks(m)).enumerate() {
            let (ratio, family) = (setup.ratio(system, x), families[at]);
            assert!(
                ratio < LIMIT && info[at] == 0,
                "{family:?}, m {m}, {setup:?}: ratio {ratio}, info {}",
                info[at]
            );
        }
    }
    Ok(())
}

fn every_length(method: Method, dtype: DType, complex: bool, device: &Device) -> Result<()> {
    let families =
        if method == Method::Thomas { DOMINANT.to_vec() } else { [DOMINANT, HARD].concat() };
    for periodic in [false, true] {
        let setup = Setup { dtype, method, periodic, complex, ..Setup::PLAIN };
        for &m in LENGTHS.iter().chain(device.is_cuda().then_some(&BEYOND_A_CLUSTER)) {
            check(setup, &families, m, if m < 300 { 3 } else { 1 }, device)?;
        }
    }
    Ok(())
}

macro_rules! every_method {
    ($($module:ident: $method:ident),*) => {$(
        mod $module {
            use super::*;

            fn real_f32(device: &Device) -> Result<()> {
                every_length(Method::$method, DType::F32, false, device)
            }
            fn real_f64(device: &Device) -> Result<()> {
                every_length(Method::$method, DType::F64, false, device)
            }
            fn complex_f32(device: &Device) -> Result<()> {
                every_length(Method::$method, DType::F32, true, device)
            }
            fn complex_f64(device: &Device) -> Result<()> {
                every_length(Method::$method, DType::F64, true, device)
            }
            on_every_device!(real_f32, real_f64, complex_f32, complex_f64);
        }
    )*};
}
every_method!(auto: Auto, thomas: Thomas, lu: Lu, qr: Qr);

fn a_million_rows_stay_stable(device: &Device) -> Result<()> {
    use Family::*;
    for (method, dtype) in
        STABLE.into_iter().map(|method| (method, DType::F32)).chain([(Method::Auto, DType::F64)])
    {
        let setup = Setup { dtype, method, ..Setup::PLAIN };
        check(
            setup,
            &[TinyDiagonal, ZeroDiagonal, Helmholtz, Fibonacci, Diffusion],
            1 << 20,
            1,
            device,
        )?;
    }
    Ok(())
}

fn many_long_systems_stay_stable(device: &Device) -> Result<()> {
    for method in STABLE {
        check(
            Setup { dtype: DType::F32, method, ..Setup::PLAIN },
            &[DOMINANT, HARD].concat(),
            5000,
            4,
            device,
        )?;
    }
    Ok(())
}

fn seventy_thousand_systems_are_right_to_the_last(device: &Device) -> Result<()> {
    check(
        Setup { dtype: DType::F32, ..Setup::PLAIN },
        &[Family::RowDominant, Family::Random],
        6,
        35_000,
        device,
    )
}

on_every_device!(
    a_million_rows_stay_stable,
    many_long_systems_stay_stable,
    seventy_thousand_systems_are_right_to_the_last
);
