//! Transposing copies, a square of lanes at a time.

use crate::simd::{MAX_LANES, Vector};

/// Copies `rows × cols` numbers from `from[i * from_pitch + j]` to `to[j * to_pitch + i]`.
///
/// # Safety
/// Those places are valid, and the two sets do not overlap.
#[inline(always)]
pub(super) unsafe fn transpose<V: Vector>(
    (from, from_pitch): (*const V::Lane, usize),
    (to, to_pitch): (*mut V::Lane, usize),
    rows: usize,
    cols: usize,
) {
    let (height, width) = (rows.min(V::LANES), cols.min(V::LANES));
    for down in 0..rows.div_ceil(V::LANES) {
        // The last square overlaps its neighbour, so that only a narrow whole needs masks.
        let top = (down * V::LANES).min(rows - height);
        for across in 0..cols.div_ceil(V::LANES) {
            let left = (across * V::LANES).min(cols - width);
            let mut square = [V::zero(); MAX_LANES];
            // SAFETY: every access is to `height × width` places from (`top`, `left`).
            unsafe {
                let (from, to) = (from.add(top * from_pitch + left), to.add(left * to_pitch + top));
                if height == V::LANES && width == V::LANES {
                    for i in 0..V::LANES {
                        square[i] = from.add(i * from_pitch).cast::<V>().read_unaligned();
                    }
                    V::transpose(&mut square);
                    for j in 0..V::LANES {
                        to.add(j * to_pitch).cast::<V>().write_unaligned(square[j]);
                    }
                    continue;
                }
                for i in 0..V::LANES {
                    square[i] = V::read_partial(from.add(i.min(height - 1) * from_pitch), width);
                }
                V::transpose(&mut square);
                for j in 0..V::LANES {
                    // Masked stores are slow. Without gaps, what a whole one spills is overwritten next.
                    let spills_safely =
                        to_pitch == height && (width - j.min(width)) * height >= V::LANES;
                    if j < width && (height == V::LANES || spills_safely) {
                        to.add(j * to_pitch).cast::<V>().write_unaligned(square[j]);
                    } else if j < width {
                        square[j].write_partial(to.add(j * to_pitch), height);
                    }
                }
            }
        }
    }
}

/// [`transpose`] as a function of its own.
///
/// # Safety
/// The same.
pub(super) unsafe fn transpose_apart<V: Vector>(
    from: (*const V::Lane, usize),
    to: (*mut V::Lane, usize),
    rows: usize,
    cols: usize,
) {
    V::vectorize(
        #[inline(always)]
        // SAFETY: the caller vouches.
        move || unsafe { transpose::<V>(from, to, rows, cols) },
    )
}
