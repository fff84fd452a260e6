//! Calls on Flex: our CPU routines, on its buffers.

use std::mem::MaybeUninit;

use batchlin_core::{Index, Inputs, Outputs};
use batchlin_cpu::{Indices, Input, Output, Stored, allocate};
use burn_core::backend::ops::FloatTensorOps;
use burn_core::backend::{Bytes, DType, Shape};
use burn_flex::{Flex, FlexTensor, Layout};
use bytemuck::Pod;
use half::{bf16, f16};

use super::{Kernels, Tensors};
use crate::call::{BandCall, Call, DenseCall, INDEX, PivotCall, Slots, Spec, View, filled};
use crate::check::OrPanic;

type Buffers = Slots<FlexTensor, FlexTensor>;

/// Small jobs take their workspace from the stack.
const STACK_WORKSPACE: usize = 16 << 10;

impl Kernels for Flex {
    const FUSES_GRADIENTS: bool = true;

    fn run(call: Call, operands: Tensors<Self>) -> Tensors<Self> {
        let operands = operands.0.map(forwards, forwards);
        Tensors(match call {
            Call::Dense(call) => dense(&call, operands),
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

/// Room for a result that has not been written yet.
struct Fresh<T> {
    values: Vec<T>,
    spec: Spec,
}

impl<T: Pod + Send + Sync> Fresh<T> {
    fn new(op: &'static str, spec: Spec) -> Self {
        Self { values: allocate(op, spec.0.num_elements()).or_panic(), spec }
    }

    fn room(&mut self) -> &mut [MaybeUninit<T>] {
        self.values.spare_capacity_mut()
    }

    /// # Safety
    /// Every element of the result has been written.
    unsafe fn finish(mut self) -> FlexTensor {
        // SAFETY: the capacity was reserved, and the caller vouches for the contents.
        unsafe { self.values.set_len(self.spec.0.num_elements()) };
        tensor(self.values, self.spec)
    }
}

enum FreshFloats {
    F16(Fresh<f16>),
    BF16(Fresh<bf16>),
    F32(Fresh<f32>),
    F64(Fresh<f64>),
}

impl FreshFloats {
    fn new(op: &'static str, spec: Spec) -> Self {
        match spec.1 {
            DType::F16 => Self::F16(Fresh::new(op, spec)),
            DType::BF16 => Self::BF16(Fresh::new(op, spec)),
            DType::F64 => Self::F64(Fresh::new(op, spec)),
            _ => Self::F32(Fresh::new(op, spec)),
        }
    }

    fn output(&mut self) -> Output<'_> {
        match self {
            Self::F16(fresh) => Output::uninit(fresh.room()),
            Self::BF16(fresh) => Output::uninit(fresh.room()),
            Self::F32(fresh) => Output::uninit(fresh.room()),
            Self::F64(fresh) => Output::uninit(fresh.room()),
        }
    }

    /// # Safety
    /// As for [`Fresh::finish`].
    unsafe fn finish(self) -> FlexTensor {
        // SAFETY: the caller vouches for the contents.
        unsafe {
            match self {
                Self::F16(fresh) => fresh.finish(),
                Self::BF16(fresh) => fresh.finish(),
                Self::F32(fresh) => fresh.finish(),
                Self::F64(fresh) => fresh.finish(),
            }
        }
    }
}

fn dense(call: &DenseCall, operands: Buffers) -> Buffers {
    let (op, job) = (call.op, call.job(operands.as_ref().map(view, view)));
    job.output_lens().or_panic();
    let Slots { floats: [a, b, x, ..], ints: [pivots, _] } = operands.as_ref();
    let inputs =
        Inputs { a: input(filled(a)), pivots: pivots.map(slice), b: b.map(input), x: x.map(input) };
    let mut fresh =
        call.results().map(|spec| FreshFloats::new(op, spec), |spec| Fresh::<u32>::new(op, spec));
    let [packed, result, second, ..] =
        fresh.floats.each_mut().map(|slot| slot.as_mut().map(FreshFloats::output));
    let [pivots, info] =
        fresh.ints.each_mut().map(|slot| slot.as_mut().map(|fresh| Indices::uninit(fresh.room())));
    let outputs = Outputs { packed, pivots, info, result, second };
    let run = |workspace: &mut [MaybeUninit<u8>]| {
        batchlin_cpu::run(&job, inputs, outputs, workspace).or_panic();
    };
    match batchlin_cpu::workspace_bytes(&job) {
        ..=STACK_WORKSPACE => run(&mut [MaybeUninit::uninit(); STACK_WORKSPACE]),
        bytes => run(allocate(op, bytes).or_panic().spare_capacity_mut()),
    }
    // SAFETY: a successful run has written every output.
    unsafe { fresh.map(|floats| floats.finish(), |ints| ints.finish()) }
}

fn pivots_from<In: Index + Pod>(call: &PivotCall, pivots: &FlexTensor) -> Buffers {
    match call.result {
        DType::I64 => pivots_to::<In, i64>(call, pivots),
        _ => pivots_to::<In, u32>(call, pivots),
    }
}

fn pivots_to<In: Index + Pod, Out: Index + Pod>(call: &PivotCall, pivots: &FlexTensor) -> Buffers {
    let [spec, fault] = call.results().ints;
    let mut out = Fresh::<Out>::new(call.op, filled(spec));
    let job = call.job(&view(pivots));
    let failed =
        batchlin_cpu::run_pivots(&job, slice::<In>(pivots), Some(Indices::uninit(out.room())))
            .is_err();
    assert!(!failed || fault.is_some(), "{}: trusted pivots are in range", call.op);
    if failed {
        out.room().fill(MaybeUninit::new(Out::default()));
    }
    // SAFETY: a successful run has written the output, and a failed one's has been filled.
    let out = unsafe { out.finish() };
    let fault = fault.map(|_| tensor(vec![i32::from(failed)], (Shape::new([1]), INDEX)));
    Slots::new([], [Some(out), fault])
}

fn bands<E: Stored + Pod + Send + Sync>(call: &BandCall, operands: Buffers) -> Buffers {
    let (problem, operands) = call.problem(operands.as_ref().floats, |tensor| view(tensor));
    let (outputs, info) =
        batchlin_cpu::tridiagonal::run(call.op, call.routine, &problem, operands.map(slice::<E>))
            .or_panic();
    let Slots { floats, ints: [info_spec, _] } = call.results();
    let floats = outputs.into_iter().zip(floats).map(|(values, spec)| Some(tensor(values?, spec?)));
    Slots::new(floats, [info.zip(info_spec).map(|(info, spec)| tensor(info, spec))])
}
