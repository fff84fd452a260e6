//! Operations on Candle's CPU storage.

use std::array::from_fn;

use batchlin_core::{Named, Slots, Spec};
use batchlin_cpu::{Slice, with_vec};
use candle_core::{CpuStorage, Storage, WithDType};

use super::view::{Fresh, Held, View, fresh};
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

pub(super) fn run(
    op: &dyn Named,
    views: Slots<View>,
    specs: &Slots<Spec>,
) -> Result<Option<Slots<Fresh>>> {
    let Some(kernel) = batchlin_cpu::kernel(op) else { return Ok(None) };
    let mut made = batchlin_cpu::with_pool(super::threads::borrow, || {
        kernel
            .run(from_fn(|at| views[at].map(View::placed)), from_fn(|at| views[at].and_then(slice)))
    })?;
    Ok(Some(from_fn(|at| {
        let storage = with_vec!(made[at].take()?, |vec| WithDType::to_cpu_storage_owned(vec));
        Some(fresh(Storage::Cpu(storage), &specs[at].as_ref()?.dims))
    })))
}
