//! `Qᵀ B` and `R` of `A = Q R`, which a kernel finds without forming `Q`.

use super::call::factors;
use super::problem::{Problem, Task};
use super::shapes::{ROWS, blocks};
use crate::ops::product::Product;
use crate::shape::split;
use crate::{
    Args, Dims, Matrices, Named, Op, Operand, Outcome, Slots, Spec, Tensor, View, call, filled,
    slots,
};

/// Wider matrices are factored by blocks of reflections, which form `Q` quickly.
const MOST_COLUMNS: usize = 128;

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

    /// Whether to reflect the right sides themselves. Many of them are quicker as a product with `Q`.
    pub fn spares_q(&self) -> bool {
        let [_, n, sides] = self.sizes();
        !self.is_shared && n <= MOST_COLUMNS && sides <= n
    }

    /// Each block of rows has its `Qᵢᵀ Bᵢ` and `Rᵢ`. One above another, those have the results of the whole.
    fn stacked<T: Tensor>(&self, a: &T, b: &T, stacks: usize) -> Outcome<T, Slots<T>> {
        let ((batch, ..), [m, n, sides]) = (split(&self.dims), self.sizes());
        let project = |a: T, b: T| {
            let dims = [a.dims()[0], n, sides].into_iter().collect();
            call(&Self::new(self.name, a.dims(), dims), slots([Some(&a), Some(&b)]))
        };
        let b = b.expanded(&[batch, &[m, sides]].concat())?;
        let [c, r, ..] = project(blocks(a, stacks)?, blocks(&{ b }, stacks)?)?;
        let above = |x, cols| T::reshaped(&filled(x), &[batch.iter().product(), stacks * n, cols]);
        project(above(r, n)?, above(c, sides)?)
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
        let stacks = self.rows.div_ceil(ROWS.max(4 * self.sizes()[1]));
        if stacks > 1 && self.spares_q() {
            return self.stacked(filled(a), filled(b), stacks).map(Some);
        }
        let (q, r) = factors(self.name, Task::Qr, filled(a), true)?.pair();
        Ok(Some(slots([Product::inner(&{ q }, filled(b)).value()?, r].map(Some))))
    }
}
