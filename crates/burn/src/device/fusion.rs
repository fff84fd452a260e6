//! Calls under fusion: each joins the stream as a custom operation, and runs when the stream does.

use batchlin_core::{Slots, Spec, filled};
use burn_cubecl::CubeBackend;
use burn_fusion::custom::{
    CustomOpIr, HandleContainer, Operation, OperationIr, StreamId, TensorIr,
};
use burn_fusion::{ExecutionError, Fusion, FusionBackend, FusionRuntime, FusionTensor};

use super::extension::{Call, Kernels, Tensors, plain};
use crate::algebra::{shape, their_dtype};

type Runtime = <CubeBackend as FusionBackend>::FusionRuntime;

#[derive(Debug)]
struct Deferred {
    call: Call,
    args: Slots<TensorIr>,
    outputs: Slots<TensorIr>,
}

// CubeCL's floats and integers are one type, so the methods for floats serve both.
impl Operation<Runtime> for Deferred {
    fn execute(
        &self,
        handles: &mut HandleContainer<<Runtime as FusionRuntime>::FusionHandle>,
    ) -> Result<(), ExecutionError> {
        let args = self
            .args
            .each_ref()
            .map(|slot| slot.as_ref().map(|ir| handles.get_float_tensor::<CubeBackend>(ir)));
        let made = CubeBackend::run(self.call.clone(), args.into());
        for (ir, tensor) in self.outputs.iter().flatten().zip(made.0.into_iter().flatten()) {
            handles.register_float_tensor::<CubeBackend>(&ir.id, plain(tensor));
        }
        Ok(())
    }
}

impl Kernels for Fusion<CubeBackend> {
    fn run(call: Call, args: Tensors<Self>) -> Tensors<Self> {
        let args = args.0.map(|slot| slot.map(plain));
        let client = filled(args.iter().flatten().next()).client.clone();
        let args = args.map(|slot| slot.map(FusionTensor::into_ir));
        let promise = |spec: &Spec| {
            TensorIr::uninit(
                client.create_empty_handle(),
                shape(&spec.dims),
                their_dtype(spec.dtype),
            )
        };
        let outputs = call.outputs.each_ref().map(|slot| slot.as_ref().map(promise));
        let listed = |slots: &Slots<TensorIr>| slots.iter().flatten().cloned().collect::<Vec<_>>();
        let described =
            OperationIr::Custom(CustomOpIr::new("batchlin", &listed(&args), &listed(&outputs)));
        let deferred = Deferred { call, args, outputs: outputs.clone() };
        let mut lazy = client.register(StreamId::current(), described, deferred).into_iter();
        outputs.map(|slot| slot.and_then(|_| lazy.next())).into()
    }
}
