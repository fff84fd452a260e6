//! Large matrices, one after another through cuSOLVER. The host waits before it, and after.

use std::ffi::c_int;

use batchlin_core::ops::orthogonal::{Problem, Task};
use batchlin_core::{Element, Error, Result};
use batchlin_kernels::orthogonal::LARGE;
use cudarc::driver::{CudaStream, result};

use super::cusolver::{Solver, cusolver};
use super::launches::{Arguments, variant};
use crate::runtime::{Checked, Grid, Queue, clear};

/// The rows of a column that one thread measures.
const RUN: usize = 64;

/// The type that cuSOLVER computes in. In F32, its eigenvectors of a graded matrix are not orthogonal.
pub(super) fn element(problem: &Problem) -> Element {
    if problem.task == Task::Eigh { Element::F64 } else { problem.compute() }
}

/// Mirrors `large.cu`.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Measure,
    Load,
    Orient,
    Left,
    Values,
    Right,
}

/// Mirrors `large.cu`.
#[derive(Default)]
#[repr(C)]
pub(super) struct Parts {
    job: Arguments,
    matrices: u64,
    largest: u64,
    overall: u64,
    signs: u64,
    found: u64,
    places: u64,
    info: u64,
}

/// # Safety
/// The parts are those of [`Large::run`].
pub(super) unsafe fn launch(
    problem: &Problem,
    stage: Stage,
    parts: &Parts,
    queue: &mut impl Queue,
) -> Result<()> {
    let [m, n] = problem.dims();
    let each = match stage {
        Stage::Measure => m.div_ceil(RUN) * n,
        Stage::Load => m * n,
        Stage::Orient | Stage::Values => m.min(n),
        Stage::Left => m * m.min(n),
        Stage::Right => m.min(n) * n,
    };
    let variant =
        variant(&LARGE, problem, element(problem)).with("STAGE_CODE", stage as u8).with("RUN", RUN);
    // SAFETY: `Parts` mirrors the kernel's struct, and the caller vouches for the addresses.
    unsafe { queue.launch(&variant, Grid::of_threads(problem.count() * each), parts) }
}

pub(super) struct Large<'a> {
    problem: &'a Problem,
    stream: &'a CudaStream,
    solver: Solver,
    dims: [c_int; 3],
    /// The entries of cuSOLVER's own workspace.
    room: c_int,
}

impl<'a> Large<'a> {
    pub fn new(problem: &'a Problem, stream: &'a CudaStream) -> Result<Self> {
        let [rows, cols] = problem.dims();
        if rows * cols > 1 << 29 {
            let got = format!("{rows} × {cols}");
            return Err(Error::argument(
                problem.op,
                "a",
                "at most 2^29 entries a matrix on CUDA",
                got,
            ));
        }
        let (solver, dims) = (
            Solver::on(stream, element(problem))?,
            [rows, cols, rows.min(cols)].map(|dim| dim as c_int),
        );
        let ([m, n, k], vectors, mut rooms) = (dims, c_int::from(problem.vectors), [0; 2]);
        let [first, second] = rooms.each_mut();
        // SAFETY: the signatures are those of cusolverDn.h, and a query reads no matrix.
        unsafe {
            match problem.task {
                Task::Qr => {
                    cusolver!(solver, "geqrf_bufferSize", m => c_int, n => c_int, 0 => u64, m => c_int, first => *mut c_int)?;
                    cusolver!(solver, "orgqr_bufferSize", m => c_int, k => c_int, k => c_int, 0 => u64, m => c_int, 0 => u64, second => *mut c_int)
                }
                Task::Eigh => {
                    cusolver!(solver, "syevd_bufferSize", vectors => c_int, 0 => c_int, n => c_int, 0 => u64, n => c_int, 0 => u64, first => *mut c_int)
                }
                Task::Svd => {
                    cusolver!(solver, "gesvd_bufferSize", n => c_int, n => c_int, first => *mut c_int)
                }
            }
        }?;
        Ok(Self { problem, stream, solver, dims, room: rooms[0].max(rooms[1]) })
    }

    /// The entries of the parts in their order, and then of cuSOLVER's room.
    fn lens(&self) -> [usize; 8] {
        let ([m, n], count) = (self.problem.dims(), self.problem.count());
        let [matrices, largest, one, each] = [m * n, n, 1, m.min(n)].map(|len| count * len);
        [matrices, largest, one, each, each, each, one, self.room as usize]
            .map(|len| len.next_multiple_of(64))
    }

