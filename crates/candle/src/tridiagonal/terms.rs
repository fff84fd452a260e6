//! Tensors on their way into and out of the derivative rules.

use batchlin_core::tridiagonal::rules::{self, BandAlgebra};
use batchlin_core::tridiagonal::{Role, Shapes};
use candle_core::{Result, Tensor};

use crate::algebra::Term;
use crate::check::compute_dtype;
use crate::grad::guarded;

impl BandAlgebra for Term {
    fn zeroed(&self) -> Result<Self> {
        self.0.zeros_like().map(Self)
    }
}

/// Rules compute in f32 for the half types.
pub(super) fn widened(tensor: &Tensor) -> Result<Term> {
    tensor.to_dtype(compute_dtype(tensor.dtype())).map(Term)
}

/// The gradient of `operand`, from one in the shape of the result that nothing else holds.
pub(super) fn fitted(
    shapes: &Shapes,
    role: Role,
    full: Tensor,
    operand: &Tensor,
) -> Result<Tensor> {
    let full = if full.dims() == operand.dims() { Term(full) } else { widened(&full)? };
    guarded(operand, rules::fit(shapes, role, &full)?.0.to_dtype(operand.dtype())?)
}

/// The gradient of an operand of an op whose result is empty.
pub(super) fn unaffected(operand: &Tensor) -> Result<Option<Tensor>> {
    operand.track_op().then(|| operand.zeros_like()).transpose()
}
