//! Tridiagonal solves, products and determinants.

use anyhow::Result;
use batchlin::Method;
use candle_core::{DType, Device, Tensor};
use rand::rngs::StdRng;

#[cfg(feature = "burn")]
use crate::frameworks::Burn;
use crate::frameworks::Case;
use crate::kit::uniform;

check_everywhere!(cases);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Task {
    Solve(Method),
    Product,
    LogDet,
}

/// How the operands' last two dims hold the systems.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    /// Along the last dim, with off-diagonals of length m - 1.
    Short,
    /// Three side by side, which share constant off-diagonals.
    Interleaved,
    Periodic,
    /// Periodic too, with the parts in the last dim.
    Complex,
}

fn cases() -> Vec<(Task, Form)> {
    let (solve, forms) = (
        Task::Solve(Method::Auto),
        [Form::Short, Form::Interleaved, Form::Periodic, Form::Complex],
    );
    [
        &forms.map(|form| (solve, form))[..],
        &forms.map(|form| (Task::Product, form)),
        &[
            (Task::LogDet, Form::Short),
            (Task::LogDet, Form::Interleaved),
            (Task::Solve(Method::Thomas), Form::Periodic),
        ],
    ]
    .concat()
}

/// Applies a case to either framework's builder, which then takes the last operand.
macro_rules! configured {
    ($case:expr, $matrices:expr) => {{
        let matrices =
            $matrices.method(if let Task::Solve(method) = $case.0 { method } else { Method::Auto });
        match $case.1 {
            Form::Short => matrices,
            Form::Interleaved => matrices.along(2),
            Form::Periodic => matrices.periodic(),
            Form::Complex => matrices.periodic().complex(),
        }
    }};
}

impl Case for (Task, Form) {
    /// The diagonal comes first, and the vector last.
    fn operands(
        self,
        rng: &mut StdRng,
        m: usize,
        batches: &[[usize; 2]; 4],
    ) -> Result<Vec<Tensor>> {
        let (full, beside) = match self.1 {
            Form::Short => ([1, m], [1, m.max(2) - 1]),
            Form::Interleaved => ([m, 3], [1, 1]),
            Form::Periodic => ([1, m], [1, m]),
            Form::Complex => ([m, 2], [m, 2]),
        };
        let shapes = [full, beside, beside, full]
            .into_iter()
            .zip(batches)
            .take(if self.0 == Task::LogDet { 3 } else { 4 });
        let mut operands = shapes
            .map(|(own, batch)| uniform(rng, &[*batch, own].concat(), DType::F64, &Device::Cpu))
            .collect::<Result<Vec<_>>>()?;
        operands[0] = (&operands[0] + 4.0)?;
        Ok(operands)
    }

    fn sizes(self) -> Vec<usize> {
        vec![19, 2, 300, 1, 3, 75]
    }

    fn make_singular(self, operands: &mut [Tensor]) -> Result<()> {
        let keep = Tensor::new(&[1f64, 0., 1., 1.], &Device::Cpu)?.reshape((1, 4, 1, 1))?;
        for band in &mut operands[..3] {
            *band = band.broadcast_mul(&keep)?;
        }
        Ok(())
    }

    fn roundings(self, _: usize) -> f64 {
        30.0
    }

    fn terms(self) -> f64 {
        0.25
    }

    fn candle(self, operands: &[Tensor]) -> candle_core::Result<Tensor> {
        let matrices = configured!(
            self,
            batchlin::candle::Tridiagonal::new(&operands[1], &operands[0], &operands[2])
        );
        match self.0 {
            Task::Solve(_) => matrices.solve(&operands[3]),
            Task::Product => matrices.matvec(&operands[3]),
            Task::LogDet => Ok(matrices.slogdet()?.1),
        }
    }

    #[cfg(feature = "burn")]
    fn burn(self, operands: Vec<Burn>) -> Burn {
        let operand = |at: usize| operands[at].clone();
        let matrices =
            configured!(self, batchlin::burn::Tridiagonal::new(operand(1), operand(0), operand(2)));
        match self.0 {
            Task::Solve(_) => matrices.solve(operand(3)),
            Task::Product => matrices.matvec(operand(3)),
            Task::LogDet => matrices.slogdet().1,
        }
    }
}
