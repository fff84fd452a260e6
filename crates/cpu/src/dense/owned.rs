//! Jobs that allocate their own results and workspace, as the tensor adapters want them.

use std::mem::MaybeUninit;

use batchlin_core::{Element, Inputs, Job, Outputs, Result};
use half::{bf16, f16};

use super::{run, workspace_bytes};
use crate::memory::allocate;
use crate::storage::{Indices, Input, Output};

/// Small jobs take their workspace from the stack.
const STACK_WORKSPACE: usize = 16 << 10;

/// A result in the type that it is stored in.
#[derive(Debug)]
#[allow(missing_docs)] // the variants are those of `Element`
pub enum Floats {
    F16(Vec<f16>),
    BF16(Vec<bf16>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

/// Evaluates `$body` with the vector of a [`Floats`], whatever its type.
#[macro_export]
macro_rules! with_vec {
    ($floats:expr, |$vec:ident| $body:expr) => {
        match $floats {
            $crate::Floats::F16($vec) => $body,
            $crate::Floats::BF16($vec) => $body,
            $crate::Floats::F32($vec) => $body,
            $crate::Floats::F64($vec) => $body,
        }
    };
}

impl Floats {
    /// An empty vector with room for `len` elements.
    fn room(op: &'static str, element: Element, len: usize) -> Result<Self> {
        Ok(match element {
            Element::F16 => Self::F16(allocate(op, len)?),
            Element::BF16 => Self::BF16(allocate(op, len)?),
            Element::F32 => Self::F32(allocate(op, len)?),
            Element::F64 => Self::F64(allocate(op, len)?),
        })
    }

    fn output(&mut self) -> Output<'_> {
        with_vec!(self, |vec| Output::uninit(vec.spare_capacity_mut()))
    }
}

/// Runs a job, and returns each output that it has.
///
/// # Errors
/// If an input is missing, short or of another type, or memory is not available.
pub fn run_owned(job: &Job, inputs: Inputs<Input, &[u32]>) -> Result<Outputs<Floats, Vec<u32>>> {
    let (op, lens) = (job.op, job.output_lens()?);
    let floats =
        |element, len: Option<_>| len.map(|len| Floats::room(op, element, len)).transpose();
    let indices = |len: Option<_>| len.map(|len| allocate::<u32>(op, len)).transpose();
    let mut owned = Outputs {
        packed: floats(job.compute(), lens.packed)?,
        pivots: indices(lens.pivots)?,
        info: indices(lens.info)?,
        result: floats(job.result, lens.result)?,
        second: floats(job.second, lens.second)?,
    };
    let outputs =
        owned.as_mut().map(Floats::output, |vec| Indices::uninit(vec.spare_capacity_mut()));
    match workspace_bytes(job) {
        ..=STACK_WORKSPACE => {
            run(job, inputs, outputs, &mut [MaybeUninit::uninit(); STACK_WORKSPACE])
        }
        bytes => run(job, inputs, outputs, allocate(op, bytes)?.spare_capacity_mut()),
    }?;
    // SAFETY: the room was reserved for these lengths, and a successful run has written all of it.
    unsafe {
        for (floats, len) in [
            (&mut owned.packed, lens.packed),
            (&mut owned.result, lens.result),
            (&mut owned.second, lens.second),
        ] {
            if let Some((floats, len)) = floats.as_mut().zip(len) {
                with_vec!(floats, |vec| vec.set_len(len));
            }
        }
        for (indices, len) in [(&mut owned.pivots, lens.pivots), (&mut owned.info, lens.info)] {
            if let Some((vec, len)) = indices.as_mut().zip(len) {
                vec.set_len(len);
            }
        }
    }
    Ok(owned)
}
