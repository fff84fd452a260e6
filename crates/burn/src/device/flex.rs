//! Calls on Flex: our CPU routines, on its buffers.

use std::array::from_fn;

use batchlin_core::{Dims, Slots, Spec, View, filled};
use batchlin_cpu::{Slice, with_vec};
use burn_core::backend::{Bytes, DType};
use burn_flex::{Flex, FlexTensor, Layout};
use bytemuck::Pod;

use super::extension::{Call, Kernels, Tensors, plain};
use crate::algebra::{our_dtype, shape, their_dtype};

impl Kernels for Flex {
    fn run(Call { op, outputs }: Call, args: Tensors<Self>) -> Tensors<Self> {
        let args = args.0.map(|slot| slot.map(plain).map(forwards));
        let unsigned = |arg: &FlexTensor| {
            arg.layout().strides().iter().map(|stride| stride.unsigned_abs()).collect()
        };
        let strides: Slots<Dims> = from_fn(|at| args[at].as_ref().map(unsigned));
        let view = |at: usize| {
            let (arg, strides) = (args[at].as_ref()?, strides[at].as_ref()?);
            Some(View { dims: arg.layout().shape(), strides, dtype: our_dtype(arg.dtype()) })
        };
        let made = filled(batchlin_cpu::kernel(&*op))
            .run(from_fn(view), from_fn(|at| args[at].as_ref().map(typed)));
        let mut made = made.unwrap_or_else(|error| panic!("{error}"));
        let output = |at: usize| {
            let Spec { dims, dtype, .. } = outputs[at].as_ref()?;
            let bytes = with_vec!(made[at].take()?, |values| Bytes::from_elems(values));
            Some(FlexTensor::new(bytes, Layout::contiguous(shape(dims)), their_dtype(*dtype)))
        };
        Tensors::from(from_fn(output))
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

/// The storage from the view's first element on.
fn slice<T: Pod>(tensor: &FlexTensor) -> &[T] {
    // The bytes of an empty tensor need not be aligned.
    if tensor.layout().num_elements() == 0 {
        return &[];
    }
    &bytemuck::cast_slice(tensor.bytes())[tensor.layout().start_offset()..]
}

fn typed(tensor: &FlexTensor) -> Slice<'_> {
    match tensor.dtype() {
        DType::F16 => Slice::F16(slice(tensor)),
        DType::BF16 => Slice::BF16(slice(tensor)),
        DType::F64 => Slice::F64(slice(tensor)),
        DType::U32 => Slice::U32(slice(tensor)),
        DType::I32 => Slice::I32(slice(tensor)),
        DType::I64 => Slice::I64(slice(tensor)),
        _ => Slice::F32(slice(tensor)),
    }
}
