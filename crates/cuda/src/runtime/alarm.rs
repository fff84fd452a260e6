//! A word of host memory that a kernel can set. While it is not set, a check costs only its wait:
//! no allocation, clearing or copy.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use batchlin_core::Result;
use cudarc::driver::sys::CU_MEMHOSTALLOC_DEVICEMAP;
use cudarc::driver::{CudaContext, CudaStream, result};

use super::Checked;

/// Words that no call is using. They are never freed, and keep their contexts alive.
static IDLE: Mutex<Vec<(Arc<CudaContext>, &'static AtomicU32)>> = Mutex::new(Vec::new());

fn take(context: &Arc<CudaContext>) -> Result<&'static AtomicU32> {
    let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(place) = idle.iter().position(|(owner, _)| owner.cu_ctx() == context.cu_ctx()) {
        return Ok(idle.swap_remove(place).1);
    }
    context.bind_to_thread().checked("cuCtxSetCurrent")?;
    // SAFETY: the driver returns aligned memory, which is initialised here and lives as its context does.
    unsafe {
        let word = result::malloc_host(4, CU_MEMHOSTALLOC_DEVICEMAP).checked("cuMemHostAlloc")?;
        word.cast::<u32>().write(0);
        Ok(AtomicU32::from_ptr(word.cast()))
    }
}

/// Gives `queue` the address of a zero word, waits for the stream, and tells whether it was set.
pub(crate) fn is_raised_by(
    stream: &CudaStream,
    queue: impl FnOnce(u64) -> Result<()>,
) -> Result<bool> {
    let word = take(stream.context())?;
    let queued = queue(word.as_ptr() as u64);
    // If the wait fails a kernel may still write the word, so it is not used again.
    stream.synchronize().checked("cuStreamSynchronize")?;
    let raised = word.swap(0, Ordering::SeqCst) != 0;
    IDLE.lock().unwrap_or_else(PoisonError::into_inner).push((stream.context().clone(), word));
    queued.map(|()| raised)
}
