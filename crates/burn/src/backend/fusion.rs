//! Calls under fusion: each joins the stream as a custom operation, and runs when the stream does.

use std::marker::PhantomData;

use burn_cubecl::CubeBackend;
use burn_fusion::custom::{
    CustomOpIr, HandleContainer, Operation, OperationIr, StreamId, TensorIr,
};
use burn_fusion::{ExecutionError, Fusion, FusionBackend, FusionRuntime, FusionTensor};

use super::{Kernels, Tensors};
use crate::call::{Call, Spec};
use crate::check::{OrPanic, compute_dtype};
use crate::slots::{Slots, filled};

#[derive(Debug)]
struct Deferred<B> {
    call: Call,
    operands: Slots<TensorIr, TensorIr>,
    results: Slots<TensorIr, TensorIr>,
    backend: PhantomData<B>,
}

impl<B: FusionBackend + Kernels> Operation<B::FusionRuntime> for Deferred<B> {
    fn execute(
        &self,
        handles: &mut HandleContainer<<B::FusionRuntime as FusionRuntime>::FusionHandle>,
    ) -> Result<(), ExecutionError> {
        let Slots { floats, ints } = self.operands.as_ref();
        let operands = Slots {
            floats: floats.map(|slot| slot.map(|ir| handles.get_float_tensor::<B>(ir))),
            ints: ints.map(|slot| slot.map(|ir| handles.get_int_tensor::<B>(ir))),
        };
        let Slots { floats, ints } = B::run(self.call.clone(), Tensors(operands)).0;
        for (ir, tensor) in self.results.floats.iter().flatten().zip(floats.into_iter().flatten()) {
            handles.register_float_tensor::<B>(&ir.id, tensor);
        }
        for (ir, tensor) in self.results.ints.iter().flatten().zip(ints.into_iter().flatten()) {
            handles.register_int_tensor::<B>(&ir.id, tensor);
        }
        Ok(())
    }
}

fn listed(slots: &Slots<TensorIr, TensorIr>) -> Vec<TensorIr> {
    slots.floats.iter().chain(&slots.ints).flatten().cloned().collect()
}

impl Kernels for Fusion<CubeBackend> {
    fn run(call: Call, Tensors(operands): Tensors<Self>) -> Tensors<Self> {
        let client = filled(operands.floats.iter().chain(&operands.ints).flatten().next());
        let client = client.client.clone();
        let operands = operands.map(FusionTensor::into_ir, FusionTensor::into_ir);
        let promise = |(shape, dtype): Spec| {
            // Refused here, since the stream's panic would not reach the caller.
            let bytes = shape.num_elements().saturating_mul(compute_dtype(dtype).size());
            batchlin_cubecl::require_buffer(&client.device().client(), call.op(), bytes).or_panic();
            TensorIr::uninit(client.create_empty_handle(), shape, dtype)
        };
        let results = call.results().map(promise, promise);
        let described = CustomOpIr::new("batchlin", &listed(&operands), &listed(&results));
        let deferred = Deferred::<CubeBackend> {
            call,
            operands,
            results: results.clone(),
            backend: PhantomData,
        };
        let mut lazy = client
            .register(StreamId::current(), OperationIr::Custom(described), deferred)
            .into_iter();
        let mut next = |slot: Option<TensorIr>| slot.and_then(|_| lazy.next());
        Tensors(Slots { floats: results.floats.map(&mut next), ints: results.ints.map(&mut next) })
    }
}
