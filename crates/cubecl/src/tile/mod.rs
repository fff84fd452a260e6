//! The pieces that any operation's kernels can be built from.

pub(crate) mod layout;
pub(crate) mod number;
pub(crate) mod staged;
