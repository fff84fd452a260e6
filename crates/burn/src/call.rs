//! Checked calls, as they travel through Burn's layers.
//!
//! A call knows shapes and dtypes, but no strides: fusion has to describe the results before the
//! operands exist. A backend adds the strides, and so gets one of core's jobs.

use batchlin_core::tridiagonal::{Problem, Routine, Shapes};
use batchlin_core::{
    Batch, Dims, Job, Matrices, Operand, PivotJob, PivotTask, Pivoting, Sharing, Source, Task,
};
use burn_core::backend::{DType, Shape};

use crate::check::{compute_dtype, element};
use crate::slots::{Slots, filled};

/// The shape and dtype of a result.
pub(crate) type Spec = (Shape, DType);

/// The dtype of our own pivots, permutations and info. No value passes `i32::MAX`, so the routines
/// can take them as `u32`.
pub(crate) const INDEX: DType = DType::I32;

/// Where a tensor keeps its entries, in elements.
pub(crate) struct View {
    pub dims: Shape,
    pub strides: Dims,
    pub dtype: DType,
}

impl View {
    /// Columns `(.., k, 1)` as the rows that pivot routines take, broadcast to `batch`.
    fn pivot_rows(&self, batch: &[usize], steps: usize) -> Matrices {
        let at = self.dims.len() - 2;
        let batch = Batch::broadcast(&self.dims[..at], &self.strides[..at], batch);
        Matrices { batch, rows: 1, cols: steps, row_stride: 0, col_stride: self.strides[at] }
    }
}

pub(crate) fn shape(batch: &[usize], rows: usize, cols: usize) -> Shape {
    batch.iter().copied().chain([rows, cols]).collect()
}

#[derive(Clone, Debug)]
pub(crate) enum Call {
    Dense(DenseCall),
    Pivots(PivotCall),
    Bands(BandCall),
    /// The product of two floats with the same batch dims, in their own precision: Burn's `matmul`
    /// may round F32 to TF32.
    Product(#[cfg_attr(not(feature = "cube"), expect(dead_code))] Spec),
}

#[cfg(feature = "cube")]
impl Call {
    pub fn op(&self) -> &'static str {
        match self {
            Self::Dense(DenseCall { op, .. })
            | Self::Pivots(PivotCall { op, .. })
            | Self::Bands(BandCall { op, .. }) => op,
            Self::Product(_) => "product",
        }
    }

    pub fn results(&self) -> Slots<Spec, Spec> {
        match self {
            Self::Dense(call) => call.results(),
            Self::Pivots(call) => call.results(),
            Self::Bands(call) => call.results(),
            Self::Product(spec) => Slots::new([Some(spec.clone())], []),
        }
    }
}

/// A [`Job`], whose fields these are.
///
/// Operands: floats `a`, `b`, `x` and the matrix that factors came from; the integer `pivots`.
/// Results: floats `packed`, `result` and `second`; integers `pivots` and `info`.
#[derive(Clone, Debug)]
pub(crate) struct DenseCall {
    pub op: &'static str,
    pub source: Source,
    pub task: Task,
    /// The shape of `a`, with the batch dims of the results.
    pub dims: Shape,
    /// Its own shape.
    pub own: Shape,
    /// The columns of `b` in a solve or its gradient.
    pub sides: usize,
    pub keep_factors: bool,
    pub breakdown: bool,
    pub compute: DType,
    pub result: DType,
    pub second: Option<DType>,
}

impl DenseCall {
    pub fn new(op: &'static str, source: Source, task: Task, (dims, dtype): Spec) -> Self {
        Self {
            op,
            source,
            task,
            own: dims.clone(),
            dims,
            sides: 0,
            keep_factors: task == Task::Factor,
            breakdown: source == Source::Matrix(Pivoting::None),
            compute: compute_dtype(dtype),
            result: dtype,
            second: None,
        }
    }

    fn split(&self) -> (&[usize], usize, usize) {
        let at = self.dims.len() - 2;
        (&self.dims[..at], self.dims[at], self.dims[at + 1])
    }

    /// Whether the task has a result, and that has no entries.
    pub fn is_empty(&self) -> bool {
        self.results().floats[1].as_ref().is_some_and(|(shape, _)| shape.contains(&0))
    }

    pub fn results(&self) -> Slots<Spec, Spec> {
        let (batch, rows, cols) = self.split();
        let spec = |rows, cols, dtype| (shape(batch, rows, cols), dtype);
        let result = match self.task {
            Task::Factor | Task::Info => None,
            Task::Det { .. } | Task::Rcond => Some(spec(1, 1, self.result)),
            Task::Solve { .. } | Task::SolveGrad { .. } => {
                Some(spec(rows, self.sides, self.result))
            }
            _ => Some(spec(rows, cols, self.result)),
        };
        let second = self.second.map(|dtype| match self.task {
            Task::Det { .. } => spec(1, 1, dtype),
            _ => (self.own.clone(), dtype),
        });
        let pivots = self.keep_factors.then(|| spec(rows.min(cols), 1, INDEX));
        let info = (self.keep_factors || self.task == Task::Info).then(|| spec(1, 1, INDEX));
        let packed = self.keep_factors.then(|| spec(rows, cols, self.compute));
        Slots::new([packed, result, second], [pivots, info])
    }

