//! Each op has a `tracing` span from which it can be replayed.

use anyhow::{Result, ensure};
use batchlin::Method;
use batchlin::candle::{LinalgExt, Tridiagonal};
use candle_core::Device;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::work::uniform;

on_every_device!(spans_have_the_shape_dtype_method_and_kernel);

fn spans_have_the_shape_dtype_method_and_kernel(device: &Device) -> Result<()> {
    crate::alone(|| {
        let log = tempfile::NamedTempFile::new()?;
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::DEBUG)
            .with_span_events(FmtSpan::NEW)
            .with_writer(log.reopen()?)
            .init();
        let a = uniform(1, &[7, 5, 5], device)?;
        a.lu()?.pivots().pivots_to_permutation(9)?;
        a.solve(&a.narrow(2, 0, 2)?)?;
        Tridiagonal::new(&a, &a, &a).along(0).method(Method::Qr).solve(&a)?;

        let log = std::fs::read_to_string(log.path())?;
        let device = format!("device=\"{}\"", if device.is_cpu() { "cpu" } else { "cuda" });
        for (op, fields) in [
            (
                "lu",
                "dtype=F32 batch=7 rows=5 cols=5 sides=0 contiguous=true method=Matrix(Partial)",
            ),
            ("pivots_to_permutation", "dtype=\"u32\" batch=7 rows=9 steps=5"),
            ("solve", "dtype=F32 batch=7 rows=5 cols=5 sides=2"),
            ("Tridiagonal::solve", "dtype=F32 batch=25 rows=7 interleaved=true"),
            ("Tridiagonal::solve", "method=Qr"),
        ] {
            let parts = [&format!("op=\"{op}\" {device}"), fields, "kernel="];
            let found = log.lines().any(|line| parts.iter().all(|part| line.contains(part)));
            ensure!(found, "no span has {parts:?}:\n{log}");
        }
        Ok(())
    })
}
