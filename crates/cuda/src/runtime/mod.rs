//! From a kernel's source to its launch.

pub(crate) mod alarm;
mod buffer;
mod device;
mod disk;
mod launch;
mod nvrtc;
mod pool;

pub(crate) use buffer::BatchMap;
pub use buffer::{Buffer, BufferMut};
pub(crate) use device::{Checked, Limits};
pub(crate) use launch::{Grid, Variant, clear, launch, load_together};
pub use pool::{keep_freed_memory, trim_memory};
