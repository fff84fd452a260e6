//! What every regime does with single entries.

use cubecl::prelude::*;

use crate::tile::number::is_finite;

/// `(a + b) / 2`, without overflow, and exactly if they are equal.
#[cube]
pub(super) fn mean<F: Float>(a: F, b: F) -> F {
    let (half, finite) = (F::new(0.5f32), is_finite::<F>(b));
    select(finite && a == b, a, half * a + half * b)
}

/// `info`, or else the pivot's number if it is not positive and finite.
#[cube]
pub(super) fn judged<F: Float>(info: u32, pivot: F, step: usize) -> u32 {
    let (finite, positive) = (is_finite::<F>(pivot), pivot > F::new(0.0f32));
    select(info != 0 || (finite && positive), info, step as u32 + 1)
}
