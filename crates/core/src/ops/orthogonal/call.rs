//! A factorization as an operation: its outputs, and its derivatives.

use super::problem::{Problem, Task};
use super::shapes;
use crate::ops::product::{Product, product};
use crate::ops::weigh::{Gradient, Rule};
use crate::shape::split;
use crate::{
    Args, Matrices, Named, Op, Operand, Outcome, Saved, Slots, Spec, Tensor, View, call, filled,
    slots,
};

/// A [`Problem`] on a tensor.
#[derive(Clone, Debug)]
pub struct OrthogonalCall {
    pub(super) name: &'static str,
    task: Task,
    pub(super) vectors: bool,
    dims: [usize; 2],
}

/// What a [`Task`] has of `Q`, `V` or `U`; the values; and `R` or `Vᵀ`.
#[derive(Clone, Debug)]
pub(crate) struct Factors<T> {
    pub left: Option<T>,
    /// Vectors, or columns where the framework keeps dims.
    pub values: Option<T>,
    pub right: Option<T>,
}

impl<T: Tensor> Factors<T> {
    fn of([left, values, right, ..]: Slots<T>) -> Self {
        Self { left, values, right }
    }

    /// The values as columns.
    pub fn columns(&self) -> Outcome<T, Option<T>> {
        let ones = &[1][..usize::from(!T::KEEPS_DIMS)];
        self.values
            .as_ref()
            .map(|values| values.reshaped(&[values.dims(), ones].concat()))
            .transpose()
    }

    /// `Q` and `R`, or `U` and `Vᵀ`.
    pub fn pair(self) -> (T, T) {
        (filled(self.left), filled(self.right))
    }
}

/// Factors checked matrices, in the type of the arithmetic.
pub(crate) fn factors<T: Tensor>(
    name: &'static str,
    task: Task,
    a: &T,
    vectors: bool,
) -> Outcome<T, Factors<T>> {
    let (batch, m, n) = split(a.dims());
    // An empty batch has nothing to decompose, whatever its matrices' shape.
    let dims = if a.is_empty() { [0, 0] } else { [m, n] };
    let op = OrthogonalCall { name, task, vectors: vectors || a.is_tracked(), dims };
    Ok(Factors::of(call(&op, slots([Some(&*a.walkable(batch, 2)?)]))?))
}

impl OrthogonalCall {
    /// Whether its shape is one for kernels. The others are brought to those.
    pub fn has_kernels(&self) -> bool {
        let [m, n] = self.dims;
        m.min(n) == 0
            || match self.task {
                Task::Qr => shapes::stacks(m, n) == 1,
                Task::Eigh | Task::Svd => m == n,
            }
    }

    /// Whether it is a QR of at most these rows.
    pub fn is_qr_within(&self, rows: usize) -> bool {
        self.task == Task::Qr && self.dims[0] <= rows
    }

    /// The problem for matrices that lie there.
    pub fn problem(&self, [a, ..]: Slots<View>) -> Problem {
        let View { dims, strides, dtype } = filled(a);
        let a =
            Operand { layout: Matrices::of(dims, strides, split(dims).0), element: dtype.float() };
        Problem { op: self.name, task: self.task, vectors: self.vectors, a }
    }
}

impl Named for OrthogonalCall {
    fn name(&self) -> &'static str {
        self.name
    }
}

impl Op for OrthogonalCall {
    fn signature<T: Tensor>(&self, [a, ..]: &Slots<Spec>) -> Slots<Spec> {
        let Spec { dims, dtype, .. } = filled(a.as_ref());
        let (batch, m, n) = split(dims);
        let k = m.min(n);
        let own = [&[m, k][..], &[k, 1][..1 + usize::from(T::KEEPS_DIMS)], &[k, n]];
        let spec = |own| Spec::new(&[batch, own], dtype.compute()).with_gradient(true);
        slots(
            self.task
                .outputs(self.vectors)
                .into_iter()
                .zip(own)
                .map(|(has, own)| has.then(|| spec(own))),
        )
    }

    fn decompose<T: Tensor>(&self, [a, ..]: Args<T>) -> Outcome<T, Option<Slots<T>>> {
        let Factors { left, values, right } = match self.task {
            _ if self.has_kernels() => return Ok(None),
            Task::Qr => shapes::stacked_qr(self.name, filled(a))?,
            Task::Eigh | Task::Svd => shapes::oblong_svd(self, filled(a))?,
        };
        Ok(Some(slots([left, values, right])))
    }

    fn with_pullback(&self) -> Option<Self> {
        Some(self.clone())
    }

    fn pulls_back_decomposition(&self) -> bool {
        true
    }

    fn pullback<T: Tensor>(&self, saved: &Saved<T>, grads: &Slots<T>) -> Outcome<T, Slots<T>> {
        let (own, grads) = (Factors::of(saved.outputs.clone()), Factors::of(grads.clone()));
        let values = match (own.columns()?, grads.columns()?) {
            (Some(values), Some(grad)) => Some(values.join(&grad, grad.rank() - 1)?),
            (values, _) => values,
        };
        let rule = match self.task {
            Task::Qr => Rule::Qr,
            Task::Eigh => Rule::Eigh,
            Task::Svd => Rule::Svd,
        };
        let (left, right, grads) = (filled(own.left), own.right, [grads.left, grads.right]);
        let gradient = Gradient { name: self.name, rule, left, values, right, grads };
        let is_wide_qr = self.task == Task::Qr && self.dims[0] < self.dims[1];
        Ok(slots([Some(if is_wide_qr { wide_qr(gradient)? } else { gradient.compute()? })]))
    }

    fn saves(&self, _: usize) -> bool {
        false
    }
}

/// `[X Y] = Q [R₁ R₂]` is the QR of the square `X`, and `R₂ = Qᵀ Y`. So `gY = Q gR₂`, and `Q` gets
/// `Y gR₂ᵀ = Q R₂ gR₂ᵀ` more.
fn wide_qr<T: Tensor>(whole: Gradient<T>) -> Outcome<T> {
    let (q, r, [of_q, of_r]) = (&whole.left, filled(whole.right.as_ref()), whole.grads.clone());
    let ((_, m, n), last) = (split(r.dims()), r.rank() - 1);
    let (square, rest) = (|x: &T| x.slice(last, 0, m), |x: &T| x.slice(last, m, n - m));
    let (of_q, of_y) = match &of_r {
        Some(of_r) => {
            let of_y = Product { gradient: Some(1), ..Product::new(q.clone(), rest(of_r)?) };
            let y = product(q, &rest(r)?)?;
            let more =
                Product { gradient: Some(1), addend: of_q, ..Product::outer(&y, &rest(of_r)?) };
            (Some(more.value()?), of_y.value()?)
        }
        None => (of_q, r.full(0.0, rest(r)?.dims(), r.dtype())?),
    };
    let grads = [of_q, of_r.as_ref().map(square).transpose()?];
    Gradient { right: Some(square(r)?), grads, ..whole.clone() }.compute()?.join(&of_y, last)
}
