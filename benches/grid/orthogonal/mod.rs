//! The rows for QR, least squares, eigendecompositions and SVDs.

mod faer_peer;
mod verify;

use anyhow::{Context, Result, bail};
use batchlin::Function;
use batchlin::candle::{LinalgExt, Product};
use candle_core::{DType, Device, Tensor, Var};

use crate::case::{Case, Work, uniform};
use crate::dense::verify::{Check, sample};
use crate::peers::{Language, Program};

const FRAMEWORKS: &str = include_str!("../../peers/orthogonal.py");
const PEERS: &[Program] = &[
    Program {
        name: "mkl",
        file: "orthogonal_mkl.cpp",
        source: include_str!("../../peers/orthogonal_mkl.cpp"),
        language: Language::Mkl,
    },
    Program {
        name: "torch",
        file: "orthogonal.py",
        source: FRAMEWORKS,
        language: Language::Python,
    },
    Program { name: "jax", file: "orthogonal.py", source: FRAMEWORKS, language: Language::Python },
];

const SIZES: [usize; 7] = [3, 4, 8, 16, 32, 64, 128];
const OPS: [&str; 11] = [
    "qr",
    "eigh",
    "svd",
    "lstsq",
    "nearest_rotation",
    "sqrt",
    "qr_grad",
    "eigh_grad",
    "svd_grad",
    "nearest_rotation_grad",
    "sqrt_grad",
];

/// The grid's cases, or with `sizes` the same operations at those.
pub fn cases(device: &Device, sizes: &[usize]) -> Vec<Case> {
    let entries: usize = if device.is_cuda() { 1 << 24 } else { 1 << 20 };
    let case = |op, dtype, size, batch, target| Case {
        op,
        dtype,
        size,
        batch,
        target,
        peers: PEERS,
        prepare,
    };
    let mut cases = Vec::new();
    for (op, dtype) in OPS.into_iter().flat_map(|op| [(op, DType::F32), (op, DType::F64)]) {
        for &n in if sizes.is_empty() { &SIZES[..] } else { sizes } {
            let target = match op {
                "lstsq" => Some(3.0),
                "qr" | "eigh" | "svd" if device.is_cpu() => {
                    Some([4.0, 2.0, 1.0][usize::from(n > 8) + usize::from(n > 32)])
                }
                _ => None,
            };
            let each = n * n * if op == "lstsq" { 4 } else { 1 };
            cases.push(case(op, dtype, n, (entries / each.max(1)).max(1), target));
        }
    }
    for op in ["one_qr", "one_eigh", "one_svd"] {
        let wanted = [1024, 2048].into_iter().filter(|n| sizes.is_empty() || sizes.contains(n));
        cases.extend(wanted.map(|n| case(op, DType::F32, n, 1, Some(0.8))));
    }
    cases
}

/// The outputs, of which the first is a matrix that has vectors in it.
fn forward(op: &str, x: &[Tensor]) -> Result<Vec<Tensor>> {
    Ok(match op {
        "qr" => <[_; 2]>::from(x[0].qr()?).into(),
        "eigh" => x[0].eigh().map(|(values, vectors)| vec![vectors, values])?,
        "svd" => <[_; 3]>::from(x[0].svd()?).into(),
        "lstsq" => vec![x[0].lstsq(&x[1])?],
        "nearest_rotation" => vec![x[0].nearest_rotation()?],
        "sqrt" => vec![x[0].matrix_function(Function::Sqrt)?],
        _ => bail!("no operation {op}"),
    })
}

/// Those, and for a variable the gradient of the first one's sum.
fn run(op: &str, x: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut outputs = forward(op, x)?;
    if x[0].is_variable() {
        outputs.push(outputs[0].backward()?.remove(&x[0]).context("no gradient")?);
    }
    Ok(outputs)
}

fn prepare(case: &Case, device: &Device) -> Result<Work> {
    let (n, op) = (case.size, case.op.trim_start_matches("one_").trim_end_matches("_grad"));
    let random = |rows, cols| uniform(&[case.batch, rows, cols], case.dtype, device);
    let a = random(if op == "lstsq" { 4 * n } else { n }, n)?;
    let (mut inputs, check): (_, Check) = match op {
        "qr" => (vec![a], verify::qr),
        "eigh" => (vec![(&a + a.t()?)?], verify::eigh),
        "svd" => (vec![a], verify::svd),
        "lstsq" => (vec![a, random(4 * n, 1)?], verify::lstsq),
        "nearest_rotation" => (vec![a], verify::rotation),
        _ => (
            vec![
                Product::new(&a, &a)
                    .transpose_b()
                    .plus(&Tensor::eye(n, case.dtype, device)?)
                    .compute()?,
            ],
            verify::sqrt,
        ),
    };
    if case.op.ends_with("_grad") {
        inputs[0] = Var::from_tensor(&inputs[0])?.into_inner();
    }
    let faer = (device.is_cpu() && op == case.op)
        .then(|| faer_peer::prepare(op, &inputs[0]))
        .transpose()?;
    let (for_run, for_check) = (inputs.clone(), inputs.clone());
    let verify = move |outputs: &[Tensor]| {
        let (inputs, outputs) = (sample(&for_check, n)?, sample(outputs, n)?);
        check(&inputs, &outputs)?;
        if for_check[0].is_variable() {
            verify::gradient(&inputs[0], &outputs, |a| run(op, &[a]))
        } else {
            Ok(())
        }
    };
    Ok(Work {
        inputs,
        run: Box::new(move || run(op, &for_run)),
        verify: Box::new(verify),
        native_peers: faer.flatten().map(|run| ("faer", run)).into_iter().collect(),
    })
}
