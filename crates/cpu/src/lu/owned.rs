//! LU as the adapters call it, with results and workspace of its own.

use std::mem::MaybeUninit;

use batchlin_core::ops::lu::LuCall;
use batchlin_core::{Element, Inputs, Outputs, Result, Slots, View, filled};

use super::{run, workspace_bytes};
use crate::pages::allocate;
use crate::storage::{Indices, Output};
use crate::tensors::{Kernel, Owned, Slice};
use crate::with_vec;

/// Small jobs take their workspace from the stack.
const STACK_WORKSPACE: usize = 16 << 10;

/// An empty vector with room for `len` elements.
fn room(op: &'static str, element: Element, len: usize) -> Result<Owned> {
    Ok(match element {
        Element::F16 => Owned::F16(allocate(op, len)?),
        Element::BF16 => Owned::BF16(allocate(op, len)?),
        Element::F32 => Owned::F32(allocate(op, len)?),
        Element::F64 => Owned::F64(allocate(op, len)?),
    })
}

fn output(room: &mut Owned) -> Output<'_> {
    match room {
        Owned::F16(vec) => Output::uninit(vec.spare_capacity_mut()),
        Owned::BF16(vec) => Output::uninit(vec.spare_capacity_mut()),
        Owned::F32(vec) => Output::uninit(vec.spare_capacity_mut()),
        Owned::F64(vec) => Output::uninit(vec.spare_capacity_mut()),
        Owned::U32(_) | Owned::I32(_) | Owned::I64(_) => unreachable!("the room is for floats"),
    }
}

impl Kernel for LuCall {
    fn run(&self, views: Slots<View>, [a, pivots, b, x, _]: Slots<Slice>) -> Result<Slots<Owned>> {
        let (op, job) = (self.name, &self.job(views));
        let [a, b, x] = [a, b, x].map(|arg| arg.map(Slice::floats));
        let inputs = Inputs { a: filled(a), pivots: pivots.map(Slice::indices), b, x };
        let lens = job.output_lens()?;
        let floats = |element, len: Option<_>| len.map(|len| room(op, element, len)).transpose();
        let indices = |len: Option<_>| len.map(|len| allocate::<u32>(op, len)).transpose();
        let mut owned = Outputs {
            packed: floats(job.compute(), lens.packed)?,
            pivots: indices(lens.pivots)?,
            info: indices(lens.info)?,
            result: floats(job.result, lens.result)?,
            second: floats(job.second, lens.second)?,
        };
        let outputs = owned.as_mut().map(output, |vec| Indices::uninit(vec.spare_capacity_mut()));
        match workspace_bytes(job) {
            ..=STACK_WORKSPACE => {
                run(job, inputs, outputs, &mut [MaybeUninit::uninit(); STACK_WORKSPACE])
            }
            bytes => run(job, inputs, outputs, allocate(op, bytes)?.spare_capacity_mut()),
        }?;
        let Outputs { packed, pivots, info, result, second } = owned;
        let mut owned = [packed, pivots.map(Owned::U32), info.map(Owned::U32), result, second];
        for (output, len) in owned.iter_mut().flatten().zip(Slots::from(lens).into_iter().flatten())
        {
            // SAFETY: the room was reserved for this length, and a successful run has written all of it.
            with_vec!(output, |vec| unsafe { vec.set_len(len) });
        }
        Ok(owned)
    }
}
