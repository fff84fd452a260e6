//! LU, and what is computed from it.

mod arguments;
mod regime;

use batchlin_core::{Element, Error, Inputs, Job, Outputs, Result, Task};
use cudarc::driver::CudaStream;

use self::arguments::Arguments;
use self::regime::{LARGE_CHUNK, Plan, Regime};
use crate::runtime::{Buffer, BufferMut, Limits, launch};

/// A job with its kernel chosen for one device.
pub struct Prepared<'a> {
    job: &'a Job,
    regime: Regime,
    limits: Limits,
}

impl<'a> Prepared<'a> {
    /// Chooses the kernel, if one runs the whole job. One always runs [`Task::Factor`] and, from
    /// factors or a triangle and with results in the type of the arithmetic, the forward tasks and
    /// [`Task::DetGrad`]; the caller composes the rest from those.
    ///
    /// # Errors
    /// If the driver reports one.
    pub fn new(job: &'a Job, stream: &CudaStream) -> Result<Option<Self>> {
        let limits = Limits::of(stream.context())?;
        Ok(Regime::choose(job, &limits).map(|regime| Self { job, regime, limits }))
    }

    /// The number of elements in each output. Where the job has no second result, that buffer may
    /// be asked for as scratch, in the type of the arithmetic.
    ///
    /// # Errors
    /// If one cannot be addressed.
    pub fn output_lens(&self) -> Result<Outputs<usize, usize>> {
        let mut lens = self.job.output_lens()?;
        if self.job.task == Task::Rcond && self.regime == Regime::LargeApply {
            lens.second = Some(self.job.count() * self.job.steps() * LARGE_CHUNK);
        }
        Ok(lens)
    }

    /// Queues the job.
    ///
    /// # Errors
    /// If a buffer is missing, short or on another device, or the kernel fails to compile or launch.
    pub fn run(
        &self,
        stream: &CudaStream,
        inputs: &Inputs<Buffer, Buffer>,
        outputs: &Outputs<BufferMut, BufferMut>,
    ) -> Result<()> {
        let arguments = Arguments::new(self.job, self.output_lens()?, stream, inputs, outputs)?;
        let Plan { variant, grid } =
            self.regime.plan(self.job, &self.limits, arguments.access(self.job));
        // SAFETY: `Arguments` mirrors the kernels' struct, and has checked every buffer against the job.
        unsafe { launch(stream, &variant, grid, &arguments) }
    }
}

/// Runs a job that one kernel always can.
pub(crate) fn run(
    job: &Job,
    stream: &CudaStream,
    inputs: &Inputs<Buffer, Buffer>,
    outputs: &Outputs<BufferMut, BufferMut>,
) -> Result<()> {
    let unsupported = || {
        Error::argument(job.op, "job", "one that a single kernel runs", format!("{:?}", job.task))
    };
    Prepared::new(job, stream)?.ok_or_else(unsupported)?.run(stream, inputs, outputs)
}

fn element_of(operand: Option<&batchlin_core::Operand>) -> Element {
    operand.map_or(Element::F32, |operand| operand.element)
}
