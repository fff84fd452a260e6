//! Calls on CubeCL's runtimes: our portable kernels, on their buffers.
//!
//! The kernels take F32 and F64, so the half types are converted before and after.

use batchlin_core::{Inputs, Matrices, Outputs};
use burn_core::backend::{DType, TensorMetadata};
use burn_cubecl::CubeBackend;
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::kernel::{cast, untile};
use burn_cubecl::tensor::CubeTensor;

use super::repeats::{distinct_dims, run_once};
use super::{Kernels, Tensors};
use crate::call::{Call, INDEX, Spec, View};
use crate::check::{OrPanic, compute_dtype, element};
use crate::slots::{Slots, filled};

fn view(tensor: &CubeTensor) -> View {
    let strides = tensor.meta.strides().iter().copied().collect();
    View { dims: tensor.shape(), strides, dtype: tensor.dtype }
}

fn handle(tensor: &CubeTensor) -> &Handle {
    &tensor.handle
}

fn converted(tensor: CubeTensor, dtype: DType) -> CubeTensor {
    if tensor.dtype == dtype {
        tensor
    } else if tensor.shape().num_elements() == 0 {
        CubeTensor { dtype, ..tensor }
    } else {
        cast(tensor, dtype)
    }
}

impl Kernels for CubeBackend {
    fn run(call: Call, Tensors(operands): Tensors<Self>) -> Tensors<Self> {
        let operands = operands.map(untile, untile);
        if let Call::Dense(call) = &call
            && let Some(dims) = distinct_dims(call, operands.as_ref().map(view, view))
        {
            return Tensors(run_once::<Self>(call.clone(), dims, operands));
        }
        let widen = |tensor: CubeTensor| {
            let dtype = compute_dtype(tensor.dtype);
            converted(tensor, dtype)
        };
        let operands = operands.map(widen, |int| int);
        let first = filled(operands.floats.iter().chain(&operands.ints).flatten().next());
        let (client, operands) = (&first.client, operands.as_ref());
        let handles = match &call {
            Call::Dense(call) => {
                let job = call.job(operands.clone().map(view, view));
                let Slots { floats: [a, b, x, ..], ints: [pivots, _] } =
                    operands.map(handle, handle);
                let inputs = Inputs { a: filled(a), pivots, b, x };
                let Outputs { packed, pivots, info, result, second } =
                    batchlin_cubecl::dense::run(client, &job, inputs).or_panic();
                Slots::new([packed, result, second], [pivots, info])
            }
            Call::Pivots(call) => {
                let (job, wide) = (call.job(&view(first)), first.dtype == DType::I64);
                let (result, fault) =
                    batchlin_cubecl::permutation::run(client, &job, &first.handle, wide).or_panic();
                Slots::new([], [Some(result), fault])
            }
            Call::Bands(call) => {
                let (problem, operands) = call.problem(operands.floats, |tensor| view(tensor));
                let element = element(call.op, "diag", first.dtype);
                let [inputs @ .., _] = operands.map(handle);
                let (results, info) = batchlin_cubecl::tridiagonal::run(
                    client,
                    call.op,
                    call.routine,
                    &problem,
                    element,
                    inputs,
                )
                .or_panic();
                Slots::new(results, [info])
            }
            Call::Product((shape, dtype)) => {
                let factor = |at: usize| {
                    let (tensor, batch) = (filled(operands.floats[at]), &shape[..shape.len() - 2]);
                    let View { dims, strides, .. } = view(tensor);
                    (Matrices::of(&dims, &strides, batch), &tensor.handle)
                };
                let element = element("product", "factor", *dtype);
                let product = batchlin_cubecl::product::run(client, element, factor(0), factor(1));
                Slots::new([Some(product.or_panic())], [])
            }
        };
        let finish = |(handle, (shape, dtype)): (Handle, Spec)| {
            let written = if dtype.is_float() { compute_dtype(dtype) } else { INDEX };
            let (client, device) = (client.clone(), first.device.clone());
            converted(CubeTensor::new_contiguous(client, device, shape, handle, written), dtype)
        };
        Tensors(handles.zip(call.results()).map(finish, finish))
    }
}
