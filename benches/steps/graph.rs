//! A step that is captured once and replayed, which takes the host out of it.

use anyhow::{Context, Result};
use batchlin::cuda::cudarc::driver::sys::CUgraphInstantiate_flags as Flags;
use batchlin::cuda::cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
use candle_core::{Device, Tensor, Var};

use crate::models::{Model, Results};
use crate::timing;

/// The microseconds of a replay, which also copies the results to where they last, and those results.
pub fn replay(model: &Model, inputs: &[(&'static str, Tensor)]) -> Result<(f64, Results)> {
    let device = &Device::new_cuda_with_stream(0)?;
    let (cuda, stream) = (device.as_cuda_device()?, device.as_cuda_device()?.cuda_stream());
    // SAFETY: every tensor here is used on this one stream.
    unsafe { cuda.disable_event_tracking() };
    let _uploads = cuda.enable_cuda_graph_htod_cache();
    let moved =
        |(name, x): &(_, Tensor)| Ok((*name, x.to_device(&Device::Cpu)?.to_device(device)?));
    let step = model.step(&inputs.iter().map(moved).collect::<Result<Vec<_>>>()?, device)?;
    let room = |(name, x): (_, Tensor)| Ok((name, Var::zeros(x.shape(), x.dtype(), device)?));
    let kept = step()?.into_iter().map(room).collect::<Result<Vec<(String, _)>>>()?;

    stream.begin_capture(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    let results = step()?;
    kept.iter().try_for_each(|(name, to)| to.set(&results[name]))?;
    drop(results);
    let graph = stream.end_capture(Flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH)?;
    let graph = graph.context("nothing was captured")?;
    let time = timing::median(device, || Ok(graph.launch()?))?;
    let on_host = |(name, x): (_, Var)| Ok((name, x.detach().to_device(&Device::Cpu)?));
    Ok((time, kept.into_iter().map(on_host).collect::<Result<_>>()?))
}
