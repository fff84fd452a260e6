//! From a kernel's source to its launch.

pub(crate) mod alarm;
mod buffer;
mod device;
mod disk;
mod launch;
mod limits;
mod nvrtc;
mod pool;
mod status;

pub(crate) use buffer::BatchMap;
pub use buffer::{Buffer, BufferMut};
#[cfg(test)]
pub(crate) use launch::Compiler;
pub(crate) use launch::{Grid, Queue, Variant, clear, launch, load_together};
pub(crate) use limits::Limits;
pub use pool::{keep_freed_memory, trim_memory};
pub(crate) use status::Checked;
