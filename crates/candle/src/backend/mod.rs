//! From Candle's storage to one routine of one backend.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod lend;

use batchlin_core::{Inputs, Job, Outputs, PivotJob};
use candle_core::backend::{BackendDevice, BackendStorage};
use candle_core::op::BackpropOp;
use candle_core::{
    CpuStorage, CudaStorage, DType, Device, Layout, MetalStorage, Result, Shape, Storage, Tensor,
};

pub(crate) use self::lend::{with_some_views, with_views};
use crate::check::{OrCandle, refuse};
use crate::devices::has_kernels;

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
    pub fn new(storage: &'a Storage, layout: &'a Layout) -> Self {
        let storage = match storage {
            Storage::Cpu(storage) => Held::Cpu(storage),
            Storage::Cuda(storage) => Held::Cuda(storage),
            Storage::Metal(storage) => Held::Metal(storage),
        };
        Self { storage, layout }
    }

    /// Where the storage is, which tells whether two views are of the same one.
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

    fn download(&self) -> Result<(Storage, &'a Layout)> {
        let storage = match self.storage {
            Held::Cpu(storage) => storage.clone(),
            Held::Cuda(storage) => storage.to_cpu_storage()?,
            Held::Metal(storage) => storage.to_cpu_storage()?,
        };
        Ok((Storage::Cpu(storage), self.layout))
    }
}

/// Implements a custom op's `*_fwd` methods by its method `forward(&self, View…)`.
macro_rules! forward_on_every_device {
    ($($storage:ident $layout:ident),+) => {
        $crate::backend::forward_on_every_device!(cpu_fwd, Cpu, CpuStorage: $($storage $layout),+);
        $crate::backend::forward_on_every_device!(cuda_fwd, Cuda, CudaStorage: $($storage $layout),+);
        $crate::backend::forward_on_every_device!(metal_fwd, Metal, MetalStorage: $($storage $layout),+);
    };
    ($method:ident, $device:ident, $type:ident: $($storage:ident $layout:ident),+) => {
        fn $method(
            &self,
            $($storage: &candle_core::$type, $layout: &candle_core::Layout),+
        ) -> candle_core::Result<(candle_core::$type, candle_core::Shape)> {
            use $crate::backend::{Held, View};
            match self.forward($(View { storage: Held::$device($storage), layout: $layout }),+)? {
                (candle_core::Storage::$device(storage), shape) => Ok((storage, shape)),
                _ => $crate::check::refuse("forward", "result", "the input's device", "another"),
            }
        }
    };
}
pub(crate) use forward_on_every_device;

/// A tensor outside the graph.
pub(crate) fn tensor(storage: Storage, shape: impl Into<Shape>) -> Tensor {
    Tensor::from_storage(storage, shape, BackpropOp::none(), false)
}

/// An output that the job is known to have.
pub(crate) fn present(op: &'static str, output: Option<Storage>) -> Result<Storage> {
    output.map_or_else(|| refuse(op, "result", "an output", "none"), Ok)
}

/// Refuses a result that does not fit in memory, before one of Candle's ops aborts the process for it.
pub(crate) fn require_room(op: &'static str, device: &Device, bytes: usize) -> Result<()> {
    if device.is_cpu() {
        std::hint::black_box(batchlin_cpu::allocate::<u8>(op, bytes).or_candle()?);
    }
    Ok(())
}

fn upload(storage: Storage, len: usize, device: &Device) -> Result<Storage> {
    match (storage, device) {
        (Storage::Cpu(storage), Device::Cuda(device)) => {
            device.storage_from_cpu_storage_owned(storage).map(Storage::Cuda)
        }
        // Metal cannot make an empty buffer.
        (Storage::Cpu(storage), Device::Metal(device)) if len == 0 => {
            device.zeros_impl(&1.into(), storage.dtype()).map(Storage::Metal)
        }
        (Storage::Cpu(storage), Device::Metal(device)) => {
            device.storage_from_cpu_storage_owned(storage).map(Storage::Metal)
        }
        (storage, _) => Ok(storage),
    }
}

fn on_host<'a>(copy: &'a (Storage, &Layout)) -> View<'a> {
    View::new(&copy.0, copy.1)
}

