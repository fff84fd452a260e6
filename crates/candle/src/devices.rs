//! How our ops fit into Candle's graph and devices.

use candle_core::{Device, Result, Tensor};

/// Whether this backward pass will itself be differentiated. If so, `bwd` must use a rule made of
/// differentiable ops; if not, it may use a fused kernel on detached tensors.
pub(crate) fn keeps_graph(grad: &Tensor) -> bool {
    fn requested() -> bool {
        std::env::var("CANDLE_GRAD_DO_NOT_DETACH")
            .is_ok_and(|value| !value.is_empty() && value != "0")
    }
    // Candle reads the variable once a thread, so it may still act on a value that is gone.
    thread_local!(static FIRST_SEEN: bool = requested());
    FIRST_SEEN.with(|&seen| seen) || grad.track_op() || requested()
}

/// `tensor` on a device that we have kernels for: its own, or else the CPU.
/// Moving the result back with `to_device` costs nothing in the first case.
pub(crate) fn on_supported_device(tensor: &Tensor) -> Result<Tensor> {
    if has_kernels(tensor.device()) { Ok(tensor.clone()) } else { tensor.to_device(&Device::Cpu) }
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
