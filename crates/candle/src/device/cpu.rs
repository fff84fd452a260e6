//! Operations on Candle's CPU storage.

use batchlin_core::{Named, Slots};
use batchlin_cpu::{Slice, with_vec};
use candle_core::{CpuStorage, WithDType};

use super::view::{Held, View};
use crate::fault::Result;

/// The storage from the view's first entry on.
fn slice(view: View<'_>) -> Option<Slice<'_>> {
    let (Held::Cpu(storage), start) = (view.storage, view.layout.start_offset()) else {
        return None;
    };
    macro_rules! of {
        ($($dtype:ident)+) => {
            match storage {
                $(CpuStorage::$dtype(all) => Some(Slice::$dtype(all.get(start..).unwrap_or_default())),)+
                _ => None,
            }
        };
    }
    of!(F16 BF16 F32 F64 U32 I32 I64)
}

pub(super) fn run(op: &dyn Named, views: Slots<View>) -> Result<Option<Slots<CpuStorage>>> {
    let Some(kernel) = batchlin_cpu::kernel(op) else { return Ok(None) };
    let made = kernel
        .run(views.map(|view| view.map(View::placed)), views.map(|view| view.and_then(slice)))?;
    Ok(Some(
        made.map(|output| Some(with_vec!(output?, |vec| WithDType::to_cpu_storage_owned(vec)))),
    ))
}
