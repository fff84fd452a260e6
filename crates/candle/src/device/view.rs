//! Candle's storage on any device, and its dtypes.

use batchlin_core::Dtype;
use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, CudaStorage, DType, Device, Layout, MetalStorage, Shape, Storage};

/// An output outside any tensor. In a box, slots of them are quick to move.
pub(crate) type Fresh = Box<(Storage, Shape)>;

pub(crate) fn fresh(storage: Storage, dims: &[usize]) -> Fresh {
    Box::new((storage, dims.into()))
}

const DTYPES: [(DType, Dtype); 7] = [
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::U32, Dtype::U32),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
];

pub(crate) fn our_dtype(dtype: DType) -> Dtype {
    DTYPES.iter().find(|pair| pair.0 == dtype).map_or(Dtype::Other, |pair| pair.1)
}

pub(crate) fn their_dtype(dtype: Dtype) -> DType {
    DTYPES.iter().find(|pair| pair.1 == dtype).map_or(DType::U8, |pair| pair.0)
}

/// The storage of any device.
#[derive(Clone, Copy)]
pub(crate) enum Held<'a> {
    Cpu(&'a CpuStorage),
    Cuda(&'a CudaStorage),
    Metal(&'a MetalStorage),
}

/// A tensor's storage, and where in it the tensor lies.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub storage: Held<'a>,
    pub layout: &'a Layout,
}

impl<'a> View<'a> {
    /// Where its entries lie.
    pub fn placed(self) -> batchlin_core::View<'a> {
        batchlin_core::View {
            dims: self.layout.dims(),
            strides: self.layout.stride(),
            dtype: our_dtype(self.dtype()),
        }
    }

    pub fn address(&self) -> usize {
        match self.storage {
            Held::Cpu(storage) => std::ptr::from_ref(storage).addr(),
            Held::Cuda(storage) => std::ptr::from_ref(storage).addr(),
            Held::Metal(storage) => std::ptr::from_ref(storage).addr(),
        }
    }

    pub fn dtype(&self) -> DType {
        match self.storage {
            Held::Cpu(storage) => storage.dtype(),
            Held::Cuda(storage) => storage.dtype(),
            Held::Metal(storage) => storage.dtype(),
        }
    }

    pub fn device(&self) -> Device {
        match self.storage {
            Held::Cpu(_) => Device::Cpu,
            Held::Cuda(storage) => Device::Cuda(storage.device().clone()),
            Held::Metal(storage) => Device::Metal(storage.device().clone()),
        }
    }
}

/// Implements a custom op's `*_fwd` methods by its method `forward(&self, &[View])`.
macro_rules! forward_on_every_device {
    ($($storage:ident $layout:ident),+) => {
        $crate::device::forward_on_every_device!(cpu_fwd, Cpu, CpuStorage: $($storage $layout),+);
        $crate::device::forward_on_every_device!(cuda_fwd, Cuda, CudaStorage: $($storage $layout),+);
        $crate::device::forward_on_every_device!(metal_fwd, Metal, MetalStorage: $($storage $layout),+);
    };
    ($method:ident, $device:ident, $type:ident: $($storage:ident $layout:ident),+) => {
        fn $method(
            &self,
            $($storage: &candle_core::$type, $layout: &candle_core::Layout),+
        ) -> candle_core::Result<(candle_core::$type, candle_core::Shape)> {
            use $crate::device::{Held, View};
            match *self.forward(&[$(View { storage: Held::$device($storage), layout: $layout }),+])? {
                (candle_core::Storage::$device(storage), shape) => Ok((storage, shape)),
                _ => $crate::fault::refuse("forward", "result", "the input's device", "another"),
            }
        }
    };
}
pub(crate) use forward_on_every_device;
