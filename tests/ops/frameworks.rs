//! A case, and the way from its numbers through a framework and back.

use std::fmt::Debug;

use anyhow::{Context, Result};
use candle_core::{DType, Device, Tensor};
use rand::rngs::StdRng;

use crate::kit::{tensor, values, variable};

/// Every operand has two batch dims, and two of its own.
#[cfg(feature = "burn")]
pub type Burn = burn::tensor::Tensor<4>;

/// One way to call an operation.
pub trait Case: Copy + Debug + Send + Sync {
    /// Well-conditioned F64 operands of size `n` on the CPU, each with its own batch dims.
    fn operands(self, rng: &mut StdRng, n: usize, batches: &[[usize; 2]; 4])
    -> Result<Vec<Tensor>>;
    /// Sizes in every regime of the kernels, those that differ most first.
    fn sizes(self) -> Vec<usize>;
    /// Makes the second item of the first operands singular.
    fn make_singular(self, operands: &mut [Tensor]) -> Result<()>;
    /// The error that results and gradients may have in F32, in roundings of their largest entry.
    fn roundings(self, n: usize) -> f64;
    /// The size of the terms in a result or a gradient that may cancel to less, or else 0.
    fn terms(self) -> f64;
    /// Whether Candle can go backward through its gradients.
    fn has_second_derivatives(self) -> bool {
        true
    }

    fn candle(self, operands: &[Tensor]) -> candle_core::Result<Tensor>;
    #[cfg(feature = "burn")]
    fn burn(self, operands: Vec<Burn>) -> Burn;
}

/// A result, and the gradient of each operand in a weighted sum of it.
pub struct Outcome {
    pub result: Vec<f64>,
    pub gradients: Vec<Vec<f64>>,
}

/// A device of either framework.
pub trait Subject: Sync {
    /// How many of a case's sizes to try. Each compiles kernels, which some runtimes do slowly.
    fn breadth(&self) -> usize;
    /// The dtypes that it has. F32 is always among them.
    fn dtypes(&self) -> Vec<DType>;
    /// Whether it can try all of them.
    fn is_thorough(&self) -> bool {
        self.breadth() == usize::MAX
    }
    /// F32, and F64 if it has that.
    fn floats(&self) -> Vec<DType> {
        self.dtypes().into_iter().filter(|dtype| dtype.size_in_bytes() > 2).collect()
    }
    /// The result of a case on operands from the CPU that want no gradient.
    fn forward(&self, case: impl Case, operands: &[Tensor]) -> Result<Vec<f64>>;
    /// Runs a case on operands from the CPU, with the `weights` for that many entries.
    fn run(
        &self,
        case: impl Case,
        operands: &[Tensor],
        weights: &dyn Fn(usize) -> Vec<f64>,
    ) -> Result<Outcome>;
}

const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::BF16];

pub fn variables(operands: &[Tensor], device: &Device) -> Result<Vec<Tensor>> {
    operands.iter().map(|operand| variable(&operand.to_device(device)?)).collect()
}

pub fn gradients(loss: &Tensor, variables: &[Tensor]) -> Result<Vec<Tensor>> {
    let all = loss.backward()?;
    variables.iter().map(|variable| all.get(variable).cloned().context("no gradient")).collect()
}

impl Subject for Device {
    fn breadth(&self) -> usize {
        usize::MAX
    }

    fn dtypes(&self) -> Vec<DType> {
        DTYPES.into()
    }

    fn forward(&self, case: impl Case, operands: &[Tensor]) -> Result<Vec<f64>> {
        let own: Vec<_> = operands.iter().map(|x| x.to_device(self)).collect::<Result<_, _>>()?;
        values(&case.candle(&own)?)
    }

    fn run(
        &self,
        case: impl Case,
        operands: &[Tensor],
        weights: &dyn Fn(usize) -> Vec<f64>,
    ) -> Result<Outcome> {
        let variables = variables(operands, self)?;
        let result = case.candle(&variables)?;
        let weights = tensor(weights(result.elem_count()), result.shape(), result.dtype(), self)?;
        // On CUDA, Candle cannot start a backward pass from an empty tensor.
        let loss = match result.elem_count() {
            0 => Tensor::cat(&[result.reshape(0)?, Tensor::zeros(1, result.dtype(), self)?], 0)?,
            _ => (&result * weights)?,
        };
        let gradients = gradients(&loss, &variables)?;
        Ok(Outcome {
            result: values(&result)?,
            gradients: gradients.iter().map(values).collect::<Result<_>>()?,
        })
    }
}

#[cfg(feature = "burn")]
mod in_burn {
    use burn::tensor::{DType as Theirs, Device, TensorData};

    use super::*;

    fn theirs(dtype: DType) -> Theirs {
        match dtype {
            DType::F16 => Theirs::F16,
            DType::BF16 => Theirs::BF16,
            DType::F32 => Theirs::F32,
            _ => Theirs::F64,
        }
    }

    fn of(values: Vec<f64>, dims: &[usize], dtype: Theirs, device: &Device) -> Burn {
        Burn::from_data(
            TensorData::new(values, dims.to_vec()).convert_dtype(dtype),
            (device, dtype),
        )
    }

    fn copy(x: &Tensor, device: &Device) -> Result<Burn> {
        Ok(of(values(x)?, x.dims(), theirs(x.dtype()), device))
    }

    fn numbers(x: Burn) -> Vec<f64> {
        if x.dims().contains(&0) { vec![] } else { x.into_data().iter().collect() }
    }

    impl Subject for Device {
        fn forward(&self, case: impl Case, operands: &[Tensor]) -> Result<Vec<f64>> {
            Ok(numbers(case.burn(operands.iter().map(|x| copy(x, self)).collect::<Result<_>>()?)))
        }

        fn breadth(&self) -> usize {
            if *self == Self::flex() { usize::MAX } else { 3 }
        }

        fn dtypes(&self) -> Vec<DType> {
            DTYPES.into_iter().filter(|&dtype| self.supports_dtype(theirs(dtype))).collect()
        }

        fn run(
            &self,
            case: impl Case,
            operands: &[Tensor],
            weights: &dyn Fn(usize) -> Vec<f64>,
        ) -> Result<Outcome> {
            let device = &self.clone().autodiff();
            let variable = |x: &Tensor| Ok(copy(x, device)?.require_grad());
            let variables = operands.iter().map(variable).collect::<Result<Vec<_>>>()?;
            let result = case.burn(variables.clone());
            let weights =
                of(weights(result.shape().num_elements()), &result.dims(), result.dtype(), device);
            let all = (result.clone() * weights).backward();
            let gradient = |x: &Burn| {
                let gradient = x.grad(&all).context("no gradient")?;
                anyhow::ensure!((gradient.dims(), gradient.dtype()) == (x.dims(), x.dtype()));
                Ok(numbers(gradient))
            };
            Ok(Outcome {
                gradients: variables.iter().map(gradient).collect::<Result<_>>()?,
                result: numbers(result),
            })
        }
    }
}
