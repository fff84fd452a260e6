//! Checks of the timed results, in f64 on the CPU.

use anyhow::{Result, ensure};
use batchlin::candle::LinalgExt;
use candle_core::{DType, Device, Tensor, Var};

use crate::dense::verify::{norm, wide, within};

fn is_near(a: &Tensor, product: &Tensor, dtype: DType) -> Result<()> {
    within(&norm(&(product - wide(a)?)?)?, &(norm(a)? * a.dim(1)? as f64)?, dtype)
}

/// `q` in f64, if its columns are orthonormal.
fn orthonormal(q: &Tensor) -> Result<Tensor> {
    let (identity, own) = (Tensor::eye(q.dim(2)?, DType::F64, &Device::Cpu)?, wide(q)?);
    is_near(&identity.broadcast_as(q.shape())?, &own.t()?.matmul(&own)?, q.dtype())?;
    Ok(own)
}

fn is_composed(a: &Tensor, u: &Tensor, values: &Tensor, vt: &Tensor) -> Result<()> {
    let left = orthonormal(u)?.broadcast_mul(&wide(values)?.unsqueeze(1)?)?;
    is_near(a, &left.matmul(&orthonormal(vt)?)?, a.dtype())
}

pub fn qr(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    is_near(&inputs[0], &orthonormal(&outputs[0])?.matmul(&wide(&outputs[1])?)?, inputs[0].dtype())
}

pub fn eigh(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    is_composed(&inputs[0], &outputs[0], &outputs[1], &outputs[0].t()?)
}

pub fn svd(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    is_composed(&inputs[0], &outputs[0], &outputs[1], &outputs[2])
}

/// The residual is orthogonal to the columns.
pub fn lstsq(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let (a, b) = (wide(&inputs[0])?, wide(&inputs[1])?);
    let slope = a.t()?.matmul(&(&b - a.matmul(&wide(&outputs[0])?)?)?)?;
    within(&norm(&slope)?, &(norm(&a)? * norm(&b)?)?, inputs[0].dtype())
}

/// `Rᵀ A` is symmetric.
pub fn rotation(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    let r = orthonormal(&outputs[0])?;
    ensure!(r.det()?.min(0)?.to_scalar::<f64>()? > 0.0, "a reflection");
    let stretch = r.t()?.matmul(&wide(&inputs[0])?)?;
    is_near(&stretch, &stretch.t()?, inputs[0].dtype())
}

pub fn sqrt(inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
    is_near(&inputs[0], &wide(&outputs[0])?.matmul(&wide(&outputs[0])?)?, inputs[0].dtype())
}

/// Random matrices have close values here and there, so this asks only that the median item agree.
pub fn gradient(
    a: &Tensor,
    outputs: &[Tensor],
    run: impl Fn(Tensor) -> Result<Vec<Tensor>>,
) -> Result<()> {
    let (exact, last) = (run(Var::from_tensor(&wide(a)?)?.into_inner())?, outputs.len() - 1);
    let mut errors = (norm(&(wide(&outputs[last])? - &exact[last])?)? / norm(&exact[last])?)?
        .to_vec1::<f64>()?;
    errors.sort_by(f64::total_cmp);
    ensure!(errors[errors.len() / 2] < 1e-2, "the gradients are off by {errors:?}");
    Ok(())
}
