//! Puts a finished result into Candle's graph.
//!
//! A fused kernel reads the factors but sends its gradient to the matrix, and may have several
//! outputs. So the kernel runs first, and an op on the tensors that want gradients hands its result on.

use std::sync::{Mutex, PoisonError};

use batchlin_core::Task;
use candle_core::{CustomOp1, CustomOp2, Result, Shape, Storage, Tensor};

use super::backward;
use super::system::{Sides, System};
use crate::backend::{View, forward_on_every_device, present};

struct Attached {
    op: &'static str,
    result: Mutex<Option<Storage>>,
    shape: Shape,
    system: System,
    task: Task,
}

impl Attached {
    fn hand_on(&self) -> Result<(Storage, Shape)> {
        let result = self.result.lock().unwrap_or_else(PoisonError::into_inner).take();
        Ok((present(self.op, result)?, self.shape.clone()))
    }
}

struct OfMatrix(Attached);

impl OfMatrix {
    fn forward(&self, _: View) -> Result<(Storage, Shape)> {
        self.0.hand_on()
    }
}

impl CustomOp1 for OfMatrix {
    fn name(&self) -> &'static str {
        self.0.op
    }

    forward_on_every_device!(storage layout);

    fn bwd(&self, _: &Tensor, result: &Tensor, grad: &Tensor) -> Result<Option<Tensor>> {
        backward::of_matrix(self.0.op, &self.0.system, self.0.task, result, grad).map(Some)
    }
}

/// With whether the right sides are vectors.
struct Solved(Attached, bool);

impl Solved {
    fn forward(&self, _: View, _: View) -> Result<(Storage, Shape)> {
        self.0.hand_on()
    }
}

impl CustomOp2 for Solved {
    fn name(&self) -> &'static str {
        self.0.op
    }

    forward_on_every_device!(a a_layout, b b_layout);

    fn bwd(
        &self,
        _: &Tensor,
        b: &Tensor,
        x: &Tensor,
        grad: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        backward::solve(
            self.0.op,
            &self.0.system,
            (self.0.task == Task::Solve { transposed: true }, self.1),
            b,
            x,
            grad,
        )
    }
}

/// The result of `task` on `system`, with gradients for the system's target and the right sides.
pub(super) fn attach(
    op: &'static str,
    result: Storage,
    shape: Shape,
    system: System,
    task: Task,
    sides: Option<Sides>,
) -> Result<Tensor> {
    let target = system.target.clone();
    let attached = Attached { op, result: Mutex::new(Some(result)), shape, system, task };
    match sides {
        Some(Sides { given, matrices }) => {
            target.apply_op2(given, Solved(attached, given.rank() < matrices.rank()))
        }
        None => target.apply_op1(OfMatrix(attached)),
    }
}
