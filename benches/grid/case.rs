//! One row of the benchmark.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};

use crate::peers::Program;

pub struct Case {
    pub op: &'static str,
    pub dtype: DType,
    /// The rows of a matrix or system.
    pub size: usize,
    pub batch: usize,
    /// The wanted ratio of the best peer's time to ours.
    pub target: Option<f64>,
    /// The programs that are asked to time the same.
    pub peers: &'static [Program],
    pub prepare: fn(&Case, &Device) -> Result<Work>,
}

impl Case {
    /// The line that asks a peer for this case.
    pub fn request(&self) -> String {
        format!("{} {} {} {}", self.op, self.dtype.as_str(), self.size, self.batch)
    }
}

type Run<T> = Box<dyn Fn() -> Result<T>>;
type Verify = Box<dyn Fn(&[Tensor]) -> Result<()>>;

/// A case with its data on the device.
pub struct Work {
    /// What must be read; with the outputs it gives the floor.
    pub inputs: Vec<Tensor>,
    /// The timed call, which returns its outputs.
    pub run: Run<Vec<Tensor>>,
    pub verify: Verify,
    /// Peers that run in this process.
    pub native_peers: Vec<(&'static str, Run<()>)>,
}

/// Uniform on (-1, 1).
pub fn uniform(shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    Ok(match dtype {
        DType::F64 => Tensor::rand(-1f64, 1.0, shape, device)?,
        _ => Tensor::rand(-1f32, 1.0, shape, device)?.to_dtype(dtype)?,
    })
}
