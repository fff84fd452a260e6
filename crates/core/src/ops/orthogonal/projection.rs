//! `Qᵀ B` and `R` of `A = Q R`, which a kernel finds without forming `Q`.

use super::call::factors;
use super::problem::{Problem, Task};
use crate::ops::product::Product;
use crate::shape::split;
use crate::{
    Args, Dims, Matrices, Named, Op, Operand, Outcome, Slots, Spec, Tensor, View, filled, slots,
};

/// It takes constants: `A`, which is not wide, and `B` in the type of the arithmetic.
#[derive(Clone, Debug)]
pub struct Projection {
    name: &'static str,
    /// Those of `Qᵀ B`.
    dims: Dims,
    rows: usize,
    /// Whether items share a matrix, whose `Q` then serves them all.
    pub is_shared: bool,
}

impl Projection {
    pub(crate) fn new(name: &'static str, a: &[usize], dims: Dims) -> Self {
        let ((own, rows, _), batch) = (split(a), split(&dims).0);
        let is_shared = own.iter().product::<usize>() != batch.iter().product();
        Self { name, dims, rows, is_shared }
    }

    /// The rows and the columns of `A`, and the columns of `B`.
    pub fn sizes(&self) -> [usize; 3] {
        let (_, n, sides) = split(&self.dims);
        [self.rows, n, sides]
    }

    /// The QR of arguments that lie there, and the layout of `B`.
    pub fn problem(&self, [a, b, ..]: Slots<View>) -> (Problem, Matrices) {
        let (a, b, (batch, ..)) = (filled(a), filled(b), split(&self.dims));
        let [layout, sides] = [a, b].map(|own| Matrices::of(own.dims, own.strides, batch));
        let a = Operand { layout, element: a.dtype.float() };
        (Problem { op: self.name, task: Task::Qr, vectors: false, a }, sides)
    }
}

impl Named for Projection {
    fn name(&self) -> &'static str {
        self.name
    }
}

impl Op for Projection {
    fn signature<T: Tensor>(&self, [a, ..]: &Slots<Spec>) -> Slots<Spec> {
        let Spec { dims, dtype, .. } = filled(a.as_ref());
        let (batch, _, n) = split(dims);
        slots(
            [[&self.dims[..], &[]], [batch, &[n, n]]]
                .map(|own| Some(Spec::new(&own, dtype.compute()))),
        )
    }

    fn decompose<T: Tensor>(&self, [a, b, ..]: Args<T>) -> Outcome<T, Option<Slots<T>>> {
        let (q, r) = factors(self.name, Task::Qr, filled(a), true)?.pair();
        Ok(Some(slots([Product::inner(&{ q }, filled(b)).value()?, r].map(Some))))
    }
}
