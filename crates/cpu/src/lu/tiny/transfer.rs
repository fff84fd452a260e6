//! Between a dense batch and registers, a tile at a time.

use crate::memory::prefetch;
use crate::raw::Raw;
use crate::simd::Vector;
use crate::tile::transpose::squares;

/// How many bytes ahead the matrices are fetched.
const DISTANCE: usize = 2048;

/// # Safety
/// The buffer holds the tile that starts at `item`. The three functions below need the same.
#[inline(always)]
pub(super) unsafe fn read_matrices<V: Vector, const N: usize>(
    from: *const V::Lane,
    item: usize,
) -> [[V; N]; N] {
    let (from, mut matrices) = (from.wrapping_add(item * N * N), [[V::zero(); N]; N]);
    prefetch(from.wrapping_byte_add(DISTANCE), N * N * V::LANES);
    let to = Raw::of(matrices.as_mut_ptr().cast::<V::Lane>());
    // SAFETY: the caller vouches for the items, and `matrices` has a lane for each.
    unsafe { squares::<V, true, true>((Raw::of(from), N * N), (to, V::LANES), V::LANES, N * N) };
    matrices
}

#[inline(always)]
pub(super) unsafe fn write_matrices<V: Vector, const N: usize>(
    matrices: &[[V; N]; N],
    to: *mut V::Lane,
    item: usize,
) {
    let (from, to) = (Raw::of(matrices.as_ptr().cast::<V::Lane>()), to.wrapping_add(item * N * N));
    prefetch(to.wrapping_byte_add(DISTANCE), N * N * V::LANES);
    // SAFETY: the caller vouches for the items, and `matrices` has a lane for each.
    unsafe { squares::<V, true, true>((from, V::LANES), (Raw::of(to), N * N), N * N, V::LANES) };
}

#[inline(always)]
pub(super) unsafe fn read_vectors<V: Vector, const N: usize>(
    from: *const V::Lane,
    item: usize,
) -> [V; N] {
    let mut vectors = [V::zero(); N];
    for e in 0..N * V::LANES {
        // SAFETY: the caller vouches for the items.
        vectors[e % N].lanes_mut()[e / N] = unsafe { *from.add(item * N + e) };
    }
    vectors
}

#[inline(always)]
pub(super) unsafe fn write_vectors<V: Vector, const N: usize>(
    vectors: &[V; N],
    to: *mut V::Lane,
    item: usize,
) {
    for e in 0..N * V::LANES {
        // SAFETY: the caller vouches for the items.
        unsafe { to.add(item * N + e).write(vectors[e % N].lanes()[e / N]) };
    }
}
