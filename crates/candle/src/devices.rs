//! Which of Candle's devices we have kernels for, and what those cannot do.

use candle_core::{DType, Device, Result, Tensor};

/// `tensor` on a device that we have kernels for: its own, or else the CPU.
pub(crate) fn on_supported_device(tensor: &Tensor) -> Result<Tensor> {
    if has_kernels(tensor.device()) { Ok(tensor.clone()) } else { tensor.to_device(&Device::Cpu) }
}

/// `result` on the device of `operand`.
pub(crate) fn back_on(operand: &Tensor, result: Tensor) -> Result<Tensor> {
    match operand.device() {
        // Metal cannot make an empty buffer.
        metal @ Device::Metal(_) if result.elem_count() == 0 => {
            Tensor::zeros((), result.dtype(), metal)?.broadcast_as(result.shape())
        }
        device => result.to_device(device),
    }
}

/// `to_dtype`, which on a GPU fails for an empty tensor.
pub(crate) fn converted(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.elem_count() == 0 && tensor.dtype() != dtype && !tensor.device().is_cpu() {
        return Tensor::zeros((), dtype, tensor.device())?.broadcast_as(tensor.shape());
    }
    tensor.to_dtype(dtype)
}

/// Whether we have kernels for `device`. Warns once if not.
pub(crate) fn has_kernels(device: &Device) -> bool {
    static WARNING: std::sync::Once = std::sync::Once::new();
    let supported = device.is_cpu() || (device.is_cuda() && cfg!(feature = "cuda"));
    if !supported {
        WARNING.call_once(|| {
            let hint = if device.is_cuda() { " (enable batchlin's `cuda` feature)" } else { "" };
            tracing::warn!(
                "batchlin has no kernels for {:?}{hint}: computing on the CPU",
                device.location()
            );
        });
    }
    supported
}
