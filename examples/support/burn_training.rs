//! What the Burn examples share: the choice of device, F64 tensors, and training by L-BFGS.

use anyhow::{Result, bail, ensure};
use burn::module::Module;
use burn::optim::{GradientsParams, LBFGSConfig, LineSearchFn};
use burn::tensor::{DType, Device, Tensor, TensorData};

const MAX_ROUNDS: usize = 500;

/// A device with autodiff, and says which. The models need `exp` and `log` in F64, which shader
/// languages lack, so of the GPU runtimes only CUDA and ROCm are taken.
pub fn device(cpu: bool) -> Device {
    let (name, device) = match cpu {
        #[cfg(feature = "burn-cuda")]
        false => ("CUDA".to_owned(), Device::cuda(0)),
        #[cfg(all(feature = "burn-rocm", not(feature = "burn-cuda")))]
        false => ("ROCm".to_owned(), Device::rocm(0)),
        _ => (format!("Flex ({})", batchlin::cpu::simd_level()), Device::flex()),
    };
    println!("device: {name}");
    device.autodiff()
}

pub fn doubles<const D: usize>(values: &[f64], dims: [usize; D], device: &Device) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values.to_vec(), dims), (device, DType::F64))
}

pub fn numbers<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().iter().collect()
}

/// Minimizes a model's `loss`, until its gradient is below `tolerance` or the loss stops falling.
/// Returns the model and the loss, and shows that through `describe` on the way.
pub fn minimize<M: Module>(
    mut model: M,
    tolerance: f64,
    loss: impl Fn(&M) -> Tensor<1>,
    describe: impl Fn(f64) -> String,
) -> Result<(M, f64)> {
    let config = LBFGSConfig::new().with_line_search_fn(LineSearchFn::StrongWolfe);
    let config = config.with_tolerance_grad(tolerance).with_tolerance_change(1e-20);
    let (mut optimizer, mut best) =
        (config.with_max_iter(10).with_max_eval(Some(30)).init(), f64::INFINITY);
    let evaluate = |model: M| {
        let loss = loss(&model);
        (loss.clone().into_scalar(), GradientsParams::from_grads(loss.backward(), &model))
    };
    for round in 1..=MAX_ROUNDS {
        let (next, value) = optimizer.step(1.0, model, evaluate);
        ensure!(value.is_finite(), "the data do not determine the model: the loss is {value}");
        if value >= best {
            return Ok((next, value));
        }
        println!("round {round}: {}", describe(value));
        (model, best) = (next, value);
    }
    bail!("no convergence in {MAX_ROUNDS} rounds")
}
