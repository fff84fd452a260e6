//! The gradient of a matrix with orthonormal factors: one kernel, or products around its middle.

use super::call::{scaled, weigh};
use super::problem::{Rule, Task, Weight};
use crate::ops::product::Product;
use crate::ops::triangles::{inverse, on_diagonal};
use crate::shape::split;
use crate::silence::{silent, somewhere};
use crate::{Args, Outcome, Tensor, Triangle, filled};

/// The operands of a [`Task::Gradient`], in any shape but that of a wide QR.
#[derive(Clone)]
pub(crate) struct Gradient<T> {
    pub name: &'static str,
    pub rule: Rule,
    pub left: T,
    pub values: Option<T>,
    pub right: Option<T>,
    pub grads: [Option<T>; 2],
}

/// A product whose factor `at` comes from the incoming gradient.
fn carrying<T: Tensor>(at: usize, product: Product<T>) -> Outcome<T> {
    Product { gradient: Some(at), ..product }.value()
}

impl<T: Tensor> Gradient<T> {
    pub(super) fn of(name: &'static str, rule: Rule, args: Args<T>) -> Self {
        let [left, values, right, first, second] = args.map(Option::<&T>::cloned);
        Self { name, rule, left: filled(left), values, right, grads: [first, second] }
    }

    fn args(&self) -> Args<'_, T> {
        let [first, second] = self.grads.each_ref().map(Option::as_ref);
        [Some(&self.left), self.values.as_ref(), self.right.as_ref(), first, second]
    }

    /// The rows and the columns of the matrix, and the number of its values.
    fn dims(&self) -> [usize; 3] {
        let (_, m, k) = split(self.left.dims());
        [m, self.right.as_ref().map_or(m, |right| split(right.dims()).2), k]
    }

    pub fn compute(&self) -> Outcome<T> {
        let [m, n, _] = self.dims();
        weigh(self.name, Task::Gradient(self.rule), self.args(), [m, n])
    }

    /// The values alone, and their gradient if there is one.
    fn columns(&self) -> Outcome<T, [Option<T>; 2]> {
        let column = |at: usize| {
            let values = self.values.as_ref().filter(|values| at < split(values.dims()).2);
            values.map(|values| values.slice(values.rank() - 1, at, 1)).transpose()
        };
        Ok([column(0)?, column(1)?])
    }

    /// With harmless factors for the silent items in which a gradient would not be finite.
    fn silenced(&self) -> Outcome<T, Self> {
        let ones = |grad: &T| grad.full(1.0, grad.dims(), grad.dtype());
        let [left, values, right, ..] = self.args().map(|arg| arg.map(T::detached));
        let [first, second] = self.grads.each_ref().map(|grad| grad.as_ref().map(ones).transpose());
        let trial = Self { left: filled(left), values, right, grads: [first?, second?], ..*self };
        let [values, of_values] = self.columns()?;
        let mut mask = somewhere(&trial.compute()?.is_non_finite()?)?
            .or(&somewhere(&self.left.is_non_finite()?)?)?;
        for grad in self.grads.iter().chain([&of_values]).flatten() {
            mask = mask.and(&silent(grad)?)?;
        }
        let right = self
            .right
            .as_ref()
            .map(|x| x.fill(&mask, 0.0)?.fill(&mask.and(&on_diagonal(x)?)?, 1.0));
        let values = match (values.map(|values| values.fill(&mask, 1.0)).transpose()?, of_values) {
            (Some(values), Some(grad)) => Some(values.join(&grad, grad.rank() - 1)?),
            (values, _) => values,
        };
        Ok(Self {
            left: self.left.fill(&mask, 0.0)?,
            values,
            right: right.transpose()?,
            ..self.clone()
        })
    }

    pub(super) fn composed(&self) -> Outcome<T> {
        let is_tracked = self.args().into_iter().flatten().any(T::is_tracked);
        if is_tracked { self.silenced()?.by_products() } else { self.by_products() }
    }

    /// `U K Vᵀ` is the part of the gradient within the spans of `U` and `V`. A tall `A` that changes
    /// outside that of `U` has `dU = (I - U Uᵀ) dA V S⁻¹`, which adds `(gU - U P) S⁻¹ Vᵀ`. A wide one
    /// adds `U S⁻¹ (gV - V Q)ᵀ` likewise. `U Vᵀ` has `gU = G V` and `gV = Gᵀ U`.
    fn by_products(&self) -> Outcome<T> {
        let (Self { name, rule, left: u, grads, .. }, [m, n, k]) = (self, self.dims());
        let (vt, [values, of_values]) =
            (&self.right.clone().map_or_else(|| u.transposed(), Ok)?, self.columns()?);
        let (of_u, of_vt) = match grads {
            [None, None] => {
                let scaled = scaled(name, vt, Weight::Times, &filled(of_values))?;
                return carrying(1, Product::new(u.clone(), scaled));
            }
            [Some(grad), _] if rule.is_two_sided() && m < n => {
                (None, Some(carrying(1, Product::inner(u, grad))?))
            }
            [Some(grad), _] if rule.is_two_sided() => {
                (Some(carrying(0, Product::outer(grad, vt))?), None)
            }
            [first, second] => (first.clone(), second.clone()),
        };
        let p = of_u.as_ref().map(|grad| carrying(1, Product::inner(u, grad))).transpose()?;
        let q = of_vt.as_ref().map(|grad| carrying(1, Product::outer(vt, grad))).transpose()?;
        let last = &if *rule == Rule::Qr {
            inverse(name, vt, Triangle::Upper)?.transposed()?
        } else {
            vt.clone()
        };
        let over =
            |x: &T| values.as_ref().map_or(Ok(x.clone()), |s| scaled(name, x, Weight::Over, s));

        let outside = match (of_u, of_vt) {
            (Some(grad), _) if m > k => {
                let within = Product::new(u.clone(), filled(p.clone()));
                let rest = carrying(1, Product { scale: -1.0, addend: Some(grad), ..within })?;
                Some(carrying(0, Product::new(rest, over(last)?))?)
            }
            (_, Some(grad)) if n > k => {
                let within = Product::inner(filled(q.as_ref()), vt);
                let rest = carrying(0, Product { scale: -1.0, addend: Some(grad), ..within })?;
                Some(carrying(1, Product::inner(&over(&u.transposed()?)?, &rest))?)
            }
            _ => None,
        };
        let (p, q) = match (p, q) {
            (None, Some(q)) if rule.is_two_sided() => (Some(q.transposed()?), None),
            both => both,
        };
        let args = [None, self.values.as_ref(), None, p.as_ref(), q.as_ref()];
        let middle = weigh(name, Task::Middle(*rule), args, [k, k])?;
        drop((p, q));
        let half = carrying(0, Product::new(middle, last.clone()))?;
        carrying(1, Product { addend: outside, ..Product::new(u.clone(), half) })
    }
}
