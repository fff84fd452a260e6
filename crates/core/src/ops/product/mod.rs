//! Products of matrices: `c + scale a b`, summed over any batch dims.

mod call;
mod handle;
mod problem;

pub use call::{Product, ProductCall};
pub use handle::product;
pub use problem::{Factor, Problem};
