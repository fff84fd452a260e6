//! A warmed-up step can be captured in a CUDA graph.

use anyhow::{Context, Result, ensure};
use batchlin::cuda::cudarc::driver::sys::CUgraphInstantiate_flags as Flags;
use batchlin::cuda::cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
use candle_core::{DType, Device, Var};

use crate::work::{Operands, bits};

#[test]
#[ignore = "needs a GPU and the `cuda` feature"]
fn cuda_graphs_replay_every_op_on_new_values() -> Result<()> {
    crate::alone(|| {
        let device = Device::new_cuda_with_stream(0)?;
        let (cuda, stream) = (device.as_cuda_device()?, device.as_cuda_device()?.cuda_stream());
        // SAFETY: every tensor here is used on this one stream.
        unsafe { cuda.disable_event_tracking() };
        let _uploads = cuda.enable_cuda_graph_htod_cache();
        let operands = Operands::new(1, &device)?;
        // Candle cannot copy I32 on CUDA.
        let run = |operands: &Operands| -> Result<Vec<_>> {
            Ok(operands.run()?.into_iter().filter(|result| result.dtype() != DType::I32).collect())
        };
        let mut kept = Vec::new();
        for result in run(&operands)? {
            kept.push(Var::zeros(result.shape(), result.dtype(), &device)?);
        }
        let step = || -> Result<()> {
            Ok(kept.iter().zip(run(&operands)?).try_for_each(|(to, from)| to.set(&from))?)
        };
        step()?;

        stream.begin_capture(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        step()?;
        let graph = stream.end_capture(Flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?;
        let graph = graph.context("nothing was captured")?;
        for seed in 2..5 {
            let fresh = Operands::new(seed, &device)?;
            operands.variables().zip(fresh.variables()).try_for_each(|(to, from)| to.set(from))?;
            graph.launch()?;
            let replayed: Vec<_> = kept.iter().map(|result| result.as_tensor().clone()).collect();
            ensure!(bits(&replayed)? == bits(&run(&fresh)?)?, "a replay differs");
        }
        Ok(())
    })
}
