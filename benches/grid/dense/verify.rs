//! Checks of the timed results, in f64 on the CPU, on items from all over the batch.

use anyhow::{Result, ensure};
use batchlin::candle::{LinalgExt, Lu};
use candle_core::{DType, Device, Tensor, Var};

/// Takes samples of the inputs and of the outputs.
pub type Check = fn(&[Tensor], &[Tensor]) -> Result<()>;

/// Up to 64 items of each tensor, the first and last among them.
pub fn sample(tensors: &[Tensor], n: usize) -> Result<Vec<Tensor>> {
    let pick = |tensor: &Tensor| {
        let (batch, tensor) = (tensor.dim(0)?, tensor.detach());
        let count = batch.min(if n > 100 { 3 } else { 64 });
        let items = (0..count).map(|i| tensor.narrow(0, i * (batch - 1) / (count - 1).max(1), 1));
        Tensor::cat(&items.collect::<Result<Vec<_>, _>>()?, 0)?
            .contiguous()?
            .to_device(&Device::Cpu)
    };
    Ok(tensors.iter().map(pick).collect::<Result<_, _>>()?)
}

pub fn wide(x: &Tensor) -> Result<Tensor> {
    Ok(x.to_dtype(DType::F64)?)
}

pub fn norm(x: &Tensor) -> Result<Tensor> {
    Ok(wide(x)?.abs()?.sum(1)?.max(1)?)
}

/// LAPACK's test: `error / (scale × u)` is below 30 for every item.
pub fn within(error: &Tensor, scale: &Tensor, dtype: DType) -> Result<()> {
    let unit = if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() } / 2.0;
    let ratios = (error / (scale * unit)?)?.to_vec1::<f64>()?;
    ensure!(ratios.iter().all(|&ratio| ratio < 30.0), "accuracy ratios {ratios:?}");
    Ok(())
}

fn solves(a: &Tensor, x: &Tensor, b: &Tensor) -> Result<()> {
    let residual = (wide(b)? - wide(a)?.contiguous()?.matmul(&wide(x)?)?)?;
    within(&norm(&residual)?, &(norm(a)? * norm(x)?)?, x.dtype())
}

pub fn lu(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let (p, l, u) = Lu::from_parts(&wide(&outputs[0])?, &outputs[1])?.unpack()?;
    let residual = (p.matmul(&l.matmul(&u)?)? - wide(&inputs[0])?)?;
    within(&norm(&residual)?, &(norm(&inputs[0])? * p.dim(1)? as f64)?, inputs[0].dtype())
}

pub fn solve(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    solves(&inputs[0], &outputs[0], &inputs[1])
}

pub fn product(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let (a, b) =
        (&inputs[0], &inputs[1].broadcast_add(&outputs[0].narrow(1, 0, 1)?.zeros_like()?)?);
    let error = (wide(a)?.contiguous()?.matmul(&wide(b)?)? - wide(&outputs[0])?)?;
    within(&norm(&error)?, &(norm(a)? * norm(b)?)?, a.dtype())
}

pub fn product_grad(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let ones = outputs[0].ones_like()?;
    product(inputs, outputs)?;
    product(&[ones.clone(), inputs[1].t()?], &outputs[1..])?;
    product(&[inputs[0].t()?, ones], &outputs[2..])
}

pub fn cholesky(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let l = wide(&outputs[0])?;
    let residual = (l.matmul(&l.t()?)? - wide(&inputs[0])?)?;
    within(&norm(&residual)?, &(norm(&inputs[0])? * l.dim(1)? as f64)?, inputs[0].dtype())
}

/// `dA = dL Lᵀ + L dLᵀ`, so the lower triangle of `2 gA L` is `gL`, which is ones.
pub fn cholesky_grad(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    cholesky(inputs, outputs)?;
    let (l, grad) = (wide(&outputs[0])?, wide(&outputs[1])?);
    let lower = Tensor::tril2(l.dim(1)?, DType::F64, &Device::Cpu)?;
    let error = grad.matmul(&l)?.affine(2.0, -1.0)?.broadcast_mul(&lower)?;
    let scale = ((norm(&grad)? * norm(&l)?)? * condition(&l)?)?;
    within(&norm(&error)?, &scale, inputs[0].dtype())
}

pub fn cholesky_solve_grad(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let [x, grad_a, grad_b] = outputs else { anyhow::bail!("three outputs") };
    solves(&inputs[0], x, &inputs[1])?;
    solves(&inputs[0], grad_b, &x.ones_like()?)?;
    let outer = wide(grad_b)?.matmul(&wide(x)?.t()?)?;
    let error = (wide(grad_a)? + ((&outer + outer.t()?)? * 0.5)?)?;
    within(&norm(&error)?, &norm(&outer)?, x.dtype())
}

pub fn inv(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let identity = Tensor::eye(inputs[0].dim(1)?, DType::F64, &Device::Cpu)?;
    solves(&inputs[0], &outputs[0], &identity.broadcast_as(inputs[0].shape())?)
}

pub fn unit_lower(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let n = inputs[0].dim(1)?;
    let identity = Tensor::eye(n, DType::F64, &Device::Cpu)?;
    let below = (Tensor::tril2(n, DType::F64, &Device::Cpu)? - &identity)?;
    solves(
        &wide(&inputs[0])?.broadcast_mul(&below)?.broadcast_add(&identity)?,
        &outputs[0],
        &inputs[1],
    )
}

/// The condition number, by which errors in anything but a residual grow.
fn condition(a: &Tensor) -> Result<Tensor> {
    Ok(wide(a)?.lu()?.rcond()?.recip()?)
}

pub fn slogdet(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let (sign, log) = wide(&inputs[0])?.slogdet()?;
    let error = ((wide(&outputs[0])? - sign)?.abs()? + (wide(&outputs[1])? - &log)?.abs()?)?;
    within(&error, &(condition(&inputs[0])? + log.abs()?)?, inputs[0].dtype())
}

pub fn solve_grad(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let [x, grad_a, grad_b] = outputs else { anyhow::bail!("three outputs") };
    solves(&inputs[0], x, &inputs[1])?;
    solves(&inputs[0].t()?, grad_b, &x.ones_like()?)?;
    let error = (wide(grad_a)? + wide(grad_b)?.matmul(&wide(x)?.t()?)?)?;
    within(&norm(&error)?, &norm(grad_a)?, x.dtype())
}

pub fn lu_grad(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let a = Var::from_tensor(&wide(&inputs[0])?)?;
    let packed = a.lu()?.packed().clone();
    // Rounding may choose another pivot in f64, and the gradients of other factors do not compare.
    let same = norm(&(&packed - wide(&outputs[0])?)?)?
        .lt(&(norm(&packed)? * 1e-2)?)?
        .to_dtype(DType::F64)?;
    ensure!(same.mean(0)?.to_scalar::<f64>()? > 0.5, "the factors differ");
    let Some(exact) = packed.backward()?.remove(&a) else { anyhow::bail!("no gradient") };
    let error = (norm(&(wide(&outputs[1])? - &exact)?)? * same)?;
    within(&error, &(norm(&exact)? * condition(&inputs[0])?)?, inputs[0].dtype())
}

pub fn permutation(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    for (pivots, given) in inputs[0].to_vec2::<u32>()?.iter().zip(outputs[0].to_vec2::<u32>()?) {
        let mut order: Vec<_> = (0..pivots.len() as u32).collect();
        pivots.iter().enumerate().for_each(|(step, &pivot)| order.swap(step, pivot as usize));
        ensure!(order == given, "pivots {pivots:?} gave {given:?}");
    }
    Ok(())
}
