//! From Burn's tensors to a backend's kernel, through each of Burn's layers.

#[cfg(feature = "cube")]
mod cube;
mod extension;
mod flex;
#[cfg(feature = "cube")]
mod fusion;

pub(crate) use self::extension::{Call, Kernels, Pullback, Tensors, plain};
