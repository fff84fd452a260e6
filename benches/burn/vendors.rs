//! cuBLAS and cuSPARSE, through the programs of the main grid.

use anyhow::{Result, bail};

use crate::case::Case;
use crate::peers::{CUBLAS, CUSPARSE, Peers, Program};

const PROGRAMS: &[Program] = &[CUBLAS, CUSPARSE];

pub struct Vendors(Peers);

impl Vendors {
    pub fn new() -> Result<Self> {
        // Only the kind of device matters to the peers, so Candle's placeholder serves.
        #[cfg(not(feature = "cuda"))]
        let gpu = candle_core::Device::Cuda(candle_core::CudaDevice);
        #[cfg(feature = "cuda")]
        let gpu = candle_core::Device::new_cuda(0)?;
        Peers::new(&gpu, Vec::new()).map(Self)
    }

    pub fn time(
        &mut self,
        op: &'static str,
        dtype: candle_core::DType,
        size: usize,
        batch: usize,
    ) -> Result<Vec<(String, f64)>> {
        let prepare = |_: &_, _: &_| bail!("only the peers run this case");
        self.0.time(&Case { op, dtype, size, batch, target: None, peers: PROGRAMS, prepare })
    }
}
