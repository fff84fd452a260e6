//! The ops for `log |det A|` and for its gradient.

use std::sync::{Arc, OnceLock};

use batchlin_core::Dims;
use batchlin_core::tridiagonal::{Role, Routine, Shapes, rules};
use candle_core::{CustomOp3, Result, Shape, Storage, Tensor};

use super::backend::Call;
use super::terms::{fitted, unaffected, widened};
use crate::backend::{View, forward_on_every_device, tensor, with_views};
use crate::check::refuse;
use crate::grad::keeps_graph;

pub(super) const SLOGDET: &str = "Tridiagonal::slogdet";

type BandGradients = (Option<Tensor>, Option<Tensor>, Option<Tensor>);

/// The sign and the logarithm, for bands of one float dtype on one device that we have kernels for.
pub(super) fn slogdet(
    shapes: Shapes,
    [lower, diag, upper]: &[Tensor; 3],
) -> Result<(Tensor, Tensor)> {
    let sign = Arc::new(OnceLock::new());
    let log = lower.apply_op3(
        diag,
        upper,
        LogDetOp { shapes, stage: Stage::Value { sign: sign.clone() } },
    )?;
    Ok((sign.get().expect("the op has run").clone(), log))
}

/// Takes the three bands. Each stage is the derivative of the one before.
struct LogDetOp {
    shapes: Shapes,
    stage: Stage,
}

enum Stage {
    Value {
        sign: Arc<OnceLock<Tensor>>,
    },
    /// The gradients of the three bands, one after another along a new first dim.
    Gradient,
    /// The change of those along a direction of the same shape. It is their gradient too, since a
    /// Hessian is symmetric.
    Curvature {
        direction: Tensor,
    },
}

impl LogDetOp {
    fn forward(&self, lower: View, diag: View, upper: View) -> Result<(Storage, Shape)> {
        let run = |routine, extra: View| {
            Call { op: SLOGDET, routine, shapes: &self.shapes, adjoint: false }
                .run([lower, diag, upper, diag, extra])
        };
        let mut stacked = Dims::from_slice(self.shapes.result());
        stacked.insert(0, 3);
        let (filled, dims) = match &self.stage {
            Stage::Value { .. } => (run(Routine::LogDet, diag)?, self.shapes.batch()),
            Stage::Gradient => (run(Routine::LogDetGradient, diag)?, stacked),
            Stage::Curvature { direction } => {
                (with_views([direction], |[view]| run(Routine::LogDetCurvature, view))?, stacked)
            }
        };
        if let (Stage::Value { sign }, [Some(signs), ..]) = (&self.stage, filled.more) {
            sign.get_or_init(|| tensor(signs, &dims[..]));
        }
        Ok((filled.first, dims[..].into()))
    }

    fn derived(&self, stage: Stage, bands: [&Tensor; 3], keep: bool) -> Result<Tensor> {
        let [lower, diag, upper] =
            bands.map(|band| if keep { band.clone() } else { band.detach() });
        lower.apply_op3(&diag, &upper, Self { shapes: self.shapes.clone(), stage })
    }
}

impl CustomOp3 for LogDetOp {
    fn name(&self) -> &'static str {
        SLOGDET
    }

    forward_on_every_device!(s1 l1, s2 l2, s3 l3);

    fn bwd(
        &self,
        lower: &Tensor,
        diag: &Tensor,
        upper: &Tensor,
        _: &Tensor,
        grad: &Tensor,
    ) -> Result<BandGradients> {
        let (shapes, bands, keep) = (&self.shapes, [lower, diag, upper], keeps_graph());
        if shapes.result().contains(&0) {
            return Ok((unaffected(lower)?, unaffected(diag)?, unaffected(upper)?));
        }
        let stacked = widened(&match self.stage {
            Stage::Value { .. } => self.derived(Stage::Gradient, bands, keep)?,
            Stage::Gradient => {
                self.derived(Stage::Curvature { direction: grad.contiguous()? }, bands, keep)?
            }
            Stage::Curvature { .. } => {
                return refuse(SLOGDET, "derivative", "the first or the second", "the third");
            }
        })?;
        let gradient = |role: Role| {
            let band = bands[role as usize];
            if !band.track_op() || band.elem_count() == 0 {
                return unaffected(band);
            }
            let full = match self.stage {
                Stage::Value { .. } => {
                    rules::log_det_gradient(shapes, role, &stacked, &widened(grad)?)?.0
                }
                _ => stacked.0.get(role as usize)?.force_contiguous()?,
            };
            fitted(shapes, role, full, band).map(Some)
        };
        Ok((gradient(Role::Lower)?, gradient(Role::Diag)?, gradient(Role::Upper)?))
    }
}
