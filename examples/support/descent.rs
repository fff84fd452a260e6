//! Gradient descent that finds its own step size and runs until it has converged.

use anyhow::{Result, bail, ensure};
use candle_core::{Tensor, Var};
use indicatif::{ProgressBar, ProgressStyle};

const MAX_STEPS: usize = 20_000;

fn dot(a: &Tensor, b: &Tensor) -> Result<f64> {
    Ok((a * b)?.sum_all()?.to_scalar()?)
}

/// Minimizes an F64 `loss` in `parameters`, until the gradient's norm is below `tolerance` or no
/// step lowers the loss. Returns the loss, and shows it through `describe` on the way.
///
/// Each step's length comes from the last change of the gradient (Barzilai and Borwein), and is
/// halved until the loss falls. A loss that is NaN counts as a step too far.
pub fn minimize(
    parameters: &Var,
    tolerance: f64,
    loss: impl Fn(&Tensor) -> Result<Tensor>,
    describe: impl Fn(f64) -> String,
) -> Result<f64> {
    let evaluate = || -> Result<(f64, Tensor)> {
        let loss = loss(parameters)?;
        let Some(gradient) = loss.backward()?.remove(parameters) else {
            bail!("the loss ignores its parameters")
        };
        Ok((loss.to_scalar()?, gradient.detach()))
    };
    let progress =
        ProgressBar::no_length().with_style(ProgressStyle::with_template("{spinner} {msg}")?);
    let (mut value, mut gradient) = evaluate()?;
    let mut rate = 1.0f64;
    for step in 0..MAX_STEPS {
        let slope = dot(&gradient, &gradient)?;
        ensure!(
            value.is_finite() && slope.is_finite(),
            "the data do not determine the model: the loss is {value}"
        );
        let report = format!("step {step}: {}", describe(value));
        if step == 0 || step.is_power_of_two() {
            progress.suspend(|| println!("{report}"));
        }
        progress.set_message(report);
        if slope.sqrt() <= tolerance {
            progress.finish_and_clear();
            return Ok(value);
        }

        let start = parameters.detach().copy()?;
        rate = rate.min(1.0 / slope.sqrt());
        let (next_value, next_gradient) = loop {
            if rate * slope.sqrt() < 1e-12 {
                parameters.set(&start)?;
                progress.finish_and_clear();
                return Ok(value);
            }
            parameters.set(&(&start - (&gradient * rate)?)?)?;
            match evaluate()? {
                next if next.0 < value - 1e-4 * rate * slope => break next,
                _ => rate /= 2.0,
            }
        };
        let curvature = slope - dot(&gradient, &next_gradient)?;
        rate *= if curvature > 0.0 { slope / curvature } else { 4.0 };
        (value, gradient) = (next_value, next_gradient);
    }
    bail!("no convergence in {MAX_STEPS} steps")
}