/// Runs a job where its inputs are, unless no single routine there does the whole of it.
pub(crate) fn run(
    job: &Job,
    inputs: Inputs<View, View>,
) -> Result<Option<Outputs<Storage, Storage>>> {
    match inputs.a.storage {
        Held::Cpu(_) => cpu::run(job, inputs).map(Some),
        #[cfg(feature = "cuda")]
        Held::Cuda(storage) => cuda::run(job, &storage.device, inputs),
        _ => run_through_host(job, inputs).map(Some),
    }
}

fn run_through_host(job: &Job, inputs: Inputs<View, View>) -> Result<Outputs<Storage, Storage>> {
    let device = inputs.a.device();
    has_kernels(&device);
    let a = inputs.a.download()?;
    let [pivots, b, x] = [inputs.pivots, inputs.b, inputs.x]
        .map(|view| view.map(|view| view.download()).transpose());
    let copies = [pivots?, b?, x?];
    let [pivots, b, x] = copies.each_ref().map(|copy| copy.as_ref().map(on_host));
    let outputs = cpu::run(job, Inputs { a: on_host(&a), pivots, b, x })?;
    let lens = job.output_lens().or_candle()?;
    let back = |output: Option<Storage>, len: Option<usize>| {
        output.zip(len).map(|(storage, len)| upload(storage, len, &device)).transpose()
    };
    Ok(Outputs {
        packed: back(outputs.packed, lens.packed)?,
        pivots: back(outputs.pivots, lens.pivots)?,
        info: back(outputs.info, lens.info)?,
        result: back(outputs.result, lens.result)?,
        second: back(outputs.second, lens.second)?,
    })
}

/// Evaluates `$body` with `$type` naming the index type of `$dtype`, or refuses the argument.
macro_rules! with_index {
    ($op:expr, $argument:literal, $dtype:expr, |$type:ident| $body:expr) => {
        match $dtype {
            DType::U32 => {
                type $type = u32;
                $body
            }
            DType::I32 => {
                type $type = i32;
                $body
            }
            DType::I64 => {
                type $type = i64;
                $body
            }
            other => refuse($op, $argument, "dtype U32, I32 or I64", format!("{other:?}")),
        }
    };
}

/// Runs a job on pivots, of which there may be none, and gives a result of dtype `out` on `device`.
pub(crate) fn run_pivots(
    job: &PivotJob,
    pivots: Option<View>,
    out: DType,
    device: &Device,
) -> Result<Storage> {
    let given = pivots.map_or(DType::U32, |view| view.dtype());
    with_index!(job.op, "pivots", given, |In| with_index!(
        job.op,
        "dtype",
        out,
        |Out| match device {
            Device::Cpu => cpu::run_pivots::<In, Out>(job, pivots),
            #[cfg(feature = "cuda")]
            Device::Cuda(device) => cuda::run_pivots::<In, Out>(job, device, pivots),
            _ => {
                has_kernels(device);
                let copy = pivots.map(|view| view.download()).transpose()?;
                let result = cpu::run_pivots::<In, Out>(job, copy.as_ref().map(on_host))?;
                upload(result, job.output_len::<Out>().or_candle()?, device)
            }
        }
    ))
}

#[cfg(test)]
mod tests {
    use batchlin_core::{Element, Matrices, Operand, Pivoting, Source, Task};

    use super::*;

    #[test]
    fn the_route_through_the_host_honours_offsets() -> Result<()> {
        let a = Tensor::new(&[[[0f32, 0.], [0., 0.]], [[1., 2.], [4., 2.]]], &Device::Cpu)?
            .narrow(0, 1, 1)?;
        let operand = Operand { layout: Matrices::dense(1, 2, 2), element: Element::F32 };
        let job =
            Job::new("det", Source::Matrix(Pivoting::Partial), Task::Det { log: false }, operand);
        let (storage, layout) = a.storage_and_layout();
        let outputs = run_through_host(
            &job,
            Inputs { a: View::new(&storage, layout), pivots: None, b: None, x: None },
        )?;
        assert_eq!(tensor(present("det", outputs.result)?, ()).to_scalar::<f32>()?, -6.0);
        Ok(())
    }
}
