//! The product as an operation: its output, and its derivative.

use super::problem::{Factor, Problem};
use crate::ops::triangles::keep;
use crate::{
    Args, Batch, Dims, Dtype, Matrices, Named, Op, Operand, Outcome, Saved, Slots, Spec, Tensor,
    Triangle, View, call, filled, join, slots,
};

/// The arguments are the two factors and the addend. Without a second factor, the first is both.
const ADDEND: usize = 2;

/// `addend + scale a b`, before it is computed.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Product<T> {
    pub factors: [T; 2],
    pub transposed: [bool; 2],
    pub scale: f64,
    pub addend: Option<T>,
    /// The factor that is an incoming gradient. Its zeros give zero even beside NaN.
    pub(crate) gradient: Option<usize>,
    /// Whether that factor, `G`, is square and stands for `G + Gᵀ`.
    pub(crate) mirrored: bool,
    /// The part of a square result that is not made zero, if not all.
    pub(crate) keep: Option<Triangle>,
}

impl<T: Tensor> Product<T> {
    /// `a b`.
    pub fn new(a: T, b: T) -> Self {
        Self {
            factors: [a, b],
            transposed: [false; 2],
            scale: 1.0,
            addend: None,
            gradient: None,
            mirrored: false,
            keep: None,
        }
    }

    /// `p qᵀ`.
    pub(crate) fn outer(p: &T, q: &T) -> Self {
        Self { transposed: [false, true], ..Self::new(p.clone(), q.clone()) }
    }

    /// `pᵀ q`.
    pub(crate) fn inner(p: &T, q: &T) -> Self {
        Self { transposed: [true, false], ..Self::new(p.clone(), q.clone()) }
    }

    /// The sum of a term for each item of `batch`.
    pub(super) fn run(
        &self,
        name: &'static str,
        batch: &[usize],
        dims: &[usize],
        result: Dtype,
    ) -> Outcome<T> {
        let [product, ..] = self.with_call(name, batch, dims, result, call)?;
        Ok(filled(product))
    }

    /// The product of constants as the only output of `op`, which is a function of `args`.
    pub(crate) fn as_output(&self, op: impl Op, args: Args<T>, dims: &[usize]) -> Outcome<T> {
        let dtype = filled(args[0]).dtype();
        let specs = &slots([Some(Spec::new(&[dims], dtype).with_gradient(true))]);
        let run = |product: &ProductCall, factors: Args<T>| T::run(product, factors, specs);
        let [fresh, ..] =
            filled(self.with_call(op.name(), &dims[..dims.len() - 2], dims, dtype, run)?);
        if !args.iter().flatten().any(|arg| arg.is_tracked()) {
            return Ok(T::constant(filled(fresh)));
        }
        let [output, ..] = join(op, args, specs, slots([fresh]))?;
        Ok(filled(output))
    }

    fn with_call<R>(
        &self,
        name: &'static str,
        batch: &[usize],
        dims: &[usize],
        result: Dtype,
        run: impl FnOnce(&ProductCall, Args<T>) -> Outcome<T, R>,
    ) -> Outcome<T, R> {
        let [a, b] = self.factors.each_ref().map(|x| x.walkable(batch, 2));
        let own = &dims[..dims.len() - 2];
        let c = self.addend.as_ref().map(|c| c.walkable(own, c.rank().min(2))).transpose()?;
        let (a, b, Self { transposed, scale, gradient, .. }) = (a?, b?, self);
        let op = ProductCall {
            name,
            transposed: *transposed,
            scale: *scale,
            gradient: *gradient,
            mirrored: self.mirrored,
            keep: self.keep,
            batch: Dims::from_slice(batch),
            dims: Dims::from_slice(dims),
            result,
        };
        run(&op, slots([Some(&*a), (!a.is(&b)).then_some(&*b), c.as_deref()]))
    }
}

/// A [`Product`] with a term for each item of `batch`, summed to `dims`.
#[derive(Clone, Debug)]
pub struct ProductCall {
    name: &'static str,
    transposed: [bool; 2],
    scale: f64,
    gradient: Option<usize>,
    mirrored: bool,
    keep: Option<Triangle>,
    batch: Dims,
    dims: Dims,
    result: Dtype,
}

impl ProductCall {
    /// Whether it neither keeps a triangle nor mirrors a factor. A backend need not serve those.
    pub fn is_plain(&self) -> bool {
        self.keep.is_none() && !self.mirrored
    }

    /// The product with `G + Gᵀ`. That sum is worth a pass of its own if it is small.
    fn unmirrored<T: Tensor>(&self, args: Args<T>) -> Outcome<T, Slots<T>> {
        let (at, mut plain) = (filled(self.gradient), Self { mirrored: false, ..self.clone() });
        let mut args = [args[0], args[1].or(args[0]), args[ADDEND]];
        let [grad, other] = [at, 1 - at].map(|at| filled(args[at]));
        let entries = |x: &T| x.dims()[x.rank() - 2..].iter().product::<usize>();
        if 4 * entries(grad) <= entries(other) {
            let grad = grad.widened()?;
            let sum = grad.plus(&grad.transposed()?)?;
            args[at] = Some(&sum);
            return call(&plain, slots(args));
        }
        let [half, ..] =
            call(&Self { result: self.result.compute(), ..plain.clone() }, slots(args))?;
        (plain.transposed[at], args[ADDEND]) = (!self.transposed[at], half.as_ref());
        call(&plain, slots(args))
    }