    pub fn job(&self, views: Slots<View, View>) -> Job {
        let (op, (batch, rows, _)) = (self.op, self.split());
        let Slots { floats: [a, b, x, ..], ints: [pivots, _] } = views;
        let operand = |view: View| Operand {
            layout: Matrices::of(&view.dims, &view.strides, batch),
            element: element(op, "operand", view.dtype),
        };
        let steps = rows.min(self.split().2);
        let (a, at) = (filled(a), batch.len());
        let pivot_strides = pivots.as_ref().map_or(&[][..], |view| &view.strides[..at]);
        Job {
            sharing: Sharing::of(&a.dims[..at], &a.strides[..at], pivot_strides, batch),
            pivots: pivots.map(|view| view.pivot_rows(batch, steps)).unwrap_or_default(),
            b: b.map(operand),
            x: x.map(operand),
            keep_factors: self.keep_factors,
            breakdown: self.breakdown,
            result: element(op, "result", self.result),
            second: element(op, "result", self.second.unwrap_or(self.result)),
            ..Job::new(op, self.source, self.task, operand(a))
        }
    }
}

/// A [`PivotJob`], whose fields these are.
///
/// The operand is one integer tensor. So is the result, and unless the pivots are `trusted` a
/// second one holds a single number, which is nonzero if one of them is out of range.
#[derive(Clone, Debug)]
pub(crate) struct PivotCall {
    pub op: &'static str,
    pub task: PivotTask,
    pub batch: Dims,
    pub steps: usize,
    pub size: usize,
    pub base: i64,
    pub trusted: bool,
    pub result: DType,
}

impl PivotCall {
    pub fn results(&self) -> Slots<Spec, Spec> {
        let width = if self.task == PivotTask::Permutation { self.size } else { self.steps };
        let fault = (!self.trusted).then(|| (Shape::new([1]), INDEX));
        Slots::new([], [Some((shape(&self.batch, width, 1), self.result)), fault])
    }

    pub fn job(&self, pivots: &View) -> PivotJob {
        let rows = pivots.pivot_rows(&self.batch, self.steps);
        PivotJob {
            base: self.base,
            trusted: self.trusted,
            ..PivotJob::new(self.op, self.task, rows, self.size)
        }
    }
}

/// A tridiagonal [`Routine`]. The floats are its five operands and four results, of which it may
/// lack the later ones, and the integer result is info.
#[derive(Clone, Debug)]
pub(crate) struct BandCall {
    pub op: &'static str,
    pub routine: Routine,
    pub shapes: Box<Shapes>,
    /// Whether the matrix is the conjugate transpose of the one that the bands hold.
    pub adjoint: bool,
    pub dtype: DType,
}

impl BandCall {
    pub fn results(&self) -> Slots<Spec, Spec> {
        let full = Shape::from_iter(self.shapes.result().iter().copied());
        let mut each = full.clone();
        each[self.shapes.axis()] = 1;
        if self.shapes.options().complex {
            each[full.len() - 1] = 1;
        }
        let shapes = match self.routine {
            Routine::Solve { .. } | Routine::Product => vec![Some(full)],
            Routine::SolveBackward { bands: [lower, diag, upper] } => {
                [true, lower, diag, upper].map(|wanted| wanted.then(|| full.clone())).into()
            }
            Routine::LogDet => vec![Some(each.clone()); 2],
            Routine::LogDetGradient | Routine::LogDetCurvature => {
                vec![Some(Shape::new([3, full.num_elements()]))]
            }
        };
        let floats = shapes.into_iter().map(|shape| shape.map(|shape| (shape, self.dtype)));
        Slots::new(floats, [self.routine.has_info().then_some((each, INDEX))])
    }

    /// The problem, and the operands in the order that it reads them. The diagonal stands in for
    /// those that the routine lacks.
    pub fn problem<T: Clone>(
        &self,
        operands: [Option<T>; 5],
        view: impl Fn(&T) -> View,
    ) -> (Problem, [T; 5]) {
        let diag = filled(operands[1].clone());
        let mut operands = operands.map(|operand| operand.unwrap_or_else(|| diag.clone()));
        let strides: [_; 4] = std::array::from_fn(|at| view(&operands[at]).strides);
        let problem = self.shapes.problem(strides.each_ref().map(|strides| &strides[..]));
        (if self.adjoint { problem.adjoint(&mut operands) } else { problem }, operands)
    }
}
