//! Device buffers as kernel arguments.

use batchlin_core::{Batch, Error, MAX_BATCH_DIMS, Result};
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, SyncOnDrop};

/// A device buffer that is borrowed for reading on one stream, with its type erased.
///
/// Dropping it tells cudarc about the use, so it must live until the launch is queued.
pub struct Buffer<'a> {
    /// The first element.
    pub(crate) address: u64,
    /// The number of elements.
    pub(crate) len: usize,
    width: usize,
    ordinal: usize,
    _use: SyncOnDrop<'a>,
}

impl<'a> Buffer<'a> {
    /// Borrows `buffer` from element `offset` on.
    pub fn new<T>(buffer: &'a impl DevicePtr<T>, offset: usize, stream: &'a CudaStream) -> Self {
        let (address, _use) = buffer.device_ptr(stream);
        let (width, offset) = (size_of::<T>(), offset.min(buffer.len()));
        let ordinal = buffer.stream().context().ordinal();
        Self {
            address: address + (offset * width) as u64,
            len: buffer.len() - offset,
            width,
            ordinal,
            _use,
        }
    }

    /// Checks that it holds `needed` elements of `width` bytes, on the stream's device.
    pub(crate) fn require(
        &self,
        op: &'static str,
        argument: &'static str,
        needed: usize,
        width: usize,
        stream: &CudaStream,
    ) -> Result<()> {
        let ordinal = stream.context().ordinal();
        if self.ordinal != ordinal {
            let expected = format!("a buffer on the stream's device, {ordinal}");
            return Err(Error::argument(
                op,
                argument,
                expected,
                format!("device {}", self.ordinal),
            ));
        }
        if self.width != width {
            return Err(Error::argument(
                op,
                argument,
                format!("elements of {width} bytes"),
                self.width,
            ));
        }
        batchlin_core::require_len(op, argument, self.len, needed)
    }
}

/// A device buffer that is borrowed for writing; otherwise like [`Buffer`].
pub struct BufferMut<'a>(Buffer<'a>);

impl<'a> BufferMut<'a> {
    /// Borrows all of `buffer`.
    pub fn new<T>(buffer: &'a mut impl DevicePtrMut<T>, stream: &'a CudaStream) -> Self {
        let (len, ordinal) = (buffer.len(), buffer.stream().context().ordinal());
        let (address, _use) = buffer.device_ptr_mut(stream);
        Self(Buffer { address, len, width: size_of::<T>(), ordinal, _use })
    }
}

impl<'a> std::ops::Deref for BufferMut<'a> {
    type Target = Buffer<'a>;

    fn deref(&self) -> &Buffer<'a> {
        &self.0
    }
}

/// A [`Batch`] as kernels take it. Mirrors `BatchMap` in `common.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct BatchMap {
    rank: u64,
    dims: [[u64; 2]; MAX_BATCH_DIMS],
}

impl BatchMap {
    pub fn new(op: &'static str, argument: &'static str, batch: &Batch) -> Result<Self> {
        let rank = batch.dims().len();
        if rank > MAX_BATCH_DIMS {
            let expected = format!("at most {MAX_BATCH_DIMS} batch dims that cannot be merged");
            return Err(Error::argument(op, argument, expected, rank));
        }
        let mut map = Self { rank: rank.max(1) as u64, ..Self::default() };
        for (to, &(size, stride)) in map.dims.iter_mut().zip(batch.dims()) {
            *to = [size as u64, stride as u64];
        }
        Ok(map)
    }
}
