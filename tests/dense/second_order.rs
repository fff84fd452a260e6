//! A gradient that is differentiated again is complete, or an error.

use anyhow::{Result, ensure};
use batchlin::Triangle;
use batchlin::candle::{LinalgExt, Lu, Tridiagonal, grad};
use candle_core::{DType, Device, Tensor, Var};

use crate::kit::*;
use crate::support::with_second_derivatives;

on_every_device!(
    a_detached_gradient_refuses_to_go_backward,
    grad_gives_a_penalty_its_second_derivative,
    grad_refuses_what_it_cannot_differentiate_again,
);

type Function = fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>;

fn factors(packed: &Tensor) -> candle_core::Result<Lu> {
    packed.detach().lu()?.with_packed(packed)
}

/// Functions of a variable and of a constant with the same values.
const FUNCTIONS: [(&str, Function); 20] = [
    ("lu", |a, _| Ok(a.lu()?.packed().clone())),
    ("solve", |a, b| a.solve(b)),
    ("right side", |b, a| a.solve(b)),
    ("vectors", |b, a| a.solve_vec(b)),
    ("shared matrix", |a, b| a.lu()?.solve_vec(b)),
    ("shared right side", |b, a| Tensor::stack(&[a, a], 0)?.solve(b)),
    ("triangle", |a, b| a.solve_triangular(b, Triangle::Lower)),
    ("inv", |a, _| a.inv()),
    ("det", |a, _| a.det()),
    ("factors' inv", |a, _| factors(a)?.inv()),
    ("factors' det", |a, _| factors(a)?.det()),
    ("factors' slogdet", |a, _| Ok(factors(a)?.slogdet()?.1)),
    ("qr", |a, _| Ok(a.qr()?.1)),
    ("svdvals", |a, _| a.svdvals()),
    ("lstsq", |a, b| a.lstsq(b)),
    ("matrix_function", |a, _| a.matrix_function(batchlin::Function::Log)),
    ("bands", |a, b| Tridiagonal::new(a, a, &b.neg()?).solve(b)),
    ("short bands", |a, b| {
        Tridiagonal::new(a, &Tensor::full(9., 3, b.device())?, a).slogdet().map(|x| x.1)
    }),
    ("bands' right side", |b, a| Tridiagonal::new(a, a, &a.neg()?).solve(b)),
    ("matvec", |a, b| Tridiagonal::new(b, a, b).matvec(a)),
];

fn a_detached_gradient_refuses_to_go_backward(device: &Device) -> Result<()> {
    each(FUNCTIONS, |(_, function)| {
        let constant = Tensor::new(&[[3f64, 1.], [0.5, 4.]], device)?;
        let a = variable(&constant)?;
        let loss = function(&a, &constant)?.sqr()?.sum_all()?;
        let slope = gradient(&loss, &a)?;
        // Behind another op, the operand's gradient is handed over as it was computed.
        let plain = gradient(&function(&(&a * 1.0)?, &constant)?.sqr()?.sum_all()?, &a)?;
        assert_close(&slope, &values(&plain)?, 1e-14);

        let error = (&loss + slope.sqr()?.sum_all()?)?.backward().unwrap_err().to_string();
        ensure!(
            error.contains("CANDLE_GRAD_DO_NOT_DETACH=1") && error.contains("`detach`"),
            "{error}"
        );
        let constant_slope = (&loss + slope.detach().sqr()?.sum_all()?)?;
        ensure!(bits(&gradient(&constant_slope, &a)?)? == bits(&slope)?);
        Ok(())
    })
}

fn grad_gives_a_penalty_its_second_derivative(device: &Device) -> Result<()> {
    with_second_derivatives(|| {
        let (a, unused) = (Var::new(&[[2f64]], device)?, Var::ones(3, DType::F32, device)?);
        let f = a.solve_vec(&Tensor::new(&[1f64], device)?)?.sum_all()?;
        let first = grad(&f, &[&a, &unused])?;
        ensure!(values(&first[0])? == [-0.25] && first[1].to_vec1::<f32>()? == [0.; 3]);
        ensure!(values(&grad(&(f + first[0].sqr()?.sum_all()?)?, &[&a])?[0])? == [-0.375]);
        Ok(())
    })
}

fn grad_refuses_what_it_cannot_differentiate_again(device: &Device) -> Result<()> {
    let a = Var::new(&[[2f64]], device)?;
    let doubled = (a.as_tensor() * 2.0)?;
    let error = grad(&doubled.det()?, &[&a, &doubled]).unwrap_err().to_string();
    ensure!(error.contains("each to be a Var, got another tensor at index 1"), "{error}");
    let error = grad(&doubled.det()?, &[&a]).unwrap_err().to_string();
    ensure!(error.contains("CANDLE_GRAD_DO_NOT_DETACH=1"), "{error}");
    Ok(())
}
