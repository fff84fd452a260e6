//! Least squares by substitution, for the items whose triangle proves their rank full.

use std::cmp::Ordering;

use super::norm::squared_norm;
use super::orthogonal::Projection;
use super::triangles::inverse;
use super::weigh::{Weight, scaled};
use crate::ops::lu::{Source, System};
use crate::shape::split;
use crate::{Args, Dims, Named, Op, Outcome, Slots, Spec, Tensor, Triangle, call, filled, slots};

/// As an operation, it takes constants `A = Q R` that are not wide, and `B`. It gives the two results of
/// `substituted`, with `Qᵀ B` between them.
#[derive(Clone, Debug)]
pub struct FullRank {
    /// The first step.
    pub projection: Projection,
    /// What the square of a condition number must stay below.
    pub limit: f64,
}

impl FullRank {
    /// For matrices of shape `a`, and solutions of shape `dims`.
    pub(super) fn new(name: &'static str, rtol: f64, a: &[usize], dims: Dims) -> Self {
        let limit = rtol.powi(-2).min(f32::MAX.into());
        Self { projection: Projection::new(name, a, dims), limit }
    }

    /// `T⁻¹ c`, or `T⁻¹`, for a `triangle` that holds nothing else; and `T`. An item has zeros in the second if
    /// its rank is proved full, and else in the first.
    pub(super) fn substituted<T: Tensor>(
        &self,
        t: T,
        triangle: Triangle,
        c: Option<&T>,
    ) -> Outcome<T, [T; 2]> {
        let (name, (batch, k, _)) = (self.name(), split(t.dims()));
        let (scalars, column) = ([batch, &[1, 1]].concat(), [batch, &[k, 1]].concat());
        // `|T| |T⁻¹|` is at least the condition number. If a norm overflows, nothing is proved.
        let inverse = inverse(name, &t, triangle)?;
        let bound = squared_norm(&t)?.times(&squared_norm(&inverse)?)?.reshaped(&scalars)?;
        let limit = bound.scalar(self.limit)?;
        let doubtful = bound.compared(Ordering::Less, &limit)?.not()?.or(&bound.is_non_finite()?)?;
        let only = |x: T, mask: T| {
            scaled(name, &x, Weight::Times, &mask.converted(x.dtype())?.expanded(&column)?)
        };
        let system = System::new(Source::Triangle(triangle), t.clone());
        let x = c.map_or(Ok(inverse), move |c| system.solve(name, c, false, false))?;
        Ok([only(x, doubtful.not()?)?, only(t, doubtful)?])
    }
}

impl Named for FullRank {
    fn name(&self) -> &'static str {
        self.projection.name()
    }
}

impl Op for FullRank {
    fn signature<T: Tensor>(&self, args: &Slots<Spec>) -> Slots<Spec> {
        let [c, r, ..] = self.projection.signature::<T>(args);
        slots([c.clone(), c, r])
    }

    fn decompose<T: Tensor>(&self, args: Args<T>) -> Outcome<T, Option<Slots<T>>> {
        let [c, r, ..] = call(&self.projection, args)?;
        let [x, rest] = self.substituted(filled(r), Triangle::Upper, c.as_ref())?;
        Ok(Some(slots([Some(x), c, Some(rest)])))
    }
}
