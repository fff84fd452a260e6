//! The clock, and the machine's copy bandwidth.

use std::time::{Duration, Instant};

use anyhow::Result;
use candle_core::{Device, Tensor};
use rayon::prelude::*;

/// The median microseconds of warm calls, each with its wait. The peers' programs do the same.
pub fn median<T>(device: &Device, mut run: impl FnMut() -> Result<T>) -> Result<f64> {
    let mut times = Vec::new();
    let mut once = || -> Result<f64> {
        let start = Instant::now();
        let result = run()?;
        device.synchronize()?;
        let time = start.elapsed().as_secs_f64() * 1e6;
        drop(result);
        Ok(time)
    };
    once()?;
    let start = Instant::now();
    while times.len() < 5 || (times.len() < 1000 && start.elapsed() < Duration::from_millis(100)) {
        times.push(once()?);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

pub fn micros(time: f64) -> String {
    format!("{time:.*}", usize::from(time < 100.0))
}

/// Bytes read and written a microsecond, in a copy of the size of the grid's inputs.
pub fn copy_bandwidth(device: &Device) -> Result<f64> {
    let len = if device.is_cpu() { 1 << 22 } else { 1 << 26 };
    let source = Tensor::rand(-1f64, 1.0, len, device)?;
    #[cfg(feature = "cuda")]
    if let Device::Cuda(cuda) = device {
        let (stream, (storage, _)) = (cuda.cuda_stream(), source.storage_and_layout());
        let candle_core::Storage::Cuda(storage) = &*storage else {
            anyhow::bail!("not on the device")
        };
        let (from, mut to) = (storage.as_cuda_slice::<f64>()?, stream.alloc_zeros::<f64>(len)?);
        return Ok(16.0 * len as f64 / median(device, || Ok(stream.memcpy_dtod(from, &mut to)?))?);
    }
    let (from, mut to) = (source.to_vec1::<f64>()?, vec![1.0; len]);
    let time = median(device, || {
        to.par_chunks_mut(1 << 15)
            .zip(from.par_chunks(1 << 15))
            .for_each(|(to, from)| to.copy_from_slice(from));
        Ok(std::hint::black_box(to[0]))
    })?;
    Ok(16.0 * len as f64 / time)
}

pub fn hardware(device: &Device) -> Result<String> {
    #[cfg(feature = "cuda")]
    if let Device::Cuda(device) = device {
        return Ok(device.cuda_stream().context().name()?);
    }
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = info.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
    let name = name.map_or(format!("{device:?}"), str::to_owned);
    Ok(format!("{name}, {}, {} threads", batchlin::cpu::simd_level(), rayon::current_num_threads()))
}
