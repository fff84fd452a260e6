//! From Candle's storage to a routine of one backend, and back.

use batchlin_core::tridiagonal::{Problem, Routine, Shapes};
use batchlin_cpu::tridiagonal::Stored;
use candle_core::backend::BackendStorage;
use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, DType, Layout, Result, Storage, Tensor, WithDType};

use crate::check::{OrCandle, refuse};

pub(super) type View<'a, S> = (&'a S, &'a Layout);

/// What a [`Routine`] has filled.
pub(super) struct Filled<S> {
    pub first: S,
    pub more: [Option<S>; 3],
    pub info: Option<S>,
}

/// A routine on operands of known shapes.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub op: &'static str,
    pub routine: Routine,
    pub shapes: &'a Shapes,
    /// Whether the matrix is the conjugate transpose of the one that the bands hold.
    pub adjoint: bool,
}

/// The storage of a device that we have kernels for.
pub(super) trait Backend: Sized {
    fn of(storage: &Storage) -> Option<&Self>;
    fn into_storage(self) -> Storage;
    fn run(call: Call, problem: &Problem, inputs: [View<Self>; 5]) -> Result<Filled<Self>>;

    fn into_tensor(self, dims: &[usize]) -> Tensor {
        Tensor::from_storage(self.into_storage(), dims, BackpropOp::none(), false)
    }
}

impl Call<'_> {
    /// Runs on the three bands, the input and the extra input, which is row-major.
    pub fn on_views<S: Backend>(self, mut inputs: [View<S>; 5]) -> Result<Filled<S>> {
        let mut problem = self.shapes.problem(std::array::from_fn(|at| inputs[at].1.stride()));
        if self.adjoint {
            problem = problem.adjoint();
            inputs.swap(0, 2);
        }
        S::run(self, &problem, inputs)
    }

    /// The same, for an op that is handed only its input.
    pub fn with_bands<S: Backend>(self, bands: &[Tensor; 3], input: View<S>) -> Result<Filled<S>> {
        let held = bands.each_ref().map(Tensor::storage_and_layout);
        let view = |at: usize| self.view(&held[at].0, held[at].1);
        self.on_views([view(0)?, view(1)?, view(2)?, input, input])
    }

    /// The same outside the graph, with every output in the shape `dims`.
    pub fn on_tensors(
        self,
        inputs: [&Tensor; 5],
        dims: &[usize],
    ) -> Result<(Tensor, [Option<Tensor>; 3])> {
        match inputs[0].device() {
            #[cfg(feature = "cuda")]
            candle_core::Device::Cuda(_) => {
                self.on_tensors_in::<candle_core::CudaStorage>(inputs, dims)
            }
            _ => self.on_tensors_in::<CpuStorage>(inputs, dims),
        }
    }

    fn on_tensors_in<S: Backend>(
        self,
        inputs: [&Tensor; 5],
        dims: &[usize],
    ) -> Result<(Tensor, [Option<Tensor>; 3])> {
        let held = inputs.map(Tensor::storage_and_layout);
        let view = |at: usize| self.view::<S>(&held[at].0, held[at].1);
        let filled = self.on_views([view(0)?, view(1)?, view(2)?, view(3)?, view(4)?])?;
        Ok((
            filled.first.into_tensor(dims),
            filled.more.map(|more| more.map(|more| more.into_tensor(dims))),
        ))
    }

    pub fn view<'a, S: Backend>(
        self,
        storage: &'a Storage,
        layout: &'a Layout,
    ) -> Result<View<'a, S>> {
        match S::of(storage) {
            Some(storage) => Ok((storage, layout)),
            None => refuse(
                self.op,
                "operands",
                "one device",
                format!("another, {:?}", storage.device()),
            ),
        }
    }
}

impl<S> Filled<S> {
    fn new([first, more @ ..]: [Option<S>; 4], info: Option<S>) -> Self {
        Self { first: first.expect("every routine has a first output"), more, info }
    }
}

impl Backend for CpuStorage {
    fn of(storage: &Storage) -> Option<&Self> {
        if let Storage::Cpu(storage) = storage { Some(storage) } else { None }
    }

    fn into_storage(self) -> Storage {
        Storage::Cpu(self)
    }

    fn run(call: Call, problem: &Problem, inputs: [View<Self>; 5]) -> Result<Filled<Self>> {
        fn typed<E: Stored + WithDType>(
            call: Call,
            problem: &Problem,
            inputs: [View<CpuStorage>; 5],
        ) -> Result<Filled<CpuStorage>> {
            let mut slices: [&[E]; 5] = [&[]; 5];
            for (slice, (storage, layout)) in slices.iter_mut().zip(inputs) {
                *slice = storage.as_slice()?.get(layout.start_offset()..).unwrap_or_default();
            }
            let (outputs, info) =
                batchlin_cpu::tridiagonal::run(call.op, call.routine, problem, slices)
                    .or_candle()?;
            Ok(Filled::new(
                outputs.map(|output| output.map(E::to_cpu_storage_owned)),
                info.map(CpuStorage::U32),
            ))
        }
        match inputs[0].0.dtype() {
            DType::F16 => typed::<half::f16>(call, problem, inputs),
            DType::BF16 => typed::<half::bf16>(call, problem, inputs),
            DType::F32 => typed::<f32>(call, problem, inputs),
            _ => typed::<f64>(call, problem, inputs),
        }
    }
}

#[cfg(feature = "cuda")]
impl Backend for candle_core::CudaStorage {
    fn of(storage: &Storage) -> Option<&Self> {
        if let Storage::Cuda(storage) = storage { Some(storage) } else { None }
    }

    fn into_storage(self) -> Storage {
        Storage::Cuda(self)
    }

    fn run(call: Call, problem: &Problem, inputs: [View<Self>; 5]) -> Result<Filled<Self>> {
        use batchlin_cuda::tridiagonal::{Buffers, run, workspace_len};

        use crate::check::{compute_dtype, element};
        use crate::cuda;

        let Call { op, routine, .. } = call;
        let (device, dtype) = (inputs[0].0.device(), inputs[0].0.dtype());
        let (stream, element) = (device.cuda_stream(), element(op, "diag", dtype)?);
        let allocate = |dtype, len: Option<usize>| {
            len.map(|len| cuda::allocate(device, dtype, len)).transpose()
        };
        let mut outputs = [const { None }; 4];
        for (output, len) in outputs.iter_mut().zip(routine.output_lens(problem)) {
            *output = allocate(dtype, len)?;
        }
        let mut info = allocate(DType::U32, routine.has_info().then_some(problem.count))?;
        let needed = workspace_len(routine, problem, element);
        let mut workspace = allocate(compute_dtype(dtype), (needed > 0).then_some(needed))?;

        let read = |at: usize| cuda::read(inputs[at].0, inputs[at].1, &stream);
        let [first, second, third, fourth] = outputs.each_mut().map(Option::as_mut);
        let [first, second, third, fourth, reported, scratch] =
            [first, second, third, fourth, info.as_mut(), workspace.as_mut()]
                .map(|storage| storage.map(|storage| cuda::write(storage, &stream)).transpose());
        let buffers = Buffers {
            bands: [read(0)?, read(1)?, read(2)?],
            input: Some(read(3)?),
            extra: Some(read(4)?),
            outputs: [first?, second?, third?, fourth?],
            info: reported?,
            workspace: scratch?,
        };
        run(op, &stream, routine, problem, element, &buffers).or_candle()?;
        drop(buffers);
        Ok(Filled::new(outputs, info))
    }
}
