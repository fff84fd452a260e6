//! The driver's memory pool.
//!
//! By default it returns all freed memory to the system at each wait, and mapping it again takes
//! several times as long as a kernel takes to fill it.

use std::sync::{Mutex, PoisonError};

use batchlin_core::Result;
use cudarc::driver::CudaContext;
use cudarc::driver::result::{device, mem_pool};
use cudarc::driver::sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
use cudarc::driver::sys::CUmemoryPool;

use super::Checked;

fn pool(context: &CudaContext) -> Result<Option<CUmemoryPool>> {
    if !context.has_async_alloc() {
        return Ok(None);
    }
    // SAFETY: the context's device is valid.
    unsafe { device::get_mem_pool(context.cu_device()) }.checked("cuDeviceGetMemPool").map(Some)
}

/// The first time that it sees a device, makes its pool keep freed memory, unless the pool has been
/// configured already or `BATCHLIN_KEEP_MEMORY` is `0`.
///
/// # Errors
/// If the driver reports one.
pub fn keep_freed_memory(context: &CudaContext) -> Result<()> {
    static SEEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    if seen.contains(&context.ordinal()) {
        return Ok(());
    }
    let wanted = std::env::var_os("BATCHLIN_KEEP_MEMORY").is_none_or(|value| value != "0");
    if let Some(pool) = pool(context)?.filter(|_| wanted) {
        let mut threshold = 0u64;
        // SAFETY: the pool is valid, and this attribute is a `u64`.
        unsafe {
            mem_pool::get_attribute(
                pool,
                CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                (&raw mut threshold).cast(),
            )
            .checked("cuMemPoolGetAttribute")?;
            if threshold == 0 {
                threshold = u64::MAX;
                mem_pool::set_attribute(
                    pool,
                    CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                    (&raw mut threshold).cast(),
                )
                .checked("cuMemPoolSetAttribute")?;
            }
        }
    }
    seen.push(context.ordinal());
    Ok(())
}

/// Waits for the device, then returns the freed memory that its pool keeps to the system.
///
/// ```no_run
/// # mod batchlin { pub use batchlin_cuda as cuda; }
/// let context = batchlin::cuda::cudarc::driver::CudaContext::new(0)?;
/// batchlin::cuda::trim_memory(&context)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the driver reports one.
pub fn trim_memory(context: &CudaContext) -> Result<()> {
    context.synchronize().checked("cuCtxSynchronize")?;
    // SAFETY: the pool is valid.
    pool(context)?
        .map_or(Ok(()), |pool| unsafe { mem_pool::trim_to(pool, 0) }.checked("cuMemPoolTrimTo"))
}
