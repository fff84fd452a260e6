//! Transposing copies, a square of lanes at a time.

use crate::raw::Raw;
use crate::simd::{MAX_LANES, Vector};

/// Copies `rows × cols` numbers from `from[i * from_pitch + j]` to `to[j * to_pitch + i]`.
///
/// # Safety
/// Those places are valid, and the two sets do not overlap.
#[inline(always)]
pub(crate) unsafe fn transpose<V: Vector>(
    (from, from_pitch): (*const V::Lane, usize),
    (to, to_pitch): (*mut V::Lane, usize),
    rows: usize,
    cols: usize,
) {
    // SAFETY: the caller vouches for the places.
    unsafe {
        converting::<V, true, true>(
            (Raw::of(from), from_pitch),
            (Raw::of(to), to_pitch),
            rows,
            cols,
        )
    }
}

/// [`transpose`], with a half type on each side that is not `NATIVE`.
///
/// # Safety
/// The same, and the types are those.
pub(crate) unsafe fn converting<V: Vector, const FROM_NATIVE: bool, const TO_NATIVE: bool>(
    from: (Raw, usize),
    to: (Raw, usize),
    rows: usize,
    cols: usize,
) {
    V::vectorize(
        #[inline(always)]
        // SAFETY: the caller vouches for the places.
        move || unsafe { squares::<V, FROM_NATIVE, TO_NATIVE>(from, to, rows, cols) },
    )
}

/// [`converting`], within the caller's code.
///
/// # Safety
/// The same.
#[inline(always)]
pub(crate) unsafe fn squares<V: Vector, const FROM_NATIVE: bool, const TO_NATIVE: bool>(
    (from, from_pitch): (Raw, usize),
    (to, to_pitch): (Raw, usize),
    rows: usize,
    cols: usize,
) {
    let (height, width) = (rows.min(V::LANES), cols.min(V::LANES));
    for down in 0..rows.div_ceil(V::LANES) {
        // The last square overlaps its neighbour, so that only a narrow whole needs masks.
        let top = (down * V::LANES).min(rows - height);
        for across in 0..cols.div_ceil(V::LANES) {
            let left = (across * V::LANES).min(cols - width);
            let (source, target) = (top * from_pitch + left, left * to_pitch + top);
            let mut square = [V::zero(); MAX_LANES];
            // SAFETY: every access is to `height × width` places from (`top`, `left`).
            unsafe {
                if height == V::LANES && width == V::LANES {
                    for i in 0..V::LANES {
                        square[i] = from.load::<V, FROM_NATIVE>(source + i * from_pitch, V::LANES);
                    }
                    V::transpose(&mut square);
                    for j in 0..V::LANES {
                        to.store::<V, TO_NATIVE>(target + j * to_pitch, V::LANES, square[j]);
                    }
                    continue;
                }
                for i in 0..V::LANES {
                    square[i] =
                        from.load::<V, FROM_NATIVE>(source + i.min(height - 1) * from_pitch, width);
                }
                V::transpose(&mut square);
                for j in 0..V::LANES {
                    // Masked stores are slow. Without gaps, what a whole one spills is overwritten next.
                    let spills_safely =
                        to_pitch == height && (width - j.min(width)) * height >= V::LANES;
                    if j < width {
                        let len = if spills_safely { V::LANES } else { height };
                        to.store::<V, TO_NATIVE>(target + j * to_pitch, len, square[j]);
                    }
                }
            }
        }
    }
}
