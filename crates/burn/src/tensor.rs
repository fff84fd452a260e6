//! Burn's tensors as core's operations take them.

use std::sync::Arc;

use batchlin_core::{
    Algebra, Args, Backward, Dtype, Error, Named, Result, SLOTS, Slots, Spec, Tensor, filled, slots,
};
use burn_core::backend::{
    AutodiffBackend, Backend, BackendTensor, Dispatch, DispatchAutodiffContext, DispatchDevice,
    DispatchTensorKind, TensorMetadata,
};

use crate::algebra::Term;
use crate::device::{Call, Kernels, Tensors};

impl Term {
    fn device(&self) -> DispatchDevice {
        self.tensor.device().inner()
    }

    fn tensors(terms: Args<Self>) -> Tensors<Dispatch> {
        terms.map(|term| term.map(Self::own)).into()
    }

    fn of(tensors: Tensors<Dispatch>) -> Slots<Self> {
        tensors.0.map(|tensor| tensor.map(|tensor| crate::device::plain(tensor).into()))
    }
}

impl Tensor for Term {
    type Fresh = Self;

    const INDEX: Dtype = Dtype::I32;
    const KEEPS_DIMS: bool = true;
    const PARENTS: usize = SLOTS - 1;
    const HOLDS_PARENTS: bool = false;
    const TIES_REPEATS: bool = false;

    fn dtype_name(&self) -> String {
        format!("{:?}", self.tensor.dtype())
    }

    fn require_support(&self, op: &'static str) -> Result<()> {
        const DEVICES: &str = "Flex, or a GPU with batchlin's feature for it (burn-wgpu, burn-cuda, \
                               burn-rocm or burn-metal)";
        let (device, dtype) = (self.device(), self.tensor.dtype());
        match device {
            DispatchDevice::Flex(_) => return Ok(()),
            // Its runtime lacks the barriers that our kernels need.
            #[cfg(feature = "cube")]
            DispatchDevice::Cube(burn_cubecl::CubeDevice::Cpu(_)) => {
                let got = "`Device::cpu()`; on the CPU, use `Device::flex()`";
                return Err(Error::argument(op, "device", DEVICES, got));
            }
            #[cfg(feature = "cube")]
            DispatchDevice::Cube(_)
                if !dtype.is_float() || Dispatch::supports_dtype(&device, dtype) =>
            {
                return Ok(());
            }
            _ => {}
        }
        // A runtime drops a kernel whose types it lacks, and leaves the result as it found it.
        Err(match Dispatch::supports_dtype(&device, dtype) {
            true => Error::argument(op, "device", DEVICES, format!("{device:?}")),
            false => Error::argument(
                op,
                "dtype",
                format!("one that {device:?} supports"),
                self.dtype_name(),
            ),
        })
    }

    fn require_device(&self, op: &'static str, argument: &'static str, first: &Self) -> Result<()> {
        let (got, expected) = (self.tensor.device(), first.tensor.device());
        if got == expected {
            return Ok(());
        }
        Err(Error::argument(op, argument, format!("device {expected:?}"), format!("{got:?}")))
    }

    fn require_room(&self, op: &'static str, counts: &[usize]) -> Result<()> {
        let sizes = counts.iter().map(|count| count.saturating_mul(self.tensor.dtype().size() + 1));
        match self.device() {
            #[cfg(feature = "cube")]
            DispatchDevice::Cube(device) => {
                let count = counts.iter().copied().fold(0, usize::max);
                batchlin_cubecl::require_buffer(
                    &device.client(),
                    op,
                    count.saturating_mul(self.tensor.dtype().size()),
                )
            }
            // A result may come with a mask.
            _ => batchlin_cpu::require_room(op, sizes.fold(0, usize::saturating_add)),
        }
    }

    fn run(
        op: &(impl Named + Clone),
        args: Args<Self>,
        outputs: &Slots<Spec>,
    ) -> Result<Option<Slots<Self>>> {
        let is_served = match filled(args.iter().flatten().next()).device() {
            #[cfg(feature = "cube")]
            DispatchDevice::Cube(device) => {
                // Refused here, since a panic in fusion's stream would not reach the caller.
                for spec in outputs.iter().flatten() {
                    let size = crate::algebra::their_dtype(spec.dtype.compute()).size();
                    batchlin_cubecl::require_buffer(
                        &device.client(),
                        op.name(),
                        spec.count().saturating_mul(size),
                    )?;
                }
                batchlin_cubecl::kernel(op).is_some()
            }
            _ => batchlin_cpu::kernel(op).is_some(),
        };
        let call = || Call { op: Arc::new(op.clone()), outputs: outputs.clone() };
        Ok(is_served.then(|| Self::of(Dispatch::run(call(), Self::tensors(args)))))
    }

    /// Fusion hides a GPU tensor's strides, so there the kernels look for repeats.
    fn repeats(&self, dim: usize) -> bool {
        match &self.detached().tensor.kind {
            DispatchTensorKind::Flex(BackendTensor::Float(tensor) | BackendTensor::Int(tensor)) => {
                tensor.layout().strides()[dim] == 0
            }
            _ => false,
        }
    }

    fn once(&self, dims: &[usize]) -> Result<Self> {
        dims.iter().enumerate().try_fold(self.clone(), |own, (dim, &len)| own.slice(dim, 0, len))
    }

    fn is_tracked(&self) -> bool {
        self.tensor.dtype().is_float() && Dispatch::is_tracked(&self.tensor)
    }

    fn detached(&self) -> Self {
        match (self.tensor.autodiff, self.tensor.dtype().is_float()) {
            (DispatchAutodiffContext::Disabled, _) => self.clone(),
            (_, true) => Dispatch::inner(self.own()).into(),
            (_, false) => Dispatch::int_inner(self.own()).into(),
        }
    }

    fn keeps_graph() -> bool {
        false
    }

    fn constant(fresh: Self) -> Self {
        fresh
    }

    fn into_fresh(self) -> Result<Self> {
        Ok(self)
    }

    fn placeholder(&self) -> Result<Self> {
        self.full(0.0, &[1], Dtype::F32)
    }

    fn attach(
        _: &'static str,
        fresh: Self,
        parents: &[&Self],
        backward: Backward<Self>,
    ) -> Result<Self> {
        let all = slots([&fresh].into_iter().chain(parents.iter().copied()).map(Some));
        let [result, ..] = Self::of(Dispatch::attach(backward.into(), Self::tensors(all)));
        Ok(filled(result))
    }
}
