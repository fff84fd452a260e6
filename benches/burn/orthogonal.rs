//! QR, eigendecompositions and SVDs in f32, beside burn-linalg's.

use anyhow::{Result, ensure};
use batchlin::burn::LinalgExt;
use burn::tensor::{Device, Distribution, Tensor};

use crate::timing::micros;
use crate::{median, queued};

/// A left factor, the values as rows if there are any, and a right factor.
type Factors = (Tensor<3>, Option<Tensor<3>>, Tensor<3>);
type Call = fn(Tensor<3>) -> Factors;

const OPS: [(&str, Call, Option<Call>); 3] = [
    ("qr", |a| with_none(a.qr()), Some(|a| with_none(burn::linalg::qr(a, true)))),
    (
        "eigh",
        |a| {
            let (values, vectors) = a.eigh();
            (vectors.clone(), Some(values.transpose()), vectors.transpose())
        },
        None,
    ),
    (
        "svd",
        |a| {
            let (u, values, vt) = a.svd();
            (u, Some(values.transpose()), vt)
        },
        Some(|a| {
            let (u, values, vt) = burn::linalg::svd::<3, 2>(a, 30);
            (u, Some(values.unsqueeze_dim(1)), vt)
        }),
    ),
];

fn with_none((left, right): (Tensor<3>, Tensor<3>)) -> Factors {
    (left, None, right)
}

/// burn-linalg is timed on a sixteenth of the batch, and its time is scaled.
pub fn run(device: &Device, gpu: bool, sizes: &[usize], alone: bool) -> Result<()> {
    println!(
        "| op | size | batch | µs | queued, µs | burn-linalg, µs |\n|---|--:|--:|--:|--:|--:|"
    );
    for (name, ours, theirs) in OPS {
        for &n in if sizes.is_empty() { &[3, 4, 8, 16, 32] } else { sizes } {
            let batch = ((1 << if gpu { 24 } else { 20 }) / (n * n)).max(16);
            let a = Tensor::<3>::random([batch, n, n], Distribution::Uniform(-1.0, 1.0), device);
            let a = if name == "eigh" { a.clone() + a.transpose() } else { a };
            let (left, values, right) = ours(a.clone());
            let product = values.map_or(left.clone(), |values| left * values).bmm(right);
            let error = (product - a.clone()).abs().max().into_scalar::<f32>();
            ensure!(error < 30.0 * n as f32 * f32::EPSILON, "{name} at {n} is off by {error}");
            let time = micros(median(device, || Ok(ours(a.clone())))?);
            let queued = micros(queued(device, || ours(a.clone()))?);
            let theirs = theirs.filter(|_| !alone);
            let part = a.narrow(0, 0, batch / 16);
            let peer =
                theirs.map(|theirs| median(device, || Ok(theirs(part.clone())))).transpose()?;
            let peer = peer.map_or(String::new(), |time| micros(16.0 * time));
            println!("| {name} | {n} | {batch} | {time} | {queued} | {peer} |");
        }
    }
    Ok(())
}
