//! The timed calls.

use anyhow::{Context, Result, bail};
use batchlin::Triangle;
use batchlin::candle::{LinalgExt, Product};
use candle_core::{Device, Tensor, Var};

use super::{faer_peer, verify};
use crate::case::{Case, Work, uniform};

/// The output, and then the gradients of its sum for `inputs`: Candle starts from ones.
fn gradients(output: Tensor, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let mut grads = output.backward()?;
    let grads = inputs.iter().map(|input| grads.remove(input).context("no gradient"));
    [Ok(output)].into_iter().chain(grads).collect()
}

type Run = fn(&[Tensor]) -> Result<Vec<Tensor>>;

pub fn prepare(case: &Case, device: &Device) -> Result<Work> {
    let (n, op) = (case.size, case.op.trim_start_matches("small_").trim_start_matches("one_"));
    let random = |cols| uniform(&[case.batch, n, cols], case.dtype, device);
    let variable = |cols| Ok::<_, anyhow::Error>(Var::from_tensor(&random(cols)?)?.into_inner());
    let positive = || {
        let (w, identity) = (random(n)?, Tensor::eye(n, case.dtype, device)?);
        anyhow::Ok(Product::new(&w, &w).transpose_b().plus(&identity).compute()?)
    };
    let (inputs, run, verify): (_, Run, verify::Check) = match op {
        "lu" | "tall_lu" | "wide_lu" => {
            let run: Run = |x| {
                x[0].lu()
                    .map(|lu| vec![lu.packed().clone(), lu.pivots().clone(), lu.info().clone()])
                    .map_err(Into::into)
            };
            let long = |name| if op == name { 4 * n } else { n };
            let shape = [case.batch, long("tall_lu"), long("wide_lu")];
            (vec![uniform(&shape, case.dtype, device)?], run, verify::lu)
        }
        "solve" => (vec![random(n)?, random(1)?], |x| Ok(vec![x[0].solve(&x[1])?]), verify::solve),
        "inv" => (vec![random(n)?], |x| Ok(vec![x[0].inv()?]), verify::inv),
        "slogdet" => {
            (vec![random(n)?], |x| Ok(<[_; 2]>::from(x[0].slogdet()?).into()), verify::slogdet)
        }
        "solve_grad" => (
            vec![variable(n)?, variable(1)?],
            |x| gradients(x[0].solve(&x[1])?, x),
            verify::solve_grad,
        ),
        "lu_grad" => {
            (vec![variable(n)?], |x| gradients(x[0].lu()?.packed().clone(), x), verify::lu_grad)
        }
        "bmm" | "matvec" => {
            let inputs = vec![random(n)?, random(if op == "bmm" { n } else { 1 })?];
            (inputs, |x| Ok(vec![x[0].bmm(&x[1])?]), verify::product)
        }
        "bmm_ta" | "bmm_tb" => {
            let mut inputs = vec![random(n)?, random(n)?];
            let turned = &mut inputs[usize::from(op == "bmm_tb")];
            *turned = turned.t()?;
            (inputs, |x| Ok(vec![x[0].bmm(&x[1])?]), verify::product)
        }
        "bmm_shared" => {
            let inputs = vec![random(n)?, uniform(&[1, n, n], case.dtype, device)?];
            (inputs, |x| Ok(vec![x[0].bmm(&x[1])?]), verify::product)
        }
        "bmm_grad" => (
            vec![variable(n)?, variable(n)?],
            |x| gradients(x[0].bmm(&x[1])?, x),
            verify::product_grad,
        ),
        "cholesky_grad" => (
            vec![Var::from_tensor(&positive()?)?.into_inner()],
            |x| gradients(x[0].cholesky()?.l().clone(), x),
            verify::cholesky_grad,
        ),
        "cholesky_solve_grad" => (
            vec![Var::from_tensor(&positive()?)?.into_inner(), variable(1)?],
            |x| gradients(x[0].cholesky()?.solve(&x[1])?, x),
            verify::cholesky_solve_grad,
        ),
        "cholesky" => {
            (vec![positive()?], |x| Ok(vec![x[0].cholesky()?.l().clone()]), verify::cholesky)
        }
        "cholesky_solve" => (
            vec![positive()?, random(1)?],
            |x| Ok(vec![x[0].cholesky()?.solve(&x[1])?]),
            verify::solve,
        ),
        "permutation" => {
            let pivots = random(n)?.lu()?.pivots().clone();
            (
                vec![pivots],
                |x| Ok(vec![x[0].pivots_to_permutation(x[0].dim(1)?)?]),
                verify::permutation,
            )
        }
        "triangular_64" | "triangular_128" => {
            let inputs = vec![
                (random(n)? / n as f64)?,
                random(if op == "triangular_64" { 64 } else { 128 })?,
            ];
            (
                inputs,
                |x| Ok(vec![x[0].solve_triangular(&x[1], Triangle::UnitLower)?]),
                verify::unit_lower,
            )
        }
        _ => bail!("no operation {op}"),
    };
    let mut native_peers = Vec::new();
    if device.is_cpu() && op == case.op {
        native_peers.extend(faer_peer::prepare(op, &inputs)?.map(|run| ("faer", run)));
    }
    if matches!(op, "bmm" | "matvec") {
        let x = inputs.clone();
        native_peers.push(("candle", Box::new(move || Ok(x[0].matmul(&x[1]).map(drop)?))));
    }
    let (for_run, for_check) = (inputs.clone(), inputs.clone());
    Ok(Work {
        inputs,
        run: Box::new(move || run(&for_run)),
        verify: Box::new(move |outputs| {
            verify(&verify::sample(&for_check, n)?, &verify::sample(outputs, n)?)
        }),
        native_peers,
    })
}
