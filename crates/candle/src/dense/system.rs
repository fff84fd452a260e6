//! The forward pass of everything that is computed from a square matrix or its factors.

use batchlin_core::rules::dense::Factored;
use batchlin_core::{Inputs, Pivoting, Source, Task, Triangle, operands};
use candle_core::{D, DType, Result, Shape, Tensor};

use super::attach::attach;
use super::call::Call;
use super::{repeats, shapes};
use crate::algebra::Term;
use crate::backend::{present, tensor};
use crate::check::{OrCandle, compute_dtype, element, refuse, same_device};
use crate::ops::LuOp;

/// Matrices as the kernels read them, and the tensor that their gradient goes to.
#[derive(Clone, Debug)]
pub(super) struct System {
    pub source: Source,
    /// What `source` says.
    pub a: Tensor,
    pub pivots: Option<Tensor>,
    /// Whether the factors were made without pivoting.
    pub breakdown: bool,
    pub target: Tensor,
    /// Whether `target` is the packed factors, and not the matrix that they multiply to.
    pub trains_factors: bool,
}

/// The right sides of a solve.
#[derive(Clone, Copy)]
pub(super) struct Sides<'a> {
    pub given: &'a Tensor,
    /// `given`, with a last dim of 1 if it holds vectors.
    pub matrices: &'a Tensor,
}

impl System {
    fn unfactored(source: Source, a: &Tensor) -> Self {
        Self {
            source,
            a: a.clone(),
            pivots: None,
            breakdown: false,
            target: a.clone(),
            trains_factors: false,
        }
    }

    pub fn matrix(a: &Tensor) -> Self {
        Self::unfactored(Source::Matrix(Pivoting::Partial), a)
    }

    pub fn triangle(a: &Tensor, triangle: Triangle) -> Self {
        Self::unfactored(Source::Triangle(triangle), a)
    }

    /// Factors, with the gradient going to `matrix` if they came from one.
    pub fn factors(
        packed: &Tensor,
        pivots: &Tensor,
        matrix: Option<&Tensor>,
        breakdown: bool,
    ) -> Self {
        // A matrix that wants no gradient is let go.
        let target = matrix.filter(|matrix| matrix.track_op()).unwrap_or(packed).clone();
        let pivots = Some(pivots.clone());
        Self {
            source: Source::Factors,
            a: packed.detach(),
            pivots,
            breakdown,
            target,
            trains_factors: matrix.is_none(),
        }
    }