    /// The problem for arguments that lie there.
    pub fn problem(&self, [a, b, c, ..]: Slots<View>) -> Problem {
        let (kept, &[rows, cols]) = filled(self.dims.split_last_chunk());
        let added = self.batch.len() - kept.len();
        let is_summed = |dim: usize| dim < added || kept[dim - added] != self.batch[dim];
        let part = |summed: bool| -> Dims {
            let sizes = self.batch.iter().enumerate();
            sizes.map(|(dim, &len)| if is_summed(dim) == summed { len } else { 1 }).collect()
        };
        let (items, members) = (part(false), part(true));
        let factor = |view: View, slot: usize| {
            let (layout, at) = (Matrices::of(view.dims, view.strides, &items), view.dims.len() - 2);
            Factor {
                slot,
                layout: if self.transposed[slot] { layout.transposed() } else { layout },
                members: Batch::broadcast(&view.dims[..at], &view.strides[..at], &members),
                element: view.dtype.float(),
            }
        };
        let addend = |View { dims, strides, dtype }| {
            let at = dims.len().saturating_sub(2);
            let stride = |back: usize| match dims.len().checked_sub(back) {
                Some(dim) if dims[dim] != 1 => strides[dim],
                _ => 0,
            };
            let batch = Batch::broadcast(&dims[..at], &strides[..at], kept);
            let layout =
                Matrices { batch, rows, cols, row_stride: stride(2), col_stride: stride(1) };
            Operand { layout, element: dtype.float() }
        };
        Problem {
            op: self.name,
            a: factor(filled(a), 0),
            b: factor(filled(b.or(a)), 1),
            addend: c.map(addend),
            scale: self.scale,
            gradient: self.gradient,
            mirrored: self.mirrored,
            keep: self.keep,
            result: self.result.float(),
        }
    }
}

impl Named for ProductCall {
    fn name(&self) -> &'static str {
        self.name
    }
}

impl Op for ProductCall {
    fn signature<T: Tensor>(&self, _: &Slots<Spec>) -> Slots<Spec> {
        slots([Some(Spec::new(&[&self.dims], self.result).with_gradient(true))])
    }

    fn decompose<T: Tensor>(&self, args: Args<T>) -> Outcome<T, Option<Slots<T>>> {
        if self.mirrored {
            return self.unmirrored(args).map(Some);
        }
        let Some(triangle) = self.keep else { return Ok(None) };
        let [whole, ..] = call(&Self { keep: None, ..self.clone() }, args)?;
        Ok(Some(slots([Some(keep(&filled(whole), triangle)?)])))
    }

    fn with_pullback(&self) -> Option<Self> {
        self.is_plain().then(|| self.clone())
    }

    /// `Y = C + s A B` has `gC = G`, `gA = s G Bᵀ` and `gB = s Aᵀ G`. A transposed factor takes the
    /// transpose of that product, so that each gradient is written in its operand's own shape.
    fn pullback<T: Tensor>(&self, saved: &Saved<T>, grads: &Slots<T>) -> Outcome<T, Slots<T>> {
        let (grad, a) = (filled(grads[0].as_ref()), filled(saved.args[0].as_ref()));
        let (b, [turn_a, turn_b]) = (saved.args[1].as_ref(), self.transposed);
        let rule = |of: usize, grad: &T| {
            let other = if of == 0 { b.unwrap_or(a) } else { a };
            let (gradient, transposed) = match (of, self.transposed[of]) {
                (0, false) => (0, [false, !turn_b]),
                (0, true) => (1, [turn_b, true]),
                (_, false) => (1, [!turn_a, false]),
                (_, true) => (0, [true, turn_a]),
            };
            let factors = [0, 1].map(|at| if at == gradient { grad } else { other }.clone());
            let (scale, gradient) = (self.scale, Some(gradient));
            Product {
                factors,
                transposed,
                scale,
                addend: None,
                gradient,
                mirrored: false,
                keep: None,
            }
        };
        let run = |product: Product<T>, at: usize, widen: bool| {
            let Spec { dims, dtype, .. } = filled(saved.specs[at].as_ref());
            product.run(self.name, &self.batch, dims, if widen { dtype.compute() } else { *dtype })
        };
        let mut gradients = slots([]);
        // `A Aᵀ` has `gA = s (G + Gᵀ) A`.
        let side = self.dims[self.dims.len() - 1];
        let is_gram = b.is_none() && turn_a != turn_b;
        for at in (0..ADDEND).filter(|&at| saved.wanted[at]) {
            gradients[at] = Some(match b {
                Some(_) => run(rule(at, grad), at, false),
                None if is_gram && side == 1 => {
                    run(Product { scale: 2.0 * self.scale, ..rule(0, grad) }, 0, false)
                }
                None if is_gram => run(Product { mirrored: true, ..rule(0, grad) }, 0, false),
                None => {
                    let addend = Some(run(rule(0, grad), 0, true)?);
                    run(Product { addend, ..rule(1, grad) }, 0, false)
                }
            }?);
        }
        gradients[ADDEND] = saved.wanted[ADDEND].then(|| grad.clone());
        Ok(gradients)
    }

    fn saves(&self, slot: usize) -> bool {
        slot != ADDEND
    }
}
