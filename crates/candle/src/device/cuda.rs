//! Operations on Candle's CUDA storage, on the device's own stream.

use batchlin_core::{Element, Error, Named, Slots, Spec};
use batchlin_cuda::cudarc::driver::CudaStream;
use batchlin_cuda::{Buffer, BufferMut, Memory};
use candle_core::backend::BackendDevice;
use candle_core::cuda::CudaStorageSlice;
use candle_core::{CudaDevice, CudaStorage, DType, Storage};

use super::view::{Fresh, Held, View, fresh, their_dtype};
use crate::fault::Result;

/// Evaluates `$body` with `$slice` bound to the typed buffer of a dtype that our kernels know.
macro_rules! with_slice {
    ($storage:expr, |$slice:ident| $body:expr) => {
        with_slice!($storage, $slice, $body, F16 BF16 F32 F64 U32 I32 I64)
    };
    ($storage:expr, $slice:ident, $body:expr, $($dtype:ident)+) => {
        match $storage {
            $(CudaStorageSlice::$dtype($slice) => Some($body),)+
            _ => None,
        }
    };
}

struct Call<'a> {
    op: &'static str,
    device: &'a CudaDevice,
    stream: &'a CudaStream,
    views: Slots<View<'a>>,
    specs: &'a Slots<Spec>,
    outputs: Option<Slots<CudaStorage>>,
    workspace: Option<CudaStorage>,
}

impl Call<'_> {
    /// Storage that a kernel must fill before anything reads it.
    fn allocate(&self, dtype: DType, len: usize) -> batchlin_core::Result<CudaStorage> {
        // SAFETY: device memory is only read by kernels and copies, and any bits are a valid number.
        unsafe { self.device.alloc_uninit(&len.into(), dtype) }.map_err(|error| {
            match error.to_string().contains("OUT_OF_MEMORY") {
                true => Error::out_of_memory(self.op, len.saturating_mul(dtype.size_in_bytes())),
                false => Error::device("cuMemAllocAsync", "an error", error),
            }
        })
    }
}

impl<'a> Memory<'a> for Call<'a> {
    fn input(&self, slot: usize) -> Option<Buffer<'a>> {
        let View { storage: Held::Cuda(storage), layout } = self.views[slot]? else { return None };
        with_slice!(&storage.slice, |slice| Buffer::new(slice, layout.start_offset(), self.stream))
    }

    fn outputs(
        &mut self,
        element: Element,
        len: usize,
    ) -> batchlin_core::Result<(Slots<BufferMut<'_>>, Option<BufferMut<'_>>)> {
        batchlin_cuda::keep_freed_memory(self.stream.context())?;
        let mut outputs: Slots<CudaStorage> = Default::default();
        for (output, spec) in outputs.iter_mut().zip(self.specs) {
            *output = spec
                .as_ref()
                .map(|spec| self.allocate(their_dtype(spec.dtype), spec.count()))
                .transpose()?;
        }
        let dtype = if element == Element::F64 { DType::F64 } else { DType::F32 };
        self.workspace = (len > 0).then(|| self.allocate(dtype, len)).transpose()?;
        fn write<'a>(
            storage: &'a mut Option<CudaStorage>,
            stream: &'a CudaStream,
        ) -> Option<BufferMut<'a>> {
            with_slice!(&mut storage.as_mut()?.slice, |slice| BufferMut::new(slice, stream))
        }
        let (stream, outputs) = (self.stream, self.outputs.insert(outputs));
        Ok((
            outputs.each_mut().map(|output| write(output, stream)),
            write(&mut self.workspace, stream),
        ))
    }
}

pub(super) fn run(
    op: &dyn Named,
    device: &CudaDevice,
    views: Slots<View>,
    specs: &Slots<Spec>,
) -> Result<Option<Slots<Fresh>>> {
    let Some(kernel) = batchlin_cuda::kernel(op) else { return Ok(None) };
    let stream = &device.cuda_stream();
    let mut call =
        Call { op: op.name(), device, stream, views, specs, outputs: None, workspace: None };
    kernel.run(stream, views.map(|view| view.map(View::placed)), &mut call)?;
    let Some(outputs) = &mut call.outputs else { return Ok(None) };
    Ok(Some(std::array::from_fn(|at| {
        Some(fresh(Storage::Cuda(outputs[at].take()?), &specs[at].as_ref()?.dims))
    })))
}
