//! One task on positive definite matrices, as every backend takes it.

use crate::{Element, Operand, Result, filled, require_len};

/// What is computed. A factor that failed is all NaN, so that the other tasks need not look for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    /// `L`, and info.
    Factor,
    /// The same for a given `L`: its lower triangle, and the info of its diagonal.
    Adopt,
    /// `log det A`.
    LogDet,
    /// `A⁻¹ b`.
    Solve,
    /// The same for a gradient `b`, whose columns of zeros give zeros. A second result is the gradient
    /// of `A`, for which `grad` holds the solutions.
    SolveGrad,
    /// `A⁻¹`.
    Inverse,
    /// `log N(b; 0, A)`.
    Gaussian,
    /// The gradient of `A` from that of `L`.
    FactorGrad,
    /// The gradient of `A` from that of `log det A`.
    LogDetGrad,
    /// The gradients of `A` and of `b` from that of `log N(b; 0, A)`.
    GaussianGrad,
}

/// A task with the layouts of its operands. Every output is dense.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Problem {
    pub op: &'static str,
    pub task: Task,
    /// Whether `a` holds matrices, whose symmetric part is factored first, or else factors.
    pub factoring: bool,
    pub a: Operand,
    pub b: Option<Operand>,
    /// The incoming gradient, as matrices.
    pub grad: Option<Operand>,
    /// The result, and a second gradient. Only a Gaussian's may lack the first.
    pub results: [Option<Element>; 2],
}

impl Problem {
    /// The number of items.
    pub fn count(&self) -> usize {
        self.a.layout.batch.count()
    }

    /// The rows of a matrix.
    pub fn size(&self) -> usize {
        self.a.layout.rows
    }

    /// The columns of `b`.
    pub fn sides(&self) -> usize {
        self.b.as_ref().map_or(0, |b| b.layout.cols)
    }

    /// The entries of a solve's result, if the buffers of its factors, right sides and result are long
    /// enough with these lengths.
    ///
    /// # Errors
    /// If one is not.
    pub fn checked_solution_len(&self, [l, b, x]: [usize; 3]) -> Result<usize> {
        let len = filled(self.output_lens()[0]);
        require_len(self.op, "l", l, self.a.layout.span())?;
        require_len(self.op, "b", b, filled(self.b.as_ref()).layout.span())?;
        require_len(self.op, "x", x, len).map(|()| len)
    }

    /// The type of the arithmetic.
    pub fn compute(&self) -> Element {
        self.a.element.compute()
    }

    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.output_lens().iter().flatten().all(|&len| len == 0)
    }

    /// The entries of the two results and of info, as far as it has them.
    pub fn output_lens(&self) -> [Option<usize>; 3] {
        let (count, n) = (self.count(), self.size());
        let own = match self.task {
            Task::LogDet | Task::Gaussian => 1,
            Task::Solve | Task::SolveGrad => n * self.sides(),
            Task::Factor
            | Task::Adopt
            | Task::Inverse
            | Task::FactorGrad
            | Task::LogDetGrad
            | Task::GaussianGrad => n * n,
        };
        let info = matches!(self.task, Task::Factor | Task::Adopt).then_some(count);
        let second = if self.task == Task::SolveGrad { n * n } else { n };
        [self.results[0].map(|_| count * own), self.results[1].map(|_| count * second), info]
    }
}
