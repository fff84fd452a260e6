//! The backend extension, which each of Burn's layers implements.

use std::sync::Arc;

use batchlin_core::{Backward, Named, Slots, Spec};
// The macro below names Burn's items by this path.
use burn_core as burn;
use burn_core::backend::{
    Backend, BackendTensor, Dispatch, DispatchAutodiffContext, DispatchTensor, DispatchTensorKind,
    ExtensionType, backend_extension,
};

use crate::algebra::Term;

/// An operation that the backend has a kernel for. It knows no strides, since fusion has to describe
/// the outputs before the arguments exist.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub op: Arc<dyn Named>,
    pub outputs: Slots<Spec>,
}

/// A node's backward pass, as Burn's graph wants its state.
#[derive(Clone)]
pub(crate) struct Pullback(pub Arc<Backward<Term>>);

impl From<Backward<Term>> for Pullback {
    fn from(backward: Backward<Term>) -> Self {
        Self(Arc::new(backward))
    }
}

impl std::fmt::Debug for Pullback {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Pullback")
    }
}

/// Floats and integers, in the slots of an operation.
pub(crate) struct Tensors<B: Backend>(pub Slots<BackendTensor<B>>);

#[backend_extension(Flex, Cube: cfg(feature = "cube"), Autodiff)]
pub(crate) trait Kernels: Backend {
    fn run(call: Call, #[extension_type] args: Tensors<Self>) -> Tensors<Self>;

    /// Makes the first tensor a function of the others. Only autodiff has a graph.
    fn attach(backward: Pullback, #[extension_type] tensors: Tensors<Self>) -> Tensors<Self> {
        unreachable!("{backward:?} for {} tensors that are not tracked", tensors.0.len())
    }
}

/// The tensor of a backend whose floats and integers have one type.
pub(crate) fn plain<T, B: Backend<FloatTensorPrimitive = T, IntTensorPrimitive = T>>(
    tensor: BackendTensor<B>,
) -> T {
    match tensor {
        BackendTensor::Int(int) => int,
        other => other.float(),
    }
}

// Burn can derive this only for fields that are always there.
impl<B: Backend> ExtensionType<B> for Tensors<B> {
    type Target = Tensors<Dispatch>;

    fn map_to_dispatch<F>(self, kind: F, autodiff: DispatchAutodiffContext) -> Self::Target
    where
        F: Fn(BackendTensor<B>) -> DispatchTensorKind,
    {
        let wrap = |tensor: BackendTensor<B>| {
            let same = if let BackendTensor::Int(_) = tensor {
                BackendTensor::Int
            } else {
                BackendTensor::Float
            };
            same(DispatchTensor { kind: kind(tensor), autodiff })
        };
        Tensors(self.0.map(|slot| slot.map(wrap)))
    }

    fn map_from_dispatch<F>(target: Self::Target, unwrap: F) -> Self
    where
        F: Fn(DispatchTensor) -> BackendTensor<B>,
    {
        Self(target.0.map(|slot| slot.map(plain).map(&unwrap)))
    }

    fn routing_tensor(target: &Self::Target) -> Option<&DispatchTensor> {
        Self::routing_float_tensor(target).or_else(|| target.all().next())
    }

    fn routing_float_tensor(target: &Self::Target) -> Option<&DispatchTensor> {
        target.0.iter().find_map(|slot| {
            if let Some(BackendTensor::Float(float)) = slot { Some(float) } else { None }
        })
    }

    fn autodiff_context(target: &Self::Target) -> DispatchAutodiffContext {
        target.all().fold(DispatchAutodiffContext::Disabled, |context, x| context.merge(x.autodiff))
    }
}

impl Tensors<Dispatch> {
    fn all(&self) -> impl Iterator<Item = &DispatchTensor> {
        self.0
            .iter()
            .flatten()
            .map(|slot| if let BackendTensor::Int(int) = slot { int } else { slot.as_float() })
    }
}

impl<
    B: Backend<FloatTensorPrimitive = T, IntTensorPrimitive = T>,
    T: burn_core::backend::TensorMetadata,
> From<Slots<T>> for Tensors<B>
{
    fn from(tensors: Slots<T>) -> Self {
        let wrap = |tensor: T| {
            if tensor.dtype().is_float() {
                BackendTensor::Float(tensor)
            } else {
                BackendTensor::Int(tensor)
            }
        };
        Self(tensors.map(|slot| slot.map(wrap)))
    }
}
