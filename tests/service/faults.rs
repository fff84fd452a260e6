//! Sizes that cannot be served, and a kernel cache or a compiler that cannot be used.

use anyhow::{Result, ensure};
use batchlin::candle::{LinalgExt, Tridiagonal, identity_permutation};
use candle_core::{DType, Device, Tensor};

use crate::support::{passes, this_test};

on_every_device!(
    running_out_of_memory_is_an_error_and_the_next_call_works,
    sizes_beyond_the_limits_are_refused_before_any_allocation,
);

type Call = fn(&Tensor) -> candle_core::Result<Tensor>;

/// Each takes a batch of square matrices, or uses their rows as bands.
const CALLS: [(&str, Call); 9] = [
    ("lu", |a| Ok(a.lu()?.packed().clone())),
    ("solve", |a| a.solve(a)),
    ("solve_triangular", |a| a.solve_triangular(a, batchlin::Triangle::Lower)),
    ("inv", |a| a.inv()),
    ("det", |a| a.det()),
    ("slogdet", |a| Ok(a.slogdet()?.1)),
    ("solve", |a| Tridiagonal::new(a, a, a).solve(a)),
    ("matvec", |a| Tridiagonal::new(a, a, a).matvec(a)),
    ("slogdet", |a| Ok(Tridiagonal::new(a, a, a).slogdet()?.1)),
];

fn still_works(device: &Device) -> Result<()> {
    let a = Tensor::new(&[[1f32, 2.], [4., 2.]], device)?;
    ensure!(a.det()?.to_scalar::<f32>()? == -6.0);
    Ok(())
}

/// The error's text, of a call on a view of one number.
fn refusal(call: Call, shape: &[usize], device: &Device) -> Result<String> {
    let vast = Tensor::ones((), DType::F32, device)?.broadcast_as(shape)?;
    Ok(call(&vast).err().map(|error| error.to_string()).unwrap_or_default())
}

fn running_out_of_memory_is_an_error_and_the_next_call_works(device: &Device) -> Result<()> {
    // The results can be counted, but no machine has the address space.
    for (name, call) in CALLS {
        let message = refusal(call, &[1 << 28, 1 << 28, 2, 2], device)?;
        ensure!(message.contains("cannot allocate"), "{name}: {message:?}");
        ensure!(message.contains(name), "{name}: {message:?}");
        still_works(device)?;
    }
    let message = identity_permutation(1 << 58, DType::I64, device).unwrap_err().to_string();
    ensure!(message.contains("identity_permutation: cannot allocate"), "{message}");
    still_works(device)
}

fn sizes_beyond_the_limits_are_refused_before_any_allocation(device: &Device) -> Result<()> {
    for (name, call) in CALLS {
        for shape in [[1 << 31, 1 << 31, 2, 2], [1 << 40, 1 << 40, 1, 1], [0, 1 << 62, 2, 2]] {
            let message = refusal(call, &shape, device)?;
            ensure!(message.contains("at most"), "{name} on {shape:?}: {message:?}");
        }
    }
    let message = refusal(CALLS[0].1, &[1 << 31, 1], device)?;
    ensure!(message.contains("at most 2147483647 rows"), "{message:?}");
    still_works(device)
}

const CACHE: &str = "BATCHLIN_CACHE_DIR";
const CHILD: &str = "BATCHLIN_TEST_CHILD";

#[test]
#[ignore = "needs a GPU and the `cuda` feature"]
fn cuda_kernels_survive_a_damaged_shared_or_unwritable_cache() -> Result<()> {
    if std::env::var_os(CHILD).is_some() {
        return still_works(&Device::new_cuda(0)?);
    }
    let folder = tempfile::tempdir()?;
    let together = |cache: &std::path::Path| -> Result<()> {
        let mut children = [this_test()?, this_test()?, this_test()?];
        std::thread::scope(|scope| {
            let spawn = |child: &'_ mut std::process::Command| {
                passes(child.env(CHILD, "1").env(CACHE, cache))
            };
            let running: Vec<_> =
                children.iter_mut().map(|child| scope.spawn(move || spawn(child))).collect();
            running.into_iter().try_for_each(|child| child.join().unwrap())
        })
    };
    together(folder.path())?;
    let files: Vec<_> = folder.path().read_dir()?.collect::<Result<_, _>>()?;
    // The kernel, and on some devices the small one that asks for the size of clusters.
    ensure!(matches!(files.len(), 1 | 2), "{files:?}");
    let largest = files.iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    let (file, whole) = (largest.path(), std::fs::read(largest.path())?);
    for damaged in [&whole[..whole.len() / 2], b"another program's file"] {
        std::fs::write(&file, damaged)?;
        together(folder.path())?;
        ensure!(std::fs::read(&file)?.len() == whole.len(), "the file was not rebuilt");
    }
    together(&file.join("below a file"))
}

#[test]
#[ignore = "needs a GPU and the `cuda` feature"]
fn cuda_calls_without_nvrtc_say_what_to_install() -> Result<()> {
    if std::env::var_os(CHILD).is_none() {
        return passes(this_test()?.env(CHILD, "1").env("BATCHLIN_NVRTC", "libabsent.so"));
    }
    let message = still_works(&Device::new_cuda(0)?).unwrap_err().to_string();
    ensure!(message.contains("install NVRTC"), "{message}");
    Ok(())
}
