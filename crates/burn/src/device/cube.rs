//! Calls on CubeCL's runtimes: our portable kernels, on their buffers.
//!
//! The kernels take F32 and F64, so the half types are converted before and after.

use std::array::from_fn;

use batchlin_core::{Spec, View, filled};
use batchlin_cubecl::Made;
use burn_core::backend::ops::FloatTensorOps;
use burn_core::backend::{DType, TensorMetadata};
use burn_cubecl::CubeBackend;
use burn_cubecl::kernel::{cast, untile};
use burn_cubecl::tensor::CubeTensor;

use super::extension::{Call, Kernels, Tensors, plain};
use crate::algebra::{our_dtype, shape, their_dtype};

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
    fn run(Call { op, outputs }: Call, args: Tensors<Self>) -> Tensors<Self> {
        let widen = |tensor: CubeTensor| {
            let dtype = their_dtype(our_dtype(tensor.dtype).compute());
            converted(untile(tensor), dtype)
        };
        let args = args.0.map(|slot| slot.map(plain).map(widen));
        let CubeTensor { client, device, .. } = filled(args.iter().flatten().next());
        let view = |at: usize| {
            let arg = args[at].as_ref()?;
            Some(View {
                dims: arg.meta.shape(),
                strides: arg.meta.strides(),
                dtype: our_dtype(arg.dtype),
            })
        };
        let handles = from_fn(|at| args[at].as_ref().map(|arg| &arg.handle));
        let made = filled(batchlin_cubecl::kernel(&*op)).run(client, from_fn(view), handles);
        let mut made = made.unwrap_or_else(|error| panic!("{error}"));
        let output = |at: usize| {
            let (Spec { dims, dtype, .. }, Made { handle, once }) =
                (outputs[at].as_ref()?, made[at].take()?);
            let written =
                if dtype.element().is_some() { their_dtype(dtype.compute()) } else { DType::I32 };
            let own = shape(&[&once[..], &dims[once.len()..]].concat());
            let tensor =
                CubeTensor::new_contiguous(client.clone(), device.clone(), own, handle, written);
            let tensor = converted(tensor, their_dtype(*dtype));
            Some(if once.is_empty() { tensor } else { Self::float_expand(tensor, shape(dims)) })
        };
        Tensors::from(from_fn(output))
    }
}
