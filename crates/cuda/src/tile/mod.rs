//! The host's side of the pieces in `kernels/cuda/tile`.

mod staged;
mod view;

pub(crate) use staged::Staged;
pub(crate) use view::{Placed, View};
