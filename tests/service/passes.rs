//! Backward passes over tensors so large that their gradients go straight from node to node.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use batchlin::candle::{LinalgExt, Product, Tridiagonal, grad};
use candle_core::backend::BackendStorage;
use candle_core::{CpuStorage, CudaStorage, CustomOp1, Device, Layout, Shape, Tensor, Var};

use crate::work::{bits, uniform};

on_every_device!(
    a_large_batch_has_the_gradients_of_its_parts,
    and_their_second_derivatives,
    a_pass_that_fails_leaves_nothing_for_the_next,
    passes_inside_a_pass_keep_their_gradients_apart,
    a_summed_gradient_is_still_guarded,
);

/// Just large enough. A half of it is not.
fn weights(device: &Device) -> Result<Var> {
    let count = if device.is_cpu() { 1 << 13 } else { 1 << 18 };
    Ok(Var::from_tensor(&(uniform(1, &[count, 4, 4], device)? * 0.3)?)?)
}

/// Its variable and its results are each used several times, by our ops and by Candle's. A pass meets
/// `between` while gradients of both are on their way.
fn model(w: &Tensor, between: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let identity = Tensor::eye(4, w.dtype(), w.device())?;
    let a = Product::new(w, w).transpose_b().plus(&identity).compute()?;
    let x = a.cholesky()?.solve(w)?;
    let y = Product::new(&between(x.tanh()?)?, w).plus(&x).compute()?;
    let z = Tridiagonal::new(w, &(&a + 3.0)?, w).solve(&y)?;
    Ok((z.bmm(&x)?.squared_norm()? + a.lu()?.slogdet()?.1)?.add(&y.sum((1, 2))?)?)
}

fn gradient(loss: &Tensor, w: &Tensor) -> Result<Tensor> {
    loss.backward()?.remove(w).context("no gradient")
}

fn agrees_with_its_halves(w: &Var, of: impl Fn(&Tensor) -> Result<Tensor>) -> Result<()> {
    let half = |w: &Tensor| of(Var::from_tensor(w)?.as_tensor());
    let halves = w.detach().chunk(2, 0)?.iter().map(half).collect::<Result<Vec<_>>>()?;
    let (got, expected) = (of(w)?.detach(), Tensor::cat(&halves, 0)?.detach());
    let close = (got - &expected)?.abs()?.le(&expected.abs()?.affine(1e-4, 1e-4)?)?;
    ensure!(close.min_all()?.to_scalar::<u8>()? == 1);
    Ok(())
}

fn a_large_batch_has_the_gradients_of_its_parts(device: &Device) -> Result<()> {
    agrees_with_its_halves(&weights(device)?, |w| gradient(&model(w, Ok)?, w))
}

fn and_their_second_derivatives(device: &Device) -> Result<()> {
    crate::support::with_second_derivatives(|| {
        agrees_with_its_halves(&weights(device)?, |w| {
            let loss = model(w, Ok)?;
            gradient(&(grad(&loss, &[w])?[0].squared_norm()? + loss)?, w)
        })
    })
}

/// The identity, which calls a function on the way back.
struct Hook<F>(F);

impl<F: Fn() -> Result<()>> CustomOp1 for Hook<F> {
    fn name(&self) -> &'static str {
        "hook"
    }

    fn cpu_fwd(&self, x: &CpuStorage, at: &Layout) -> candle_core::Result<(CpuStorage, Shape)> {
        Ok((x.try_clone(at)?, at.shape().clone()))
    }

    fn cuda_fwd(&self, x: &CudaStorage, at: &Layout) -> candle_core::Result<(CudaStorage, Shape)> {
        Ok((x.try_clone(at)?, at.shape().clone()))
    }

    fn bwd(&self, _: &Tensor, _: &Tensor, grad: &Tensor) -> candle_core::Result<Option<Tensor>> {
        self.0().map_err(candle_core::Error::msg)?;
        Ok(Some(grad.clone()))
    }
}

fn a_pass_that_fails_leaves_nothing_for_the_next(device: &Device) -> Result<()> {
    let (w, failed) = (weights(device)?, AtomicBool::new(false));
    let once = move || {
        ensure!(failed.swap(true, Ordering::Relaxed), "the first pass fails");
        Ok(())
    };
    let expected = gradient(&model(&w, Ok)?, &w)?;
    let loss = model(&w, |x| Ok(x.apply_op1(Hook(once))?))?;
    ensure!(loss.backward().is_err());
    ensure!(bits(&[gradient(&loss, &w)?])? == bits(&[expected])?);
    Ok(())
}

fn passes_inside_a_pass_keep_their_gradients_apart(device: &Device) -> Result<()> {
    let (w, seen) = (weights(device)?, Arc::new(Mutex::new(Vec::new())));
    let (other, variable, inner) = (model(&w, Ok)?, w.clone(), seen.clone());
    let expected = gradient(&other, &w)?;
    // As when rayon starts another task on this thread, or on another meanwhile.
    let nested = move || {
        // Each thread has its own stream.
        let pass = || {
            let gradient = gradient(&other, &variable)?;
            anyhow::Ok(gradient.to_device(&Device::Cpu)?)
        };
        let both = [pass()?, std::thread::scope(|scope| scope.spawn(pass).join()).unwrap()?];
        inner.lock().unwrap().extend(both);
        Ok(())
    };
    let outer = gradient(&model(&w, |x| Ok(x.apply_op1(Hook(nested))?))?, &w)?;
    seen.lock().unwrap().push(outer);
    ensure!(bits(&seen.lock().unwrap())? == bits(&vec![expected; 3])?);
    Ok(())
}

fn a_summed_gradient_is_still_guarded(device: &Device) -> Result<()> {
    let w = weights(device)?;
    let slope = gradient(&w.bmm(&w)?.bmm(&w)?, &w)?;
    ensure!(slope.backward().is_err_and(|error| error.to_string().contains("second derivative")));
    Ok(())
}
