//! The most memory that a call holds at once.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use anyhow::Result;
use candle_core::Device;

/// Counts only while asked to, so that timed runs pay nothing.
struct Counting;

static COUNTING: AtomicBool = AtomicBool::new(false);
static HELD: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

fn count(change: isize) {
    if COUNTING.load(Relaxed) {
        PEAK.fetch_max(HELD.fetch_add(change, Relaxed) + change, Relaxed);
    }
}

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The call's result, and the most bytes of the device's memory that it held, its result included.
pub fn peak<T>(device: &Device, run: impl FnOnce() -> Result<T>) -> Result<(T, usize)> {
    device.synchronize()?;
    #[cfg(feature = "cuda")]
    if let Device::Cuda(cuda) = device {
        use batchlin::cuda::cudarc::driver::result::{device, mem_pool};
        use batchlin::cuda::cudarc::driver::sys::CUmemPool_attribute::{
            CU_MEMPOOL_ATTR_USED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_HIGH,
        };
        let (mut before, mut high) = (0u64, 0u64);
        // SAFETY: the device and its pool are valid, and both attributes are a `u64`.
        unsafe {
            let pool = device::get_mem_pool(cuda.cuda_stream().context().cu_device())?;
            mem_pool::set_attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, (&raw mut high).cast())?;
            mem_pool::get_attribute(
                pool,
                CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
                (&raw mut before).cast(),
            )?;
            let result = run()?;
            mem_pool::get_attribute(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH, (&raw mut high).cast())?;
            return Ok((result, high.saturating_sub(before) as usize));
        }
    }
    HELD.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    COUNTING.store(true, Relaxed);
    let result = run();
    COUNTING.store(false, Relaxed);
    Ok((result?, PEAK.load(Relaxed) as usize))
}
