//! Jobs on Candle's CUDA storage, on the device's own stream.

use batchlin_core::{Element, Index, Inputs, Job, Outputs, PivotJob};
use batchlin_cuda::cudarc::driver::CudaStream;
use batchlin_cuda::{Buffer, BufferMut, Prepared};
use candle_core::{CudaDevice, CudaStorage, DType, Result, Storage, WithDType};

use super::{Held, View};
use crate::check::{OrCandle, refuse};
use crate::cuda::{allocate, read, write};

fn dtype_of(element: Element) -> DType {
    match element {
        Element::F16 => DType::F16,
        Element::BF16 => DType::BF16,
        Element::F32 => DType::F32,
        Element::F64 => DType::F64,
    }
}

/// The storage from the view's first element on.
pub(crate) fn input<'a>(
    op: &'static str,
    view: View<'a>,
    stream: &'a CudaStream,
) -> Result<Buffer<'a>> {
    match view.storage {
        Held::Cuda(storage) => read(storage, view.layout, stream),
        _ => refuse(op, "device", "a CUDA device", format!("{:?}", view.device())),
    }
}

fn output<'a>(
    storage: &'a mut Option<CudaStorage>,
    stream: &'a CudaStream,
) -> Result<Option<BufferMut<'a>>> {
    storage.as_mut().map(|storage| write(storage, stream)).transpose()
}

pub(super) fn run(
    job: &Job,
    device: &CudaDevice,
    views: Inputs<View, View>,
) -> Result<Option<Outputs<Storage, Storage>>> {
    let stream = &device.cuda_stream();
    let Some(prepared) = Prepared::new(job, stream).or_candle()? else { return Ok(None) };
    let lens = job.output_lens().or_candle()?;
    let fresh =
        |dtype, len: Option<usize>| len.map(|len| allocate(job.op, device, dtype, len)).transpose();
    let mut packed = fresh(dtype_of(job.compute()), lens.packed)?;
    let (mut pivots, mut info) = (fresh(DType::U32, lens.pivots)?, fresh(DType::U32, lens.info)?);
    let (mut result, mut second) =
        (fresh(dtype_of(job.result), lens.result)?, fresh(dtype_of(job.second), lens.second)?);
    let mut workspace =
        fresh(dtype_of(job.compute()), Some(prepared.workspace_len()).filter(|&len| len > 0))?;
    {
        let inputs = Inputs {
            a: input(job.op, views.a, stream)?,
            pivots: views.pivots.map(|view| input(job.op, view, stream)).transpose()?,
            b: views.b.map(|view| input(job.op, view, stream)).transpose()?,
            x: views.x.map(|view| input(job.op, view, stream)).transpose()?,
        };
        let outputs = Outputs {
            packed: output(&mut packed, stream)?,
            pivots: output(&mut pivots, stream)?,
            info: output(&mut info, stream)?,
            result: output(&mut result, stream)?,
            second: output(&mut second, stream)?,
        };
        prepared.run(stream, &inputs, &outputs, &output(&mut workspace, stream)?).or_candle()?;
    }
    Ok(Some(Outputs { packed, pivots, info, result, second }.map(Storage::Cuda, Storage::Cuda)))
}

pub(super) fn run_pivots<In: Index, Out: Index + WithDType>(
    job: &PivotJob,
    device: &CudaDevice,
    pivots: Option<View>,
) -> Result<Storage> {
    let stream = &device.cuda_stream();
    let mut out = allocate(job.op, device, Out::DTYPE, job.output_len::<Out>().or_candle()?)?;
    {
        let pivots = pivots.map(|view| input(job.op, view, stream)).transpose()?;
        let out = write(&mut out, stream)?;
        batchlin_cuda::run_pivots::<In, Out>(job, stream, pivots.as_ref(), Some(&out), None)
            .or_candle()?;
    }
    Ok(Storage::Cuda(out))
}
