//! The op for solves and products, by a matrix or by its conjugate transpose.

use std::sync::{Arc, OnceLock};

use batchlin_core::rules::Algebra;
use batchlin_core::tridiagonal::rules::{self, Map};
use batchlin_core::tridiagonal::{Role, Routine, Shapes};
use candle_core::{CustomOp2, Result, Shape, Storage, Tensor};

use super::backend::Call;
use super::terms::{fitted, unaffected, widened};
use super::token::Mailbox;
use crate::backend::{View, forward_on_every_device, tensor, with_views};
use crate::grad::keeps_graph;

/// Takes the bands' token and the vector.
pub(super) struct MapOp {
    op: &'static str,
    shapes: Shapes,
    map: Map,
    bands: [Tensor; 3],
    mailbox: Mailbox,
    /// Where a solve leaves its info, if that is wanted.
    info: Option<Arc<OnceLock<Tensor>>>,
}

impl MapOp {
    /// The op for operands of one float dtype, on one device that we have kernels for.
    pub fn new(op: &'static str, shapes: Shapes, map: Map, bands: [Tensor; 3]) -> Self {
        Self { op, shapes, map, bands, mailbox: Mailbox::default(), info: None }
    }

    /// Asks for info, which the returned cell holds after the op has run.
    pub fn request_info(&mut self) -> Arc<OnceLock<Tensor>> {
        self.info.insert(Arc::default()).clone()
    }

    pub fn token(&self) -> Result<Tensor> {
        self.mailbox.token(&self.bands)
    }

    pub fn apply(self, vector: &Tensor) -> Result<Tensor> {
        self.token()?.apply_op2(vector, self)
    }

    pub fn forward(&self, _token: View, vector: View) -> Result<(Storage, Shape)> {
        let routine = if self.map.inverse {
            Routine::Solve { info: self.info.is_some() }
        } else {
            Routine::Product
        };
        let call = Call { op: self.op, routine, shapes: &self.shapes, adjoint: self.map.adjoint };
        let filled = with_views(self.bands.each_ref(), |[lower, diag, upper]| {
            call.run([lower, diag, upper, vector, vector])
        })?;
        if let (Some(cell), Some(info)) = (&self.info, filled.info) {
            cell.get_or_init(|| tensor(info, &self.shapes.batch()[..]));
        }
        Ok((filled.first, self.shapes.result().into()))
    }

    fn wanted(&self) -> [bool; 3] {
        self.bands.each_ref().map(Tensor::track_op)
    }

    /// A solve's gradients from one kernel, outside the graph.
    fn fused_gradients(&self, solution: &Tensor, grad: &Tensor) -> Result<[Option<Tensor>; 4]> {
        let (shapes, [lower, diag, upper]) = (self.shapes.with_full_input(), &self.bands);
        let routine = Routine::SolveBackward { bands: self.wanted() };
        let call = Call { op: self.op, routine, shapes: &shapes, adjoint: true };
        let filled = with_views([lower, diag, upper, grad, solution], |views| call.run(views))?;
        let [lower, diag, upper] = filled.more;
        Ok([lower, diag, upper, Some(filled.first)]
            .map(|full| full.map(|full| tensor(full, shapes.result()))))
    }

    /// The gradients by the rule, which can be differentiated again.
    fn ruled_gradients(
        &self,
        vector: &Tensor,
        result: &Tensor,
        grad: &Tensor,
    ) -> Result<[Option<Tensor>; 4]> {
        let keep = keeps_graph();
        let used = |tensor: &Tensor| if keep { tensor.clone() } else { tensor.detach() };
        let bands = self.bands.each_ref().map(used);
        let pulled = Self::new(self.op, self.shapes.with_full_input(), self.map.pullback(), bands)
            .apply(grad)?;
        let x = match self.map.inverse {
            true => used(result),
            false => widened(&used(vector))?
                .reshaped(&self.shapes.aligned(Role::Input))?
                .0
                .broadcast_as(result.shape())?,
        };
        let terms = [&widened(&x)?, &widened(grad)?, &widened(&pulled)?];
        let gradients = rules::map_gradients(&self.shapes, self.map, terms, self.wanted())?;
        Ok(gradients.map(|gradient| gradient.map(|term| term.0)))
    }
}

impl CustomOp2 for MapOp {
    fn name(&self) -> &'static str {
        self.op
    }

    forward_on_every_device!(token token_layout, vector layout);

    fn bwd(
        &self,
        token: &Tensor,
        vector: &Tensor,
        result: &Tensor,
        grad: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let mut gradients = match self.map {
            _ if result.elem_count() == 0 => [const { None }; 4],
            Map { inverse: true, adjoint: false } if !keeps_graph() => {
                self.fused_gradients(result, grad)?
            }
            _ => self.ruled_gradients(vector, result, grad)?,
        };
        let operands = self.bands.iter().chain([vector]);
        for ((gradient, role), operand) in gradients.iter_mut().zip(Role::ALL).zip(operands) {
            *gradient = match gradient.take() {
                Some(full) if operand.track_op() && operand.elem_count() > 0 => {
                    Some(fitted(&self.shapes, role, full, operand)?)
                }
                _ => unaffected(operand)?,
            };
        }
        let [lower, diag, upper, vector] = gradients;
        Ok((self.mailbox.post(token, [lower, diag, upper])?, vector))
    }
}
