//! Derivative rules, each written once over [`Algebra`].
//!
//! A rule is made of differentiable operations only, so differentiating it gives the second
//! derivative. Fused backward kernels are faster routes to the same values.

mod algebra;
pub mod dense;

pub use algebra::Algebra;
