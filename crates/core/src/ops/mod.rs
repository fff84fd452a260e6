//! The operations: each with its signature, its derivative and its handle for any framework.

pub mod cholesky;
pub mod lu;
pub mod norm;
pub mod pivots;
pub mod product;
pub mod triangles;
pub mod tridiagonal;