    pub fn workspace_len(&self) -> usize {
        self.lens().iter().sum()
    }

    /// The items that are neither zero nor bad.
    ///
    /// # Safety
    /// `overall` holds a number for each.
    unsafe fn needed(&self, overall: u64) -> Result<Vec<u64>> {
        let bytes = element(self.problem).bytes();
        let mut all = vec![0u8; self.problem.count() * bytes];
        // SAFETY: the caller vouches for the length, and the copy ends before `all` is used.
        unsafe { result::memcpy_dtoh_async(&mut all, overall, self.stream.cu_stream()) }
            .checked("cuMemcpyDtoHAsync")?;
        self.stream.synchronize().checked("cuStreamSynchronize")?;
        let number = |own: &[u8]| {
            own.try_into().map_or_else(
                |_| f32::from_le_bytes([own[0], own[1], own[2], own[3]]).into(),
                f64::from_le_bytes,
            )
        };
        Ok((0..)
            .zip(all.chunks(bytes).map(number))
            .filter(|(_, x)| x.is_finite() && *x > 0.0)
            .map(|(item, _)| item)
            .collect())
    }

    /// # Safety
    /// The job's buffers have the problem's layouts, and the workspace this length.
    pub unsafe fn run(self, job: Arguments) -> Result<()> {
        let Self { problem, stream, ref solver, dims: [m, n, k], room } = self;
        let (bytes, mut next) = (element(problem).bytes() as u64, job.workspace);
        let [matrices, largest, overall, signs, found, places, info, work] =
            self.lens().map(|len| {
                next += len as u64 * bytes;
                next - len as u64 * bytes
            });
        let parts = &Parts { job, matrices, largest, overall, signs, found, places, info };
        let matrix = |start: u64, item: u64| {
            if start == 0 { 0 } else { start + item * m as u64 * n as u64 * bytes }
        };
        let vector = |start: u64, item: u64| start + item * k as u64 * bytes;
        let ([left, values, right], vectors) = (job.outputs, problem.vectors);
        // SAFETY: the signatures are those of cusolverDn.h, and each address lies in its part.
        unsafe {
            let stages = |stages: &[Stage]| {
                stages.iter().try_for_each(|&stage| launch(problem, stage, parts, &mut { stream }))
            };
            clear(stream, largest, (work - largest) as usize)?;
            stages(&[Stage::Measure, Stage::Load])?;
            let items = self.needed(overall)?;
            for &item in &items {
                let (a, info, letter) =
                    (matrix(matrices, item), info + 4 * item, if vectors { b'S' } else { b'N' });
                match problem.task {
                    Task::Qr => {
                        cusolver!(solver, "geqrf", m => c_int, n => c_int, a => u64, m => c_int,
                        vector(found, item) => u64, work => u64, room => c_int, info => u64)
                    }
                    Task::Eigh => {
                        cusolver!(solver, "syevd", vectors.into() => c_int, 0 => c_int, n => c_int, a => u64, n => c_int,
                        vector(found, item) => u64, work => u64, room => c_int, info => u64)
                    }
                    Task::Svd => {
                        cusolver!(solver, "gesvd", letter => u8, letter => u8, n => c_int, n => c_int, a => u64, n => c_int,
                        vector(found, item) => u64, matrix(right, item) => u64, n => c_int, matrix(left, item) => u64, n => c_int,
                        work => u64, room => c_int, 0 => u64, info => u64)
                    }
                }?;
            }
            let has = |address: u64, stage| (address != 0).then_some(stage);
            stages(
                &[Some(Stage::Orient), has(values, Stage::Values), has(right, Stage::Right)]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>(),
            )?;
            for &item in items.iter().filter(|_| problem.task == Task::Qr) {
                cusolver!(solver, "orgqr", m => c_int, k => c_int, k => c_int, matrix(matrices, item) => u64, m => c_int,
                    vector(found, item) => u64, work => u64, room => c_int, info + 4 * item => u64)?;
            }
            stages(has(left, Stage::Left).as_slice())?;
        }
        stream.synchronize().checked("cuStreamSynchronize")
    }
}
