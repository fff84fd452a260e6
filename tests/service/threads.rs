//! Many threads at once get the bits that one gets.

use std::sync::Barrier;

use anyhow::{Result, anyhow, ensure};
use candle_core::Device;

use crate::work::{Operands, bits};

on_every_device!(threads_that_share_their_operands_agree, threads_with_a_device_each_agree);

const THREADS: usize = 16;

fn results(operands: &Operands) -> Result<Vec<Vec<u64>>> {
    bits(&[operands.run()?, operands.run_checks()?].concat())
}

/// The threads start together and before any other call, so they also race to compile.
fn agree(device: &Device, work: impl Fn() -> Result<Vec<Vec<u64>>> + Sync) -> Result<()> {
    let start = Barrier::new(THREADS);
    let all: Vec<_> = std::thread::scope(|scope| {
        let spawn = |_| {
            scope.spawn(|| {
                start.wait();
                work()
            })
        };
        let threads: Vec<_> = (0..THREADS).map(spawn).collect();
        threads.into_iter().map(|thread| thread.join()).collect()
    });
    let expected = results(&Operands::new(1, device)?)?;
    for got in all {
        ensure!(got.map_err(|_| anyhow!("a thread panicked"))?? == expected, "the bits differ");
    }
    Ok(())
}

fn threads_that_share_their_operands_agree(device: &Device) -> Result<()> {
    let shared = separate(device)?;
    let operands = Operands::new(1, &shared)?;
    agree(device, || results(&operands))
}

fn threads_with_a_device_each_agree(device: &Device) -> Result<()> {
    agree(device, || results(&Operands::new(1, &separate(device)?)?))
}

/// The same hardware, with one stream of its own.
fn separate(device: &Device) -> Result<Device> {
    Ok(if device.is_cuda() { Device::new_cuda_with_stream(0)? } else { Device::Cpu })
}
