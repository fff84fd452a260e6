//! `A⁺ B` and `A⁺`, at any shape and rank.
//!
//! QR reduces `A` to a triangle. Where that proves its rank full, substitution solves with it, and its
//! SVD elsewhere. Both run on the whole batch, so that the host need not wait to choose: the SVD gets
//! zeros for the items that do not need it, and is done with those at once.

use super::full_rank::FullRank;
use super::orthogonal::{Task, factors};
use super::product::{Product, product};
use super::weigh::{Weight, scaled};
use crate::checks::require_sides;
use crate::shape::split;
use crate::sharing::{checked, repeated};
use crate::silence::silenced;
use crate::{
    Dims, Dtype, Error, Named, Op, Outcome, Result, Saved, Slots, Spec, Tensor, Triangle,
    broadcast, call, element_count, filled, slots,
};

/// Its arguments are `A`, and `B` unless that is the identity. Its output is a product.
#[derive(Clone, Debug)]
struct LeastSquares {
    name: &'static str,
    rtol: f64,
    dims: Dims,
}

impl LeastSquares {
    /// The last step of `x + T⁺ c`, or of `x + T⁺`, where `T` is the `rest` that substitution left.
    fn completed<T: Tensor>(&self, [x, rest]: [T; 2], c: Option<T>) -> Outcome<T, Product<T>> {
        let own = factors(self.name, Task::Svd, &{ rest }, true)?;
        let (s, (u, vt)) = (filled(own.columns()?), own.pair());
        let y = c.map_or_else(|| u.transposed(), |c| Product::inner(&u, &c).value())?;
        let y = scaled(self.name, &y, Weight::Beyond(self.rtol), &s)?;
        Ok(Product { addend: Some(x), ..Product::inner(&vt, &y) })
    }

    /// The last step of the solution, for constants. A tall `A` is `Q R`, and a wide one `Rᵀ Qᵀ`.
    fn solution<T: Tensor>(&self, a: &T, b: Option<T>) -> Outcome<T, Product<T>> {
        let ((_, m, n), full) =
            (split(a.dims()), FullRank::new(self.name, self.rtol, a.dims(), self.dims.clone()));
        if let (Some(b), true) = (&b, m >= n) {
            let batch = split(&self.dims).0;
            let (a, b) = (a.walkable(batch, 2)?, b.walkable(batch, 2)?);
            let [x, c, rest, ..] = call(&full, slots([Some(&*a), Some(&*b)]))?;
            return self.completed([x, rest].map(filled), c);
        }
        let upright = if m >= n { a.clone() } else { a.transposed()? };
        let qr = || Outcome::<T, _>::Ok(factors(self.name, Task::Qr, &upright, true)?.pair());
        let (q, r) = qr()?;
        // Beside the SVD of a triangle that is nearly as large, `Q` would be a fourth input of workspace.
        let q = Some(q).filter(|_| 2 * m.max(n) >= 3 * m.min(n));
        let (t, triangle) =
            if m >= n { (r, Triangle::Upper) } else { ({ r }.transposed()?, Triangle::Lower) };
        let y = self.completed(full.substituted(t, triangle, b.as_ref())?, b)?.value()?;
        let q = q.map_or_else(|| qr().map(|(q, _)| q), Ok)?;
        Ok(if m >= n { Product::outer(&y, &q) } else { Product::new(q, y) })
    }

    fn apply<T: Tensor>(self, a: &T, b: Option<&T>) -> Outcome<T> {
        let sides = b.map(|b| b.detached().widened()).transpose()?;
        let (last, dims) = (self.solution(&a.detached(), sides)?, self.dims.clone());
        last.as_output(self, slots([Some(a), b]), &dims)
    }
}

impl Named for LeastSquares {
    fn name(&self) -> &'static str {
        self.name
    }
}

impl Op for LeastSquares {
    fn signature<T: Tensor>(&self, [a, ..]: &Slots<Spec>) -> Slots<Spec> {
        slots([Some(Spec::new(&[&self.dims], filled(a.as_ref()).dtype).with_gradient(true))])
    }

    fn pullback<T: Tensor>(&self, saved: &Saved<T>, [grad, ..]: &Slots<T>) -> Outcome<T, Slots<T>> {
        let (a, grad) =
            (filled(saved.args[0].as_ref()).widened()?, filled(grad.as_ref()).widened()?);
        let (batch, m, n) = split(a.dims());
        let result = filled(saved.outputs[0].as_ref());
        let y = match &saved.args[1] {
            None if result.dtype() == a.dtype() => result.clone(),
            _ => Self { dims: batch.iter().copied().chain([n, m]).collect(), ..*self }
                .apply(&a, None)?,
        };
        // Products keep a silent item's first derivative clean by themselves, but not its second.
        let clean = |x: &T| {
            if !T::keeps_graph() {
                return Ok(x.clone());
            }
            let heard = grad.is_zero()?.not()?.converted(x.dtype())?;
            silenced(x, &heard.sum_to(&[split(x.dims()).0, &[1, 1]].concat())?)
        };
        let (a, y) = (&clean(&a)?, &clean(&y)?);
        let Some(b) = &saved.args[1] else {
            return Ok(slots([Some(inverse_gradient(a, y, &grad)?)]));
        };
        let h = Product { gradient: Some(1), ..Product::inner(y, &grad) }.value()?;
        let of_a = saved.wanted[0].then(|| {
            let [b, x] = [b, result].map(|x| clean(&x.widened()?));
            solution_gradient(a, y, [&b?, &x?, &grad, &h])
        });
        Ok(slots([of_a.transpose()?, Some(h)]))
    }
}

