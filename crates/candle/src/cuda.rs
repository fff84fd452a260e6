//! Candle's CUDA storage as the backend's buffers.

use batchlin_core::Error;
use batchlin_cuda::cudarc::driver::CudaStream;
use batchlin_cuda::{Buffer, BufferMut};
use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::cuda::CudaStorageSlice;
use candle_core::{CudaDevice, CudaStorage, DType, Layout, Result};

use crate::check::{OrCandle, refuse};

/// Evaluates `$body` with `$slice` bound to the typed buffer of a dtype that our kernels know.
macro_rules! with_slice {
    ($storage:expr, $dtype:expr, |$slice:ident| $body:expr) => {
        match $storage {
            CudaStorageSlice::F16($slice) => Ok($body),
            CudaStorageSlice::BF16($slice) => Ok($body),
            CudaStorageSlice::F32($slice) => Ok($body),
            CudaStorageSlice::F64($slice) => Ok($body),
            CudaStorageSlice::U32($slice) => Ok($body),
            CudaStorageSlice::I32($slice) => Ok($body),
            CudaStorageSlice::I64($slice) => Ok($body),
            _ => refuse("cuda", "dtype", "a float or an index type", format!("{:?}", $dtype)),
        }
    };
}

/// The storage from the layout's first element on.
pub(crate) fn read<'a>(
    storage: &'a CudaStorage,
    layout: &Layout,
    stream: &'a CudaStream,
) -> Result<Buffer<'a>> {
    with_slice!(&storage.slice, storage.dtype(), |slice| Buffer::new(
        slice,
        layout.start_offset(),
        stream
    ))
}

pub(crate) fn write<'a>(
    storage: &'a mut CudaStorage,
    stream: &'a CudaStream,
) -> Result<BufferMut<'a>> {
    let dtype = storage.dtype();
    with_slice!(&mut storage.slice, dtype, |slice| BufferMut::new(slice, stream))
}

/// Storage for a result, which a kernel must fill before anything reads it.
pub(crate) fn allocate(
    op: &'static str,
    device: &CudaDevice,
    dtype: DType,
    len: usize,
) -> Result<CudaStorage> {
    batchlin_cuda::keep_freed_memory(device.cuda_stream().context()).or_candle()?;
    // SAFETY: device memory is only read by kernels and copies, and any bits are a valid number.
    unsafe { device.alloc_uninit(&len.into(), dtype) }.map_err(|error| {
        let bytes = len.saturating_mul(dtype.size_in_bytes());
        match error.to_string().contains("OUT_OF_MEMORY") {
            true => candle_core::Error::wrap(Error::out_of_memory(op, bytes)),
            false => error,
        }
    })
}