    pub fn call<'a>(
        &'a self,
        op: &'static str,
        task: Task,
        batch: &'a [usize],
        b: Option<&'a Tensor>,
    ) -> Call<'a> {
        let inputs = Inputs { a: &self.a, pivots: self.pivots.as_ref(), b, x: None };
        Call {
            inputs,
            breakdown: self.breakdown,
            ..Call::new(op, self.source, task, &self.a, batch)
        }
    }

    pub fn batch(&self) -> &[usize] {
        &self.a.dims()[..self.a.rank() - 2]
    }

    /// Whether broadcasting to `batch` uses a matrix other than once.
    fn is_shared_in(&self, batch: &[usize]) -> bool {
        self.batch().iter().product::<usize>() != batch.iter().product::<usize>()
    }

    /// The system with one of each matrix, if `broadcast_as` has repeated them.
    fn distinct(&self) -> Result<Option<Self>> {
        let others = [&self.target, self.pivots.as_ref().unwrap_or(&self.target)];
        let Some(dims) = repeats::distinct_dims(&self.a, &others) else { return Ok(None) };
        let once = |tensor| repeats::once(tensor, &dims[..dims.len() - 2]);
        let target = once(&self.target)?;
        let a = if self.source == Source::Factors { once(&self.a)? } else { target.clone() };
        let pivots = self.pivots.as_ref().map(once).transpose()?;
        Ok(Some(Self { a, pivots, target, ..*self }))
    }

    pub fn solve(
        &self,
        op: &'static str,
        b: &Tensor,
        vectors: bool,
        transposed: bool,
    ) -> Result<Tensor> {
        let batch = operands::solve(op, self.a.dims(), b.dims(), vectors).or_candle()?;
        element(op, "a", self.a.dtype())?;
        same_device(op, "b", b, &self.a)?;
        let widens = self.source == Source::Factors && self.a.dtype() == DType::F32;
        if b.dtype() != self.a.dtype() && !(widens && matches!(b.dtype(), DType::F16 | DType::BF16))
        {
            let expected = format!(
                "dtype {:?}{}",
                self.a.dtype(),
                if widens { ", F16 or BF16" } else { ", as a has" }
            );
            return refuse(op, "b", expected, format!("{:?}", b.dtype()));
        }
        self.distinct()?.as_ref().unwrap_or(self).solve_checked(op, &batch, b, vectors, transposed)
    }

    fn solve_checked(
        &self,
        op: &'static str,
        batch: &[usize],
        b: &Tensor,
        vectors: bool,
        transposed: bool,
    ) -> Result<Tensor> {
        let matrices = if vectors { &b.detach().unsqueeze(D::Minus1)? } else { b };
        let shape = shapes::with(batch, &b.dims()[b.rank() - if vectors { 1 } else { 2 }..]);
        let sides = Some(Sides { given: b, matrices });
        Ok(self.run(op, Task::Solve { transposed }, batch, sides, shape, b.dtype())?.0)
    }

    /// A task that takes no right sides: its result and, for `slogdet`, the sign.
    pub fn apply(
        &self,
        op: &'static str,
        task: Task,
        dtype: DType,
    ) -> Result<(Tensor, Option<Tensor>)> {
        let batch = operands::square(op, self.a.dims()).or_candle()?;
        element(op, "a", self.a.dtype())?;
        if repeats::is_worth_copies(&self.a)
            && let Some(distinct) = self.distinct()?
        {
            let (result, sign) = distinct.apply(op, task, dtype)?;
            let repeated = |result: Tensor| repeats::repeated(op, &result, batch);
            return Ok((repeated(result)?, sign.map(repeated).transpose()?));
        }
        let shape =
            if matches!(task, Task::Det { .. } | Task::Rcond) { batch } else { self.a.dims() };
        self.run(op, task, batch, None, shape.into(), dtype)
    }

    pub fn slogdet(&self, dtype: DType) -> Result<(Tensor, Tensor)> {
        match self.apply("slogdet", Task::Det { log: true }, dtype)? {
            (log, Some(sign)) => Ok((sign, log)),
            (_, None) => refuse("slogdet", "result", "a sign", "none"),
        }
    }

    fn run(
        &self,
        op: &'static str,
        task: Task,
        batch: &[usize],
        sides: Option<Sides>,
        shape: Shape,
        dtype: DType,
    ) -> Result<(Tensor, Option<Tensor>)> {
        let b = sides.map(|sides| sides.given);
        let tracked =
            task != Task::Rcond && (self.target.track_op() || b.is_some_and(Tensor::track_op));
        // An empty result needs no factors, and neither does its gradient.
        let factoring = matches!(self.source, Source::Matrix(_)) && !shape.dims().contains(&0);
        // The cofactors are the determinant's gradient for an incoming gradient of one.
        let one = matches!(task, Task::DetGrad { .. })
            .then(|| Tensor::ones((1, 1), self.a.dtype(), self.a.device()))
            .transpose()?;
        let call = Call {
            keep_factors: factoring && tracked,
            result: dtype,
            second: dtype,
            ..self.call(op, task, batch, sides.map(|sides| sides.matrices).or(one.as_ref()))
        };
        let outputs = match if factoring && self.is_shared_in(batch) { None } else { call.run()? } {
            Some(outputs) => outputs,
            None if factoring => {
                return LuOp::new(Pivoting::Partial)
                    .apply(&self.a)?
                    .system
                    .run(op, task, batch, sides, shape, dtype);
            }
            None if dtype != compute_dtype(dtype) => {
                let (result, sign) =
                    self.run(op, task, batch, sides, shape, compute_dtype(dtype))?;
                return Ok((result.to_dtype(dtype)?, sign));
            }
            None => {
                return refuse(
                    op,
                    "a",
                    "a size that the device has a kernel for",
                    format!("{:?}", self.a.dims()),
                );
            }
        };
        let sign = outputs.second.map(|sign| tensor(sign, batch));
        let result = present(op, outputs.result)?;
        if !tracked {
            return Ok((tensor(result, shape), sign));
        }
        let saved = match (outputs.packed, outputs.pivots) {
            (Some(packed), Some(pivots)) => {
                let pivots = tensor(pivots, &self.a.dims()[..self.a.rank() - 1]);
                Self::factors(&tensor(packed, self.a.shape()), &pivots, Some(&self.target), false)
            }
            _ => self.clone(),
        };
        Ok((attach(op, result, shape, saved, task, sides)?, sign))
    }
}

impl Factored<Term> for System {
    fn solve(&self, b: &Term, transposed: bool) -> Result<Term> {
        let batch = operands::solve("solve", self.a.dims(), b.0.dims(), false).or_candle()?;
        self.solve_checked("solve", &batch, &b.0, false, transposed).map(Term)
    }

    fn inverse(&self) -> Result<Term> {
        Ok(Term(self.apply("inv", Task::Inverse, self.a.dtype())?.0))
    }

    fn cofactor(&self) -> Result<Term> {
        Ok(Term(self.apply("det", Task::DetGrad { log: false }, self.a.dtype())?.0))
    }
}