/// `c + scale p`, where factor `at` of `p` comes from the incoming gradient.
fn added<T: Tensor>(c: Option<&T>, scale: f64, at: usize, p: Product<T>) -> Product<T> {
    Product { addend: c.cloned(), scale, gradient: Some(at), ..p }
}

/// At constant rank, `Y = A⁺` has `dY = -Y dA Y + Y Yᵀ dAᵀ (I - A Y) + (I - Y A) dAᵀ Yᵀ Y`. So `X = Y B`
/// has `gB = H = Yᵀ G`, and `gA = -H Xᵀ + (B - A X) (Y H)ᵀ + Yᵀ X (G - Aᵀ H)ᵀ`.
fn solution_gradient<T: Tensor>(a: &T, y: &T, [b, x, grad, h]: [&T; 4]) -> Outcome<T> {
    let residual =
        Product { scale: -1.0, addend: Some(b.clone()), ..Product::new(a.clone(), x.clone()) }
            .value()?;
    let yh = added(None, 1.0, 1, Product::new(y.clone(), h.clone())).value()?;
    let unseen = added(Some(grad), -1.0, 1, Product::inner(a, h)).value()?;
    let terms = [
        (-1.0, 0, h, x),
        (1.0, 1, &residual, &yh),
        (1.0, 1, &Product::inner(y, x).value()?, &unseen),
    ];
    let mut sum = None;
    for (scale, at, p, q) in terms {
        sum = Some(
            added(sum.as_ref(), scale, at, Product::outer(p, q)).summed_to(a.dims(), a.dtype())?,
        );
    }
    Ok(filled(sum))
}

/// The same with `B = I`, arranged so that nothing is larger than `A`. With `W = Y Gᵀ` and
/// `Z = Gᵀ Y Yᵀ`, a tall matrix has `gA = Z - A Y Z + Yᵀ (W - Wᵀ - W Y A)`.
fn inverse_gradient<T: Tensor>(a: &T, y: &T, grad: &T) -> Outcome<T> {
    let (_, m, n) = split(a.dims());
    if m < n {
        return inverse_gradient(&a.transposed()?, &y.transposed()?, &grad.transposed()?)?
            .transposed();
    }
    let step = |c: Option<&T>, scale, at, p| added(c, scale, at, p).value();
    let w = step(None, 1.0, 1, Product::outer(y, grad))?;
    let z = step(None, 1.0, 0, Product::inner(grad, &Product::outer(y, y).value()?))?;
    let within = step(None, 1.0, 1, Product::new(y.clone(), z.clone()))?;
    let outside = step(Some(&z), -1.0, 1, Product::new(a.clone(), within))?;
    let skew = w.minus(&w.transposed()?)?;
    let inner = step(Some(&skew), -1.0, 0, Product::new(w, product(y, a)?))?;
    step(Some(&outside), 1.0, 1, Product::inner(y, &inner))
}

/// Checks `rtol`, or gives the default for matrices of these `dims`.
fn tolerance(op: &'static str, rtol: Option<f64>, dims: &[usize], dtype: Dtype) -> Result<f64> {
    let (_, m, n) = split(dims);
    let epsilon = if dtype == Dtype::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    match rtol {
        None => Ok(m.min(n).max(m.max(n).min(128)) as f64 * epsilon),
        Some(rtol) if rtol >= 0.0 && rtol.is_finite() => Ok(rtol),
        Some(rtol) => {
            Err(Error::argument(op, "rtol", "a finite number that is not negative", rtol))
        }
    }
}

/// The least-squares solutions of least norm.
pub fn lstsq<T: Tensor>(given: &T, b: &T, rtol: Option<f64>) -> Outcome<T> {
    const OP: &str = "lstsq";
    let a = &checked(OP, given, false)?;
    let (own, m, n) = split(given.dims());
    let refuse = |expected: String| {
        let (expected, got) = (format!("{expected}, for a of shape {:?}", given.dims()), b.dims());
        Error::argument(OP, "b", expected, format!("shape {got:?}"))
    };
    let (theirs, r) = match *b.dims() {
        [ref batch @ .., rows, r] if rows == m => (batch, r),
        _ => return Err(refuse(format!("(.., {m}, r)")).into()),
    };
    let batch = broadcast(own, theirs)
        .ok_or_else(|| refuse(format!("batch dims that broadcast with {own:?}")))?;
    element_count(OP, "result", &[&batch[..], &[n, r]].concat())?;
    require_sides(OP, a, ("b", b), false)?;
    let rtol = tolerance(OP, rtol, a.dims(), a.dtype())?;
    let mut dims = filled(broadcast(split(a.dims()).0, theirs));
    dims.extend([n, r]);
    let x = match a.is_empty() || b.is_empty() {
        true => Product::inner(a, b).summed_to(&dims, a.dtype())?,
        false => LeastSquares { name: OP, rtol, dims }.apply(a, Some(b))?,
    };
    repeated(OP, x, 2, &batch)
}

/// The pseudoinverses.
pub fn pinv<T: Tensor>(given: &T, rtol: Option<f64>) -> Outcome<T> {
    const OP: &str = "pinv";
    let a = &checked(OP, given, false)?;
    let ((batch, m, n), rtol) = (split(a.dims()), tolerance(OP, rtol, a.dims(), a.dtype())?);
    let dims: Dims = batch.iter().copied().chain([n, m]).collect();
    let y = if a.is_empty() {
        a.reshaped(&dims)?
    } else {
        LeastSquares { name: OP, rtol, dims }.apply(a, None)?
    };
    repeated(OP, y, 2, split(given.dims()).0)
}
