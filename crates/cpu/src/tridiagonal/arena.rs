//! A thread's workspace.

use bytemuck::{Pod, cast_slice_mut};

use crate::simd::Vector;

/// Vectors that are handed out piece by piece.
pub(super) struct Arena<'a, V>(pub &'a mut [V]);

impl<'a, V: Vector> Arena<'a, V> {
    /// Room for `len` values that are made of vectors. They may hold any numbers.
    #[inline(always)]
    pub fn take<T: Pod>(&mut self, len: usize) -> &'a mut [T] {
        let (taken, rest) =
            std::mem::take(&mut self.0).split_at_mut(len * (size_of::<T>() / size_of::<V>()));
        self.0 = rest;
        cast_slice_mut(taken)
    }
}
