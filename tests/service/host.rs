//! What belongs to the program around us: its memory, its thread pool and its variables.

use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use batchlin::candle::{LinalgExt, Tridiagonal};
use candle_core::{DType, Device, Tensor, Var};

use crate::work::{bits, uniform};

#[test]
#[cfg(target_os = "linux")]
fn memory_that_the_program_frees_goes_back_to_the_system() -> Result<()> {
    let resident = || -> Result<usize> {
        let pages = std::fs::read_to_string("/proc/self/statm")?;
        Ok(pages.split(' ').nth(1).unwrap_or_default().parse::<usize>()? * 4096)
    };
    crate::alone(|| {
        uniform(1, &[16, 256, 256], &Device::Cpu)?.lu()?;
        let before = resident()?;
        let large = vec![vec![1u8; 100 << 20]; 5];
        let small = std::hint::black_box(vec![1u8; 8 << 20]);
        drop(std::hint::black_box(large));
        ensure!(resident()? < before + 4 * small.len(), "{} bytes, from {before}", resident()?);
        Ok(())
    })
}

#[test]
#[cfg(target_os = "linux")]
fn under_a_cap_on_memory_a_call_gives_its_result_or_an_error() -> Result<()> {
    use batchlin::candle::Lu;

    crate::alone(|| {
        let cap = libc::rlimit { rlim_cur: 3500 << 20, rlim_max: 3500 << 20 };
        // SAFETY: the pointer is to a valid limit.
        ensure!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &cap) } == 0);
        let refused = |error: Option<candle_core::Error>| {
            error.is_some_and(|error| error.to_string().contains("cannot allocate"))
        };
        ensure!(refused(uniform(1, &[100_000, 2], &Device::Cpu)?.lu()?.unpack().err()));

        let eye = Tensor::eye(300, DType::F16, &Device::Cpu)?;
        let pivots = Tensor::arange(0u32, 300, &Device::Cpu)?.broadcast_left(20_000)?;
        for packed in [eye.clone(), eye.broadcast_left(20_000)?] {
            let lu = Lu::from_parts(&packed, &pivots)?;
            ensure!(lu.det()?.to_dtype(DType::F32)?.to_vec1::<f32>()? == [1.; 20_000]);
            ensure!(refused(lu.unpack().err()) && refused(lu.inv().err()));
        }
        ensure!(refused(eye.broadcast_left(20_000)?.lu().err()));
        Ok(())
    })
}

#[test]
fn a_call_does_not_wait_for_a_busy_pool() -> Result<()> {
    crate::alone(|| {
        // Every thread of the pool is held until the calls have returned.
        let threads = rayon::current_num_threads();
        let gate = std::sync::Arc::new(Barrier::new(threads + 1));
        let held = gate.clone();
        let (many, large) =
            (uniform(1, &[4096, 16, 16], &Device::Cpu)?, uniform(2, &[600, 600], &Device::Cpu)?);
        let calls = || -> Result<_> {
            let bands = Tridiagonal::new(&large, &large, &large).solve(&large)?;
            bits(&[many.lu()?.packed().clone(), large.solve_vec(&large)?, bands])
        };
        rayon::spawn_broadcast(move |_| {
            held.wait();
            held.wait();
        });
        gate.wait();
        let alone = calls()?;
        gate.wait();
        ensure!(alone == calls()?);
        Ok(())
    })
}

#[test]
fn a_variable_can_be_set_while_other_threads_solve_with_it() -> Result<()> {
    let values = [1, 2].map(|seed| uniform(seed, &[4, 4], &Device::Cpu).unwrap());
    let (a, b) = (Var::from_tensor(&values[0])?, Var::from_tensor(&values[0])?);
    let done = AtomicBool::new(false);
    let serve = |a: &Var, b: &Var| -> Result<()> {
        for _ in 0..5000 {
            // Each call reads its variable once, so it sees one matrix on both sides.
            let off = (a.solve(a)? - Tensor::eye(4, a.dtype(), &Device::Cpu)?)?.abs()?.max_all()?;
            ensure!(off.to_dtype(DType::F64)?.to_scalar::<f64>()? < 1e-3);
            let bands = Tridiagonal::new(a, b, a);
            (bands.solve(b)? + bands.matvec(a)? + a.solve(b)?)?.backward()?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        for variable in [&a, &b] {
            let steps = values.iter().cycle().take_while(|_| !done.load(Relaxed));
            scope.spawn(move || steps.for_each(|value| variable.set(value).unwrap()));
        }
        let other = scope.spawn(|| serve(&b, &a));
        let results = [serve(&a, &b), other.join().unwrap()];
        done.store(true, Relaxed);
        results.into_iter().collect()
    })
}
