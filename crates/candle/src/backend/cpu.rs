//! Jobs on Candle's CPU storage.

use batchlin_core::{Index, Inputs, Job, Outputs, PivotJob};
use batchlin_cpu::{Indices, Input, allocate, with_vec};
use candle_core::{CpuStorage, Result, Storage, WithDType};

use super::{Held, View};
use crate::check::{OrCandle, refuse};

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

pub(super) fn run(job: &Job, views: Inputs<View, View>) -> Result<Outputs<Storage, Storage>> {
    let op = job.op;
    let inputs = Inputs {
        a: input(op, views.a)?,
        pivots: views.pivots.map(|view| slice(op, view)).transpose()?,
        b: views.b.map(|view| input(op, view)).transpose()?,
        x: views.x.map(|view| input(op, view)).transpose()?,
    };
    Ok(batchlin_cpu::run_owned(job, inputs).or_candle()?.map(
        |floats| Storage::Cpu(with_vec!(floats, |vec| WithDType::to_cpu_storage_owned(vec))),
        |indices| Storage::Cpu(CpuStorage::U32(indices)),
    ))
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
