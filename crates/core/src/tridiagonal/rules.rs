//! The derivatives of tridiagonal solves, products and determinants.
//!
//! Write `<p, q>` for the real part of `p^H q`, so that a real loss changes by `<g, dy>` when `g`
//! is the gradient of `y`. Then `<p, dA q>` is the sum of `<p_i conj(q_j), dA_ij>`, so each rule
//! below gives the matrix an outer product `p q^H`, of which only the bands are formed.
//!
//! | map         | its change             | gradient of the vector | `p`  | `q` |
//! |-------------|------------------------|------------------------|------|-----|
//! | `y = A x`    | `dA x + A dx`          | `A^H g`                | `g`  | `x` |
//! | `x = A^-1 b` | `A^-1 (db - dA x)`     | `h = A^-H g`           | `-h` | `x` |
//!
//! The same maps by `A^H` exchange `p` and `q`, since `<p, dA^H q> = <q, dA p>`.

use super::{Role, Shapes};
use crate::rules::Algebra;

/// What the rules for bands need besides [`Algebra`].
pub trait BandAlgebra: Algebra {
    /// Zeros of the same shape.
    fn zeroed(&self) -> Result<Self, Self::Error>;
}

/// A linear map that a tridiagonal matrix defines.
#[derive(Clone, Copy, Debug)]
pub struct Map {
    /// Whether it solves, rather than multiplies.
    pub inverse: bool,
    /// Whether the matrix is the conjugate transpose of the one that the bands hold.
    pub adjoint: bool,
}

impl Map {
    /// The map that takes the gradient of this one's result to that of its vector.
    #[must_use]
    pub fn pullback(self) -> Self {
        Self { adjoint: !self.adjoint, ..self }
    }
}

/// The gradients of a map's operands, each in the shape of the result; see [`fit`].
///
/// `x` is the solution, or the vector that was multiplied; `grad` is the gradient of the result,
/// and `pulled` its image under [`Map::pullback`]. All have the result's shape, which is not empty.
///
/// # Errors
/// The framework's.
pub fn map_gradients<T: BandAlgebra>(
    shapes: &Shapes,
    map: Map,
    [x, grad, pulled]: [&T; 3],
    bands: [bool; 3],
) -> Result<[Option<T>; 4], T::Error> {
    let mut undriven = grad.is_zero()?.all(shapes.axis())?;
    if shapes.options().complex {
        undriven = undriven.all(shapes.result().len() - 1)?;
    }
    let (x, pulled) = (tamed(x, &undriven)?, tamed(pulled, &undriven)?);
    let factor = if map.inverse { pulled.negated()? } else { grad.clone() };
    let (p, q) = if map.adjoint { (&x, &factor) } else { (&factor, &x) };
    let band =
        |role: Role| bands[role as usize].then(|| outer_band(shapes, role, p, q)).transpose();
    Ok([band(Role::Lower)?, band(Role::Diag)?, band(Role::Upper)?, Some(pulled)])
}

/// The gradient of one band through `log |det A|`, in the shape of the result; see [`fit`].
///
/// Jacobi's formula says that the logarithm changes by `trace(A^-1 dA)`, so its gradient is the
/// bands of `A^-T`. Backends find them in O(m), as ratios of minors; `inverse` holds the three, one
/// after another along a new first dim. `grad` has one number a system.
///
/// # Errors
/// The framework's.
pub fn log_det_gradient<T: BandAlgebra>(
    shapes: &Shapes,
    role: Role,
    inverse: &T,
    grad: &T,
) -> Result<T, T::Error> {
    let mut dims = shapes.batch();
    dims.insert(shapes.axis(), 1);
    let grad = grad.reshaped(&dims)?;
    let band = inverse.slice(0, role as usize, 1)?.reshaped(shapes.result())?;
    tamed(&band, &grad.is_zero()?)?.times(&grad)
}

/// Takes a gradient from the shape of the result to that of its operand.
///
/// # Errors
/// The framework's.
pub fn fit<T: BandAlgebra>(shapes: &Shapes, role: Role, full: &T) -> Result<T, T::Error> {
    let mut gradient = full.clone();
    if shapes.is_short(role) {
        gradient =
            full.slice(shapes.axis(), usize::from(role == Role::Lower), shapes.rows() - 1)?;
    }
    gradient.sum_to(&shapes.aligned(role))?.reshaped(shapes.given(role))
}

/// Zero in place of what is not finite in systems that no gradient reaches. Regular systems keep
/// their values even then, since second derivatives depend on them.
fn tamed<T: Algebra>(value: &T, undriven: &T) -> Result<T, T::Error> {
    value.fill(&value.is_non_finite()?.and(undriven)?, 0.0)
}

/// One band of `p q^H`.
fn outer_band<T: BandAlgebra>(shapes: &Shapes, role: Role, p: &T, q: &T) -> Result<T, T::Error> {
    let (axis, last) = (shapes.axis(), shapes.rows() - 1);
    let product = |p_start, q_start, len| {
        let (p, q) = (p.slice(axis, p_start, len)?, q.slice(axis, q_start, len)?);
        if shapes.options().complex { times_conjugate(&p, &q) } else { p.times(&q) }
    };
    let corner = |p_row, q_row| match shapes.options().periodic {
        true => product(p_row, q_row, 1),
        false => p.slice(axis, 0, 1)?.zeroed(),
    };
    match role {
        Role::Lower | Role::Upper if last == 0 => corner(0, 0),
        Role::Lower => corner(0, last)?.join(&product(1, 0, last)?, axis),
        Role::Upper => product(0, 1, last)?.join(&corner(last, 0)?, axis),
        Role::Diag | Role::Input => product(0, 0, last + 1),
    }
}

fn times_conjugate<T: Algebra>(p: &T, q: &T) -> Result<T, T::Error> {
    let dim = p.dims().len() - 1;
    let parts = |z: &T| Ok((z.slice(dim, 0, 1)?, z.slice(dim, 1, 1)?));
    let ((p_re, p_im), (q_re, q_im)) = (parts(p)?, parts(q)?);
    let re = p_re.times(&q_re)?.plus(&p_im.times(&q_im)?)?;
    re.join(&p_im.times(&q_re)?.minus(&p_re.times(&q_im)?)?, dim)
}
