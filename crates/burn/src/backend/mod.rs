//! The backend extension, and one implementation of it for each of Burn's layers.

mod autodiff;
#[cfg(feature = "cube")]
mod cube;
mod flex;
#[cfg(feature = "cube")]
mod fusion;
mod repeats;

// The macro below names Burn's items by this path.
use burn_core as burn;
use burn_core::backend::tensor::{FloatTensor, IntTensor};
use burn_core::backend::{
    Backend, BackendTensor, Dispatch, DispatchAutodiffContext, DispatchTensor, DispatchTensorKind,
    ExtensionType, backend_extension,
};

pub(crate) use self::autodiff::{Pullback, attach};
use crate::call::Call;
use crate::slots::Slots;

/// The operands or the results of a [`Call`].
pub(crate) struct Tensors<B: Backend>(pub Slots<FloatTensor<B>, IntTensor<B>>);

/// A backend that runs our calls.
#[backend_extension(Flex, Cube: cfg(feature = "cube"), Autodiff)]
pub(crate) trait Kernels: Backend {
    /// Whether it has a routine for each gradient. If not, gradients are composed by core's rules.
    const FUSES_GRADIENTS: bool = false;

    fn run(call: Call, #[extension_type] operands: Tensors<Self>) -> Tensors<Self>;
}

/// Runs a call on the operands that fill its first slots.
pub(crate) fn run<B: Kernels>(
    call: Call,
    floats: impl IntoIterator<Item = Option<FloatTensor<B>>>,
    int: Option<IntTensor<B>>,
) -> Slots<FloatTensor<B>, IntTensor<B>> {
    B::run(call, Tensors(Slots::new(floats, [int]))).0
}

// Burn can derive this only for fields that are always there.
impl<B: Backend> ExtensionType<B> for Tensors<B> {
    type Target = Tensors<Dispatch>;

    fn map_to_dispatch<F>(self, kind: F, autodiff: DispatchAutodiffContext) -> Self::Target
    where
        F: Fn(BackendTensor<B>) -> DispatchTensorKind,
    {
        let wrap = |tensor| DispatchTensor { kind: kind(tensor), autodiff };
        Tensors(self.0.map(|x| wrap(BackendTensor::Float(x)), |x| wrap(BackendTensor::Int(x))))
    }

    fn map_from_dispatch<F>(target: Self::Target, unwrap: F) -> Self
    where
        F: Fn(DispatchTensor) -> BackendTensor<B>,
    {
        Self(target.0.map(|x| unwrap(x).float(), |x| unwrap(x).int()))
    }

    fn routing_tensor(target: &Self::Target) -> Option<&DispatchTensor> {
        target.0.floats.iter().chain(&target.0.ints).flatten().next()
    }

    fn routing_float_tensor(target: &Self::Target) -> Option<&DispatchTensor> {
        target.0.floats.iter().flatten().next()
    }

    fn autodiff_context(target: &Self::Target) -> DispatchAutodiffContext {
        let tensors = target.0.floats.iter().chain(&target.0.ints).flatten();
        tensors.fold(DispatchAutodiffContext::Disabled, |context, x| context.merge(x.autodiff))
    }
}
