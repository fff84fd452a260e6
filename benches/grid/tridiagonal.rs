//! The rows for tridiagonal systems.
//!
//! | op | layout | matrices | method |
//! |---|---|---|---|
//! | `tri_interleaved`, `tri_thomas` | interleaved | diagonally dominant | `Auto`, `Thomas` |
//! | `tri_last`, `tri_grad` (forward and backward) | last dim | diagonally dominant | `Auto` |
//! | `tri_pivot_auto`, `tri_pivot_lu`, `tri_pivot_qr` | interleaved | random | as named |
//! | `tri_logdet`, beside our own solve | last dim | diagonally dominant | |
//! | `tri_shared` | interleaved | one, diagonally dominant | `Auto` |

use anyhow::{Context, Result, ensure};
use batchlin::Method;
use batchlin::candle::Tridiagonal;
use candle_core::{DType, Device, Tensor, Var};

use crate::case::{Case, Work, uniform};
use crate::peers::{CUSPARSE, Language, Program};

const PEERS: &[Program] = &[
    CUSPARSE,
    Program {
        name: "mkl",
        file: "tridiagonal_mkl.cpp",
        source: include_str!("../peers/tridiagonal_mkl.cpp"),
        language: Language::Mkl,
    },
    Program {
        name: "jax",
        file: "tridiagonal.py",
        source: include_str!("../peers/tridiagonal.py"),
        language: Language::Python,
    },
];

const SIZES: [usize; 6] = [16, 64, 256, 1024, 4096, 16384];
const PIVOTING: [f64; 6] = [1.1, 1.1, 1.1, 2.0, 2.0, 2.0];
/// Each operation, with its targets on a GPU if it has any.
const OPS: [(&str, Option<[f64; 6]>); 7] = [
    ("tri_interleaved", Some([1.3, 1.4, 1.3, 2.2, 5.0, 15.0])),
    ("tri_last", Some([5.0, 2.8, 3.0, 3.0, 2.5, 2.5])),
    ("tri_pivot_auto", Some(PIVOTING)),
    ("tri_pivot_lu", Some(PIVOTING)),
    ("tri_pivot_qr", Some(PIVOTING)),
    ("tri_thomas", None),
    ("tri_shared", None),
];
const CPU_TARGET: f64 = 4.0;
/// How many systems of a batch are verified.
const SAMPLES: usize = 16;

/// The grid's cases, or with `sizes` the same operations at those.
pub fn cases(device: &Device, sizes: &[usize]) -> Vec<Case> {
    let gpu = device.is_cuda();
    let elements: usize = if gpu { 1 << 25 } else { 1 << 22 };
    let mut cases = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        let case = |op, size, batch, target| Case {
            op,
            dtype,
            size,
            batch,
            target,
            peers: PEERS,
            prepare,
        };
        for (op, targets) in OPS {
            for &m in if sizes.is_empty() { &SIZES } else { sizes } {
                let listed = SIZES
                    .iter()
                    .position(|&size| size == m)
                    .zip(targets)
                    .map(|(at, targets)| targets[at]);
                let on_cpu = matches!(op, "tri_interleaved" | "tri_last").then_some(CPU_TARGET);
                cases.push(case(
                    op,
                    m,
                    (elements / m.max(1)).max(1),
                    if gpu { listed } else { on_cpu },
                ));
            }
        }
        let gradient = (gpu && dtype == DType::F32).then_some(1.5);
        let singles = [
            case("tri_interleaved", 1024, 256, Some(if gpu { 10.0 } else { CPU_TARGET })),
            case("tri_last", 1024, 256, Some(if gpu { 1.0 } else { CPU_TARGET })),
            case(
                "tri_last",
                if gpu { 1 << 24 } else { elements },
                1,
                Some(if gpu { 1.5 } else { CPU_TARGET }),
            ),
            case("tri_logdet", 1 << 20, 1, Some(0.25)),
            case("tri_grad", 64, elements / 64, gradient),
            case("tri_grad", 1024, elements / 1024, gradient),
        ];
        cases.extend(singles.into_iter().filter(|case| {
            sizes.is_empty() || case.op == "tri_grad" && sizes.contains(&case.size)
        }));
    }
    cases
}

