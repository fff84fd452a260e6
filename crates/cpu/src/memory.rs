//! Memory that several threads write, and fetching it ahead.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// A buffer, possibly uninitialized, of which several threads write disjoint parts.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it only hands out raw pointers; whoever writes through one answers for disjointness.
unsafe impl<T: Send> Send for Shared<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub fn new(buffer: &'a mut [T]) -> Self {
        Self { start: buffer.as_mut_ptr(), len: buffer.len(), borrow: PhantomData }
    }

    pub fn uninit(buffer: &'a mut [MaybeUninit<T>]) -> Self {
        Self { start: buffer.as_mut_ptr().cast(), len: buffer.len(), borrow: PhantomData }
    }

    pub fn into_bytes(self) -> Shared<'a, u8> {
        Shared { start: self.start.cast(), len: self.len * size_of::<T>(), borrow: PhantomData }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// A pointer to `len` elements from `offset`, which are checked to lie in the buffer.
    #[inline(always)]
    pub fn at(&self, offset: usize, len: usize) -> *mut T {
        assert!(offset <= self.len && len <= self.len - offset);
        self.start.wrapping_add(offset)
    }
}

/// Starts bringing `len` elements into the cache. Any address is harmless.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn prefetch<T>(start: *const T, len: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..(len * size_of::<T>()).div_ceil(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 CPU has the instruction, and it does not fault.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(start.cast::<i8>().wrapping_add(64 * line)) };
    }
}
