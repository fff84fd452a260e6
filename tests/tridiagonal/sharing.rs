//! Operands that many systems share.

use anyhow::{Context, Result, ensure};
use batchlin::candle::Tridiagonal;
use candle_core::{DType, Device, Tensor, Var};

use crate::reference::{assert_close, values};

on_every_device!(a_shared_band_gets_an_accurate_sum, a_column_is_not_taken_for_constants);

fn a_shared_band_gets_an_accurate_sum(device: &Device) -> Result<()> {
    let zero = Tensor::zeros(1, DType::F32, device)?;
    // The diagonal's shape, the right sides', and the dim of the systems.
    let shapes: [(&[usize], &[usize], usize); 4] = [
        (&[2], &[2_000_000, 2], 1),
        (&[2], &[2, 1_000_003], 0),
        (&[1], &[1500, 1501], 1),
        (&[1, 2, 1, 2], &[700, 2, 900, 2], 3),
    ];
    for (own, theirs, along) in shapes {
        let diag = Var::from_tensor(&Tensor::full(3f32, own, device)?.contiguous()?)?;
        let b = Tensor::ones(theirs, DType::F32, device)?;
        let gradients = Tridiagonal::new(&zero, &diag, &zero).along(along).solve(&b)?.backward()?;
        let slope = -((b.elem_count() / diag.elem_count()) as f64) / 9.0;
        let got = values(gradients.get(&diag).context("no gradient")?)?;
        assert_close(&got, &vec![slope; diag.elem_count()], 1e-5, theirs);
    }
    Ok(())
}

fn a_column_is_not_taken_for_constants(device: &Device) -> Result<()> {
    let (side, diag) = (Tensor::new(&[-1f64, -1.], device)?, Tensor::new(&[2f64; 3], device)?);
    let (matrix, b) =
        (Tridiagonal::new(&side, &diag, &side), Tensor::new(&[[1f64], [2.], [3.]], device)?);
    for result in [matrix.solve(&b), matrix.solve(&b.broadcast_left(4)?), matrix.matvec(&b)] {
        let error = result.unwrap_err().to_string();
        ensure!(error.contains("`along`") && error.contains("`broadcast_as`"), "{error}");
    }
    assert_close(&values(&matrix.clone().along(0).solve(&b)?)?, &[2.5, 4., 3.5], 1e-15, "along");
    let constants = values(&matrix.solve(&b.broadcast_as((3, 3))?)?)?;
    assert_close(&constants, &[1.5, 2., 1.5, 3., 4., 3., 4.5, 6., 4.5], 1e-15, "constants");
    // No one would take two constants for a column of three.
    assert_close(&values(&matrix.solve(&b.narrow(0, 0, 2)?)?)?, &constants[..6], 1e-15, "two");
    Ok(())
}
