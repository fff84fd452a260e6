//! An operation of five arguments and two differentiable outputs, with which an adapter tests its graph.

use crate::{Args, Named, Op, Outcome, Saved, Slots, Spec, Tensor, filled, join, slots};

/// `p = a b c d e` and `s = (a + b + c + d + e)²`, entry by entry.
#[derive(Clone, Debug)]
pub struct ProductAndSquare;

fn fold<T: Tensor>(args: Args<T>, op: fn(&T, &T) -> Outcome<T>) -> Outcome<T> {
    args[1..].iter().flatten().try_fold(filled(args[0]).clone(), |all, arg| op(&all, arg))
}

impl ProductAndSquare {
    /// Its outputs in the graph, as if a kernel had made them. `fresh` takes a constant's storage.
    pub fn apply<T: Tensor>(args: Args<T>, fresh: impl Fn(T) -> T::Fresh) -> Outcome<T, [T; 2]> {
        let plain = args.map(|arg| arg.map(T::detached));
        let made = filled(Self.decompose(plain.each_ref().map(Option::as_ref))?);
        let specs =
            Self.signature::<T>(&slots([args[0].map(|a| Spec::new(&[a.dims()], a.dtype()))]));
        let [product, square, ..] =
            join(Self, args, &specs, made.map(|output| output.map(&fresh)))?;
        Ok([product, square].map(filled))
    }
}

impl Named for ProductAndSquare {
    fn name(&self) -> &'static str {
        "product_and_square"
    }
}

impl Op for ProductAndSquare {
    fn signature<T: Tensor>(&self, [first, ..]: &Slots<Spec>) -> Slots<Spec> {
        slots([0; 2].map(|_| first.clone().map(|spec| spec.with_gradient(true))))
    }

    fn decompose<T: Tensor>(&self, args: Args<T>) -> Outcome<T, Option<Slots<T>>> {
        let sum = fold(args, T::plus)?;
        Ok(Some(slots([Some(fold(args, T::times)?), Some(sum.times(&sum)?)])))
    }

    fn with_pullback(&self) -> Option<Self> {
        Some(Self)
    }

    fn pullback<T: Tensor>(
        &self,
        saved: &Saved<T>,
        [of_product, of_square, ..]: &Slots<T>,
    ) -> Outcome<T, Slots<T>> {
        let (product, sum) = (
            filled(saved.outputs[0].as_ref()),
            fold(saved.args.each_ref().map(Option::as_ref), T::plus)?,
        );
        let zeros = sum.full(0.0, sum.dims(), sum.dtype())?;
        let [of_product, of_square] =
            [of_product, of_square].map(|grad| grad.as_ref().unwrap_or(&zeros));
        let mut gradients = slots([]);
        for (gradient, arg) in gradients.iter_mut().zip(saved.args.iter().flatten()) {
            *gradient = Some(
                of_product.times(product)?.over(arg)?.plus(&of_square.times(&sum.plus(&sum)?)?)?,
            );
        }
        Ok(gradients)
    }
}
