//! Sums of squares.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Tensor};
use rand::rngs::StdRng;

#[cfg(feature = "burn")]
use crate::frameworks::Burn;
use crate::frameworks::{Case, Subject};
use crate::kit::{tensor, uniform};

check_everywhere!(cases, each_matrix_has_its_own_sum);

#[derive(Clone, Copy, Debug)]
struct SquaredNorm {
    transposed: bool,
}

fn cases() -> Vec<SquaredNorm> {
    [false, true].map(|transposed| SquaredNorm { transposed }).into()
}

impl Case for SquaredNorm {
    fn operands(
        self,
        rng: &mut StdRng,
        n: usize,
        [own, ..]: &[[usize; 2]; 4],
    ) -> Result<Vec<Tensor>> {
        Ok(vec![uniform(rng, &[own[0], own[1], n, n + 1], DType::F64, &Device::Cpu)?])
    }

    fn sizes(self) -> Vec<usize> {
        vec![3, 40, 1]
    }

    fn make_singular(self, _: &mut [Tensor]) -> Result<()> {
        Ok(())
    }

    fn roundings(self, _: usize) -> f64 {
        30.0
    }

    fn terms(self) -> f64 {
        0.0
    }

    fn candle(self, operands: &[Tensor]) -> candle_core::Result<Tensor> {
        let x = operands[0].transpose(3 - usize::from(self.transposed), 3)?;
        batchlin::candle::LinalgExt::squared_norm(&x)
    }

    #[cfg(feature = "burn")]
    fn burn(self, operands: Vec<Burn>) -> Burn {
        let x = operands[0].clone().swap_dims(3 - usize::from(self.transposed), 3);
        batchlin::burn::LinalgExt::squared_norm(x)
    }
}

fn each_matrix_has_its_own_sum(subject: &impl Subject) -> Result<()> {
    for (rows, cols) in [(2, 3), (70, 90), (0, 3)] {
        let entries = (1..=3).flat_map(|item| vec![f64::from(-item); rows * cols]).collect();
        let x = [tensor(entries, (1, 3, rows, cols), DType::F32, &Device::Cpu)?];
        let got = subject.run(SquaredNorm { transposed: false }, &x, &|len| vec![1.0; len])?;
        ensure!(got.result == [1, 4, 9].map(|square| (square * rows * cols) as f64));
        ensure!(
            got.gradients[0] == [-2.0, -4.0, -6.0].map(|slope| vec![slope; rows * cols]).concat()
        );
    }
    Ok(())
}
