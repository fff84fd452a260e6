//! Training leaves the memory of the host and of the device as it was.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use batchlin::candle::{LinalgExt, Tridiagonal};
use candle_core::{Device, Var};

use crate::work::uniform;

on_every_device!(a_hundred_thousand_steps_leave_memory_flat);

struct Counting;

static HELD: AtomicIsize = AtomicIsize::new(0);

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        let pointer = unsafe { System.alloc(layout) };
        HELD.fetch_add(if pointer.is_null() { 0 } else { layout.size() as isize }, Relaxed);
        pointer
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The bytes that are in use in the device's pool.
fn device_bytes(device: &Device) -> Result<u64> {
    device.synchronize()?;
    #[cfg(feature = "cuda")]
    if let Device::Cuda(cuda) = device {
        use batchlin::cuda::cudarc::driver::result::{device, mem_pool};
        use batchlin::cuda::cudarc::driver::sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT;
        let mut bytes = 0u64;
        // SAFETY: the device and its pool are valid, and the attribute is a `u64`.
        unsafe {
            let pool = device::get_mem_pool(cuda.cuda_stream().context().cu_device())?;
            mem_pool::get_attribute(
                pool,
                CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
                (&raw mut bytes).cast(),
            )?;
        }
        return Ok(bytes);
    }
    Ok(0)
}

fn a_hundred_thousand_steps_leave_memory_flat(device: &Device) -> Result<()> {
    const STEPS: usize = 100_000;
    crate::alone(|| {
        let (a, b) = (uniform(1, &[2, 3, 3], device)?, uniform(2, &[2, 3], device)?);
        let (a, diag) = (Var::from_tensor(&a)?, Var::from_tensor(&(&b + 4.0)?)?);
        let train = |steps| -> Result<()> {
            for _ in 0..steps {
                let x = Tridiagonal::new(&b, &diag, &b).solve(&a.lu()?.solve_vec(&b)?)?;
                let grads = x.backward()?;
                for variable in [&a, &diag] {
                    let grad = grads.get(variable).context("no gradient")?;
                    variable.set(&variable.detach().sub(&(grad * 1e-9)?)?)?;
                }
            }
            Ok(())
        };
        train(100)?;
        let (on_device, on_host) = (device_bytes(device)?, HELD.load(Relaxed));
        train(STEPS)?;
        ensure!(device_bytes(device)? == on_device, "the device's memory has grown");
        let growth = HELD.load(Relaxed) - on_host;
        ensure!(growth < STEPS as isize / 10, "the host's memory has grown by {growth} bytes");
        Ok(())
    })
}