fn prepare(case: &Case, device: &Device) -> Result<Work> {
    let (op, m) = (case.op, case.size);
    let axis = usize::from(matches!(op, "tri_last" | "tri_grad" | "tri_logdet"));
    let dims = if axis == 0 { [m, case.batch] } else { [case.batch, m] };
    let method = match op {
        "tri_thomas" => Method::Thomas,
        "tri_pivot_lu" => Method::Lu,
        "tri_pivot_qr" => Method::Qr,
        _ => Method::Auto,
    };
    let operand = |at: usize| -> Result<Tensor> {
        let random =
            uniform(&if op == "tri_shared" && at < 3 { [m, 1] } else { dims }, case.dtype, device)?;
        let values = if at == 1 && !op.starts_with("tri_pivot") { (random + 4.0)? } else { random };
        Ok(if op == "tri_grad" { Var::from_tensor(&values)?.into_inner() } else { values })
    };
    let inputs = (0..4).map(operand).collect::<Result<Vec<_>>>()?;
    if op == "tri_logdet" {
        return determinant(inputs);
    }
    let (operands, checked) = (inputs.clone(), inputs.clone());
    let run = move || {
        let matrices = Tridiagonal::new(&operands[0], &operands[1], &operands[2]);
        let mut outputs = vec![matrices.along(axis).method(method).solve(&operands[3])?];
        if op == "tri_grad" {
            let mut gradients = outputs[0].backward()?;
            for operand in &operands {
                outputs.push(gradients.remove(operand).context("no gradient")?);
            }
        }
        Ok(outputs)
    };
    let verify = move |outputs: &[Tensor]| verify(&checked, outputs, axis);
    Ok(Work { inputs, run: Box::new(run), verify: Box::new(verify), native_peers: Vec::new() })
}

fn determinant(mut inputs: Vec<Tensor>) -> Result<Work> {
    let (b, matrices) = (inputs.remove(3), Tridiagonal::new(&inputs[0], &inputs[1], &inputs[2]));
    let first = |band: &Tensor| band.get(0)?.to_dtype(DType::F64)?.to_vec1::<f64>();
    let (lower, diag, upper) = (first(&inputs[0])?, first(&inputs[1])?, first(&inputs[2])?);
    let (mut pivot, mut expected) = (diag[0], diag[0].ln());
    for i in 1..diag.len() {
        pivot = diag[i] - lower[i] * upper[i - 1] / pivot;
        expected += pivot.ln();
    }
    let verify = move |outputs: &[Tensor]| {
        let got: f64 = outputs[0].get(0)?.to_dtype(DType::F64)?.to_scalar()?;
        ensure!((got - expected).abs() <= 1e-6 * expected, "got {got}, expected {expected}");
        Ok(())
    };
    let own = matrices.clone();
    Ok(Work {
        inputs,
        run: Box::new(move || Ok(vec![matrices.slogdet()?.1])),
        verify: Box::new(verify),
        native_peers: vec![("solve", Box::new(move || Ok(own.solve(&b).map(drop)?)))],
    })
}

/// Checks systems from the first to the last, with their gradients if there are any.
fn verify(inputs: &[Tensor], outputs: &[Tensor], axis: usize) -> Result<()> {
    let (m, batch) = (inputs[3].dim(axis)?, inputs[3].dim(1 - axis)?);
    let unit =
        if inputs[3].dtype() == DType::F32 { f64::from(f32::EPSILON) } else { f64::EPSILON } / 2.0;
    let samples = SAMPLES.min(batch);
    for system in (0..samples).map(|sample| sample * (batch - 1) / (samples - 1).max(1)) {
        let line = |tensor: &Tensor| -> Result<Vec<f64>> {
            let own = tensor.narrow(1 - axis, system.min(tensor.dim(1 - axis)? - 1), 1)?;
            // Candle would bring the whole storage of a contiguous view to the host.
            Ok(own.force_contiguous()?.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?)
        };
        let lines = inputs.iter().chain(outputs).map(line).collect::<Result<Vec<_>>>()?;
        let [lower, diag, upper, b, x, gradients @ ..] = &lines[..] else {
            anyhow::bail!("no solution")
        };
        let (lower, upper) = (&lower[1..], &upper[..m - 1]);
        let ratio = residual([lower, diag, upper], x, b) / unit;
        ensure!(ratio < 30.0, "system {system} has the accuracy ratio {ratio}");
        if let [of_lower, of_diag, of_upper, h] = gradients {
            let ratio = residual([upper, diag, lower], h, &vec![1.0; m]) / unit;
            let is_product =
                |got: f64, h: f64, x: f64| (got + h * x).abs() <= 2.0 * unit * got.abs();
            let fits = |i: usize| {
                is_product(of_diag[i], h[i], x[i])
                    && (i == 0
                        || is_product(of_lower[i], h[i], x[i - 1])
                            && is_product(of_upper[i - 1], h[i - 1], x[i]))
            };
            ensure!(ratio < 30.0 && (0..m).all(fits), "system {system} has a wrong gradient");
        }
    }
    Ok(())
}

/// `|b - Ax| / (|A| |x|)` in the 1-norm, for off-diagonals of length m - 1.
fn residual([lower, diag, upper]: [&[f64]; 3], x: &[f64], b: &[f64]) -> f64 {
    let at = |values: &[f64], i: usize| values.get(i).copied().unwrap_or(0.0);
    let (mut residual, mut norm, mut size) = (0.0, 0f64, 0.0);
    for i in 0..x.len() {
        let above = i.wrapping_sub(1);
        residual +=
            (b[i] - at(lower, above) * at(x, above) - diag[i] * x[i] - at(upper, i) * at(x, i + 1))
                .abs();
        norm = norm.max(at(upper, above).abs() + diag[i].abs() + at(lower, i).abs());
        size += x[i].abs();
    }
    residual / norm / size
}
