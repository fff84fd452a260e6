//! Calls on Flex: our CPU routines, on its buffers.

use batchlin_core::{Index, Inputs, Outputs};
use batchlin_cpu::{Indices, Input, Stored, allocate, with_vec};
use burn_core::backend::ops::FloatTensorOps;
use burn_core::backend::{Bytes, DType, Shape};
use burn_flex::{Flex, FlexTensor, Layout};
use bytemuck::Pod;
use half::{bf16, f16};

use super::repeats::{distinct_dims, run_once};
use super::{Kernels, Tensors};
use crate::call::{BandCall, Call, DenseCall, INDEX, PivotCall, Spec, View};
use crate::check::OrPanic;
use crate::slots::{Slots, filled};

type Buffers = Slots<FlexTensor, FlexTensor>;

impl Kernels for Flex {
    const FUSES_GRADIENTS: bool = true;

    fn run(call: Call, operands: Tensors<Self>) -> Tensors<Self> {
        let operands = operands.0.map(forwards, forwards);
        Tensors(match call {
            Call::Dense(call) => match distinct_dims(&call, operands.as_ref().map(view, view)) {
                Some(dims) => run_once::<Self>(call, dims, operands),
                None => dense(&call, operands),
            },
            Call::Pivots(call) => {
                let [pivots, _] = operands.ints;
                let pivots = filled(pivots);
                match pivots.dtype() {
                    DType::U32 => pivots_from::<u32>(&call, &pivots),
                    DType::I32 => pivots_from::<i32>(&call, &pivots),
                    _ => pivots_from::<i64>(&call, &pivots),
                }
            }
            Call::Bands(call) => match call.dtype {
                DType::F16 => bands::<f16>(&call, operands),
                DType::BF16 => bands::<bf16>(&call, operands),
                DType::F64 => bands::<f64>(&call, operands),
                _ => bands::<f32>(&call, operands),
            },
            Call::Product(_) => {
                let [left, right, ..] = operands.floats;
                Slots::new([Some(Self::float_matmul(filled(left), filled(right)))], [])
            }
        })
    }
}

/// The tensor, or a copy if it is a flipped view: our strides have no sign.
fn forwards(tensor: FlexTensor) -> FlexTensor {
    let layout = tensor.layout();
    let mut dims = layout.strides().iter().zip(layout.shape().iter());
    if dims.any(|(&stride, &size)| stride < 0 && size > 1) {
        tensor.to_contiguous()
    } else {
        tensor
    }
}

fn view(tensor: &FlexTensor) -> View {
    let layout = tensor.layout();
    let strides = layout.strides().iter().map(|stride| stride.unsigned_abs()).collect();
    View { dims: layout.shape().clone(), strides, dtype: tensor.dtype() }
}

/// The storage from the view's first element on.
fn slice<T: Pod>(tensor: &FlexTensor) -> &[T] {
    // The bytes of an empty tensor need not be aligned.
    if tensor.layout().num_elements() == 0 {
        return &[];
    }
    &bytemuck::cast_slice(tensor.bytes())[tensor.layout().start_offset()..]
}

fn input(tensor: &FlexTensor) -> Input<'_> {
    match tensor.dtype() {
        DType::F16 => Input::F16(slice(tensor)),
        DType::BF16 => Input::BF16(slice(tensor)),
        DType::F64 => Input::F64(slice(tensor)),
        _ => Input::F32(slice(tensor)),
    }
}

fn tensor<T: Pod + Send + Sync>(values: Vec<T>, (shape, dtype): Spec) -> FlexTensor {
    FlexTensor::new(Bytes::from_elems(values), Layout::contiguous(shape), dtype)
}

fn dense(call: &DenseCall, operands: Buffers) -> Buffers {
    let job = call.job(operands.as_ref().map(view, view));
    let Slots { floats: [a, b, x, ..], ints: [pivots, _] } = operands.as_ref();
    let inputs =
        Inputs { a: input(filled(a)), pivots: pivots.map(slice), b: b.map(input), x: x.map(input) };
    let Outputs { packed, pivots, info, result, second } =
        batchlin_cpu::run_owned(&job, inputs).or_panic();
    Slots::new([packed, result, second], [pivots, info]).zip(call.results()).map(
        |(floats, spec)| with_vec!(floats, |values| tensor(values, spec)),
        |(values, spec)| tensor(values, spec),
    )
}

fn pivots_from<In: Index + Pod>(call: &PivotCall, pivots: &FlexTensor) -> Buffers {
    match call.result {
        DType::I64 => pivots_to::<In, i64>(call, pivots),
        _ => pivots_to::<In, u32>(call, pivots),
    }
}

fn pivots_to<In: Index + Pod, Out: Index + Pod>(call: &PivotCall, pivots: &FlexTensor) -> Buffers {
    let ([spec, fault], job) = (call.results().ints, call.job(&view(pivots)));
    let spec = filled(spec);
    let len = spec.0.num_elements();
    let mut out = allocate::<Out>(call.op, len).or_panic();
    let room = Indices::uninit(out.spare_capacity_mut());
    let failed = batchlin_cpu::run_pivots(&job, slice::<In>(pivots), Some(room)).is_err();
    assert!(!failed || fault.is_some(), "{}: trusted pivots are in range", call.op);
    if failed {
        out.resize(len, Out::default());
    }
    // SAFETY: a successful run has written the output, and a failed one's has been filled.
    unsafe { out.set_len(len) };
    let fault = fault.map(|_| tensor(vec![i32::from(failed)], (Shape::new([1]), INDEX)));
    Slots::new([], [Some(tensor(out, spec)), fault])
}

fn bands<E: Stored + Pod + Send + Sync>(call: &BandCall, operands: Buffers) -> Buffers {
    let (problem, operands) = call.problem(operands.as_ref().floats, |tensor| view(tensor));
    let (outputs, info) =
        batchlin_cpu::tridiagonal::run(call.op, call.routine, &problem, operands.map(slice::<E>))
            .or_panic();
    let results = Slots::new(outputs, [info]).zip(call.results());
    results.map(|(values, spec)| tensor(values, spec), |(values, spec)| tensor(values, spec))
}
