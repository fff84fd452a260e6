//! Jobs on Candle's CPU storage.

use std::mem::MaybeUninit;

use batchlin_core::{Element, Index, Inputs, Job, Outputs, PivotJob};
use batchlin_cpu::{Indices, Input, Output, allocate};
use candle_core::{CpuStorage, Result, Storage, WithDType};

use super::{Held, View};
use crate::check::{OrCandle, refuse};

/// Small jobs take their workspace from the stack.
const STACK_WORKSPACE: usize = 16 << 10;

fn storage<'a>(op: &'static str, view: View<'a>) -> Result<&'a CpuStorage> {
    match view.storage {
        Held::Cpu(storage) => Ok(storage),
        _ => refuse(op, "device", "the CPU", format!("{:?}", view.device())),
    }
}

/// The storage from the view's first element on.
pub(crate) fn slice<'a, T: WithDType>(op: &'static str, view: View<'a>) -> Result<&'a [T]> {
    Ok(storage(op, view)?.as_slice()?.get(view.layout.start_offset()..).unwrap_or_default())
}

fn input<'a>(op: &'static str, view: View<'a>) -> Result<Input<'a>> {
    Ok(match storage(op, view)? {
        CpuStorage::F16(_) => Input::F16(slice(op, view)?),
        CpuStorage::BF16(_) => Input::BF16(slice(op, view)?),
        CpuStorage::F32(_) => Input::F32(slice(op, view)?),
        _ => Input::F64(slice(op, view)?),
    })
}

/// Room for a result that has not been written yet.
struct Fresh {
    storage: CpuStorage,
    len: usize,
}

impl Fresh {
    fn new<T: WithDType>(op: &'static str, len: usize) -> Result<Self> {
        Ok(Self { storage: T::to_cpu_storage_owned(allocate(op, len).or_candle()?), len })
    }

    fn float(op: &'static str, element: Element, len: usize) -> Result<Self> {
        match element {
            Element::F16 => Self::new::<half::f16>(op, len),
            Element::BF16 => Self::new::<half::bf16>(op, len),
            Element::F32 => Self::new::<f32>(op, len),
            Element::F64 => Self::new::<f64>(op, len),
        }
    }

    fn output(&mut self) -> Option<Output<'_>> {
        match &mut self.storage {
            CpuStorage::F16(vec) => Some(Output::uninit(vec.spare_capacity_mut())),
            CpuStorage::BF16(vec) => Some(Output::uninit(vec.spare_capacity_mut())),
            CpuStorage::F32(vec) => Some(Output::uninit(vec.spare_capacity_mut())),
            CpuStorage::F64(vec) => Some(Output::uninit(vec.spare_capacity_mut())),
            _ => None,
        }
    }

    fn indices(&mut self) -> Option<Indices<'_, u32>> {
        match &mut self.storage {
            CpuStorage::U32(vec) => Some(Indices::uninit(vec.spare_capacity_mut())),
            _ => None,
        }
    }

    /// # Safety
    /// All `len` elements have been written.
    unsafe fn finish(mut self) -> Storage {
        // SAFETY: the capacity was reserved, and the caller vouches for the contents.
        unsafe {
            match &mut self.storage {
                CpuStorage::F16(vec) => vec.set_len(self.len),
                CpuStorage::BF16(vec) => vec.set_len(self.len),
                CpuStorage::F32(vec) => vec.set_len(self.len),
                CpuStorage::F64(vec) => vec.set_len(self.len),
                CpuStorage::U32(vec) => vec.set_len(self.len),
                _ => {}
            }
        }
        Storage::Cpu(self.storage)
    }
}

pub(super) fn run(job: &Job, views: Inputs<View, View>) -> Result<Outputs<Storage, Storage>> {
    let (op, lens) = (job.op, job.output_lens().or_candle()?);
    let inputs = Inputs {
        a: input(op, views.a)?,
        pivots: views.pivots.map(|view| slice(op, view)).transpose()?,
        b: views.b.map(|view| input(op, view)).transpose()?,
        x: views.x.map(|view| input(op, view)).transpose()?,
    };
    let floats =
        |element, len: Option<usize>| len.map(|len| Fresh::float(op, element, len)).transpose();
    let indices = |len: Option<usize>| len.map(|len| Fresh::new::<u32>(op, len)).transpose();
    let (mut packed, mut pivots, mut info) =
        (floats(job.compute(), lens.packed)?, indices(lens.pivots)?, indices(lens.info)?);
    let (mut result, mut second) =
        (floats(job.result, lens.result)?, floats(job.second, lens.second)?);
    let outputs = Outputs {
        packed: packed.as_mut().and_then(Fresh::output),
        pivots: pivots.as_mut().and_then(Fresh::indices),
        info: info.as_mut().and_then(Fresh::indices),
        result: result.as_mut().and_then(Fresh::output),
        second: second.as_mut().and_then(Fresh::output),
    };
    match batchlin_cpu::workspace_bytes(job) {
        ..=STACK_WORKSPACE => {
            batchlin_cpu::run(job, inputs, outputs, &mut [MaybeUninit::uninit(); STACK_WORKSPACE])
        }
        bytes => batchlin_cpu::run(
            job,
            inputs,
            outputs,
            allocate(op, bytes).or_candle()?.spare_capacity_mut(),
        ),
    }
    .or_candle()?;
    // SAFETY: a successful run has written every output.
    let finish = |fresh: Option<Fresh>| fresh.map(|fresh| unsafe { fresh.finish() });
    Ok(Outputs {
        packed: finish(packed),
        pivots: finish(pivots),
        info: finish(info),
        result: finish(result),
        second: finish(second),
    })
}

pub(super) fn run_pivots<In: Index + WithDType, Out: Index + WithDType>(
    job: &PivotJob,
    pivots: Option<View>,
) -> Result<Storage> {
    let pivots = pivots.map_or(Ok(&[][..]), |view| slice::<In>(job.op, view))?;
    let len = job.output_len::<Out>().or_candle()?;
    let mut out = allocate::<Out>(job.op, len).or_candle()?;
    batchlin_cpu::run_pivots(job, pivots, Some(Indices::uninit(out.spare_capacity_mut())))
        .or_candle()?;
    // SAFETY: a successful run has written the output.
    unsafe { out.set_len(len) };
    Ok(Storage::Cpu(Out::to_cpu_storage_owned(out)))
}
