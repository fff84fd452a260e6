//! Seeded random calls of the public API, over shapes, views, dtypes and special values. Each must
//! give a right result or an error, and never panic. `PROPTEST_CASES` sets how many are tried.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../dense/kit.rs"]
mod kit;
#[allow(dead_code)]
#[path = "../dense/reference.rs"]
mod reference;

mod dense;
mod draw;
mod misfits;
mod slices;
mod tridiagonal;
