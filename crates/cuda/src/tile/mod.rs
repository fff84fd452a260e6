//! The host's side of the pieces in `kernels/cuda/tile`.

mod view;

pub(crate) use view::View;
