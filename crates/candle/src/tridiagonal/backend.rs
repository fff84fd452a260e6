//! From Candle's storage to a routine of one backend, and back.

use batchlin_core::tridiagonal::{Problem, Routine, Shapes};
use batchlin_cpu::Stored;
use candle_core::{CpuStorage, DType, Result, Storage, WithDType};

use crate::backend::{View, cpu};
use crate::check::OrCandle;

/// What a [`Routine`] has filled.
pub(super) struct Filled {
    pub first: Storage,
    pub more: [Option<Storage>; 3],
    pub info: Option<Storage>,
}

impl Filled {
    fn new([first, more @ ..]: [Option<Storage>; 4], info: Option<Storage>) -> Self {
        Self { first: first.expect("every routine has a first output"), more, info }
    }
}

/// A routine on operands of known shapes, of one float dtype, on one device that we have kernels for.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub op: &'static str,
    pub routine: Routine,
    pub shapes: &'a Shapes,
    /// Whether the matrix is the conjugate transpose of the one that the bands hold.
    pub adjoint: bool,
}

impl Call<'_> {
    /// Runs on the three bands, the input and the extra input, which is row-major.
    pub fn run(self, mut inputs: [View; 5]) -> Result<Filled> {
        let mut problem = self.shapes.problem(std::array::from_fn(|at| inputs[at].layout.stride()));
        if self.adjoint {
            problem = problem.adjoint(&mut inputs);
        }
        match (inputs[0].storage, inputs[0].dtype()) {
            #[cfg(feature = "cuda")]
            (crate::backend::Held::Cuda(storage), _) => {
                self.on_cuda(&storage.device, &problem, inputs)
            }
            (_, DType::F16) => self.on_cpu::<half::f16>(&problem, inputs),
            (_, DType::BF16) => self.on_cpu::<half::bf16>(&problem, inputs),
            (_, DType::F32) => self.on_cpu::<f32>(&problem, inputs),
            _ => self.on_cpu::<f64>(&problem, inputs),
        }
    }

    fn on_cpu<E: Stored + WithDType>(self, problem: &Problem, inputs: [View; 5]) -> Result<Filled> {
        let mut slices: [&[E]; 5] = [&[]; 5];
        for (slice, view) in slices.iter_mut().zip(inputs) {
            *slice = cpu::slice(self.op, view)?;
        }
        let (outputs, info) =
            batchlin_cpu::tridiagonal::run(self.op, self.routine, problem, slices).or_candle()?;
        let outputs = outputs.map(|output| output.map(E::to_cpu_storage_owned).map(Storage::Cpu));
        Ok(Filled::new(outputs, info.map(CpuStorage::U32).map(Storage::Cpu)))
    }

    #[cfg(feature = "cuda")]
    fn on_cuda(
        self,
        device: &candle_core::CudaDevice,
        problem: &Problem,
        inputs: [View; 5],
    ) -> Result<Filled> {
        use batchlin_cuda::tridiagonal::{Buffers, run, workspace_len};

        use crate::check::{compute_dtype, element};
        use crate::cuda;

        let Call { op, routine, .. } = self;
        let dtype = inputs[0].dtype();
        let (stream, element) = (device.cuda_stream(), element(op, "diag", dtype)?);
        let allocate = |dtype, len: Option<usize>| {
            len.map(|len| cuda::allocate(op, device, dtype, len)).transpose()
        };
        let mut outputs = [const { None }; 4];
        for (output, len) in outputs.iter_mut().zip(routine.output_lens(problem)) {
            *output = allocate(dtype, len)?;
        }
        let mut info = allocate(DType::U32, routine.has_info().then_some(problem.count))?;
        let needed = workspace_len(&stream, routine, problem, element).or_candle()?;
        let mut workspace = allocate(compute_dtype(dtype), (needed > 0).then_some(needed))?;

        let read = |at: usize| crate::backend::cuda::input(op, inputs[at], &stream);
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
        Ok(Filled::new(outputs.map(|output| output.map(Storage::Cuda)), info.map(Storage::Cuda)))
    }
}
