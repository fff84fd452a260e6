//! The rows for banded and block-tridiagonal systems, each with one right side.
//!
//! | op | matrices | size |
//! |---|---|---|
//! | `band2`, `band4`, `band16` | random, with that many diagonals on each side | the rows |
//! | `band2_interleaved` | as `band2`, with the batch as the fastest dim | the rows |
//! | `blocks_grad` (forward and backward) | 128 block rows, diagonally dominant | a block's rows |

use anyhow::{Context, Result, ensure};
use batchlin::candle::{Banded, BlockTridiagonal};
use candle_core::{DType, Device, Tensor, Var};

use crate::case::{Case, Work, uniform};
use crate::peers::{Language, Program};

const PEERS: &[Program] = &[
    Program {
        name: "cusparse",
        file: "banded_cusparse.cu",
        source: include_str!("../peers/banded_cusparse.cu"),
        language: Language::Cuda("cusparse"),
    },
    Program {
        name: "mkl",
        file: "banded_mkl.cpp",
        source: include_str!("../peers/banded_mkl.cpp"),
        language: Language::Mkl,
    },
    Program {
        name: "jax",
        file: "blocks.py",
        source: include_str!("../peers/blocks.py"),
        language: Language::Python,
    },
];

/// Each operation, its width, and its target on the CPU.
const BANDS: [(&str, usize, Option<f64>); 4] = [
    ("band2", 2, Some(3.0)),
    ("band2_interleaved", 2, None),
    ("band4", 4, Some(2.0)),
    ("band16", 16, Some(1.3)),
];
const BLOCKS: usize = 128;
/// How many systems of a batch are verified.
const SAMPLES: usize = 16;

/// The grid's cases, or with `sizes` the same operations at those.
pub fn cases(device: &Device, sizes: &[usize]) -> Vec<Case> {
    let (gpu, mut cases) = (device.is_cuda(), Vec::new());
    let rows: usize = if gpu { 1 << 24 } else { 1 << 20 };
    let or = |own: &[usize]| if sizes.is_empty() { own } else { sizes }.to_vec();
    for dtype in [DType::F32, DType::F64] {
        let mut push = |op, size, batch: usize, target| {
            cases.push(Case { op, dtype, size, batch: batch.max(1), target, peers: PEERS, prepare })
        };
        for (op, width, on_cpu) in BANDS {
            for m in or(&[64, 256, 1024]) {
                let on_gpu = (width == 2).then_some(if m < 1024 { 1.5 } else { 3.0 });
                push(op, m, 2 * rows / width / m.max(1), if gpu { on_gpu } else { on_cpu });
            }
        }
        for p in or(&[2, 4, 8, 16]) {
            push("blocks_grad", p, 2 * rows / BLOCKS / (p * p).max(1), Some(3.0));
        }
    }
    cases
}

fn prepare(case: &Case, device: &Device) -> Result<Work> {
    let (&Case { op, size, batch, dtype, .. }, drawn) =
        (case, |dims: &[usize]| uniform(dims, case.dtype, device));
    let width = BANDS.iter().find(|own| own.0 == op).map(|own| own.1);
    let rows = |cols| match op.ends_with("interleaved") {
        true => Ok(drawn(&[cols, size, batch])?.permute((2, 1, 0))?),
        false => drawn(&[batch, size, cols]),
    };
    let blocks = |at: usize| {
        let own = drawn(&[batch, BLOCKS, size, if at == 3 { 1 } else { size }])?;
        let shift = (Tensor::eye(size, dtype, device)? * (3 * size) as f64)?;
        Ok(Var::from_tensor(&if at == 1 { own.broadcast_add(&shift)? } else { own })?.into_inner())
    };
    let inputs = match width {
        Some(width) => vec![rows(2 * width + 1)?, rows(1)?],
        None => (0..4).map(blocks).collect::<Result<_>>()?,
    };
    let (operands, checked) = (inputs.clone(), inputs.clone());
    let run = move || {
        if let Some(width) = width {
            return Ok(vec![Banded::new(&operands[0], width, width).solve(&operands[1])?]);
        }
        let x =
            BlockTridiagonal::new(&operands[0], &operands[1], &operands[2]).solve(&operands[3])?;
        let mut gradients = x.backward()?;
        let gradients = operands.iter().map(|own| gradients.remove(own).context("no gradient"));
        [Ok(x)].into_iter().chain(gradients).collect()
    };
    let verify = move |outputs: &[Tensor]| {
        verify(&checked, outputs, width.map_or([size; 2], |width| [1, width]))
    };
    Ok(Work { inputs, run: Box::new(run), verify: Box::new(verify), native_peers: Vec::new() })
}

/// Checks systems from the first to the last, with their gradients if there are any. Their rows come in
/// blocks of `size`, whose entries start `left` columns before the block.
fn verify(inputs: &[Tensor], outputs: &[Tensor], [size, left]: [usize; 2]) -> Result<()> {
    let (batch, parts) = (inputs[0].dim(0)?, inputs.len() - 1);
    let unit =
        if inputs[0].dtype() == DType::F32 { f64::from(f32::EPSILON) } else { f64::EPSILON } / 2.0;
    let samples = SAMPLES.min(batch);
    for system in (0..samples).map(|sample| sample * (batch - 1) / (samples - 1).max(1)) {
        let joined = |all: &[Tensor]| -> Result<Vec<f64>> {
            let own = all.iter().map(|own| own.detach().get(system)?.force_contiguous());
            let own = Tensor::cat(&own.collect::<Result<Vec<_>, _>>()?, all[0].rank() - 2)?;
            Ok(own.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?)
        };
        let (b, x) = (joined(&inputs[parts..])?, joined(&outputs[..1])?);
        let entries = |rows: Vec<f64>| -> Vec<_> {
            let cols = rows.len() / x.len();
            let placed = rows.into_iter().enumerate().map(|(at, entry)| {
                (at / cols, (at / cols / size * size + at % cols).wrapping_sub(left), entry)
            });
            placed.filter(|own| own.1 < x.len()).collect()
        };
        let a = entries(joined(&inputs[..parts])?);
        let ratio = residual(a.iter().copied(), &x, b) / unit;
        ensure!(ratio < 30.0, "system {system} has the accuracy ratio {ratio}");
        if outputs.len() > 1 {
            let (h, of_a) = (joined(&outputs[parts + 1..])?, entries(joined(&outputs[1..=parts])?));
            let ratio =
                residual(a.iter().map(|&(i, j, own)| (j, i, own)), &h, vec![1.0; h.len()]) / unit;
            let fits =
                of_a.iter().all(|&(i, j, got)| (got + h[i] * x[j]).abs() <= 2.0 * unit * got.abs());
            ensure!(ratio < 30.0 && fits, "system {system} has a wrong gradient");
        }
    }
    Ok(())
}

/// `|b - Ax| / (|A| |x|)` in the 1-norm.
fn residual(entries: impl Iterator<Item = (usize, usize, f64)>, x: &[f64], mut b: Vec<f64>) -> f64 {
    let mut columns = vec![0.0; x.len()];
    for (i, j, entry) in entries {
        b[i] -= entry * x[j];
        columns[j] += entry.abs();
    }
    let norm = |own: &[f64]| own.iter().map(|x| x.abs()).sum::<f64>();
    norm(&b) / columns.into_iter().fold(0.0, f64::max) / norm(x)
}
