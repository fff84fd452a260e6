//! The matrix product that large factorizations and solves spend most of their time in.
//!
//! Its left factor is read where it lies, and the others are rows of a strip, so nothing is packed.
//! A GEMM library would pack, in memory that it allocates, and choose its own order of summation.

use super::substitute::Strided;
use crate::memory::prefetch;
use crate::simd::Vector;

/// The rows that are summed at once. By two or four vectors, they fill the registers.
const HEIGHT: usize = 6;

/// `c += sign a b`, where `a` is `rows × depth` and `cols` is a whole number of vectors.
///
/// Each sum starts from zero, so rounding errors grow with the number of calls and not of products.
///
/// # Safety
/// All three are valid for those shapes, the rows of `b` and `c` are contiguous, and `c` overlaps
/// neither of the others.
pub(crate) unsafe fn add_product<V: Vector>(
    c: Strided<V::Lane>,
    sign: f64,
    a: Strided<V::Lane>,
    b: Strided<V::Lane>,
    [rows, depth, cols]: [usize; 3],
) {
    V::vectorize(
        #[inline(always)]
        move || {
            for top in (0..rows).step_by(HEIGHT) {
                let (height, mut left) = (HEIGHT.min(rows - top), 0);
                if a.across.abs() == 1 {
                    let first = if a.across > 0 { 0 } else { depth - 1 };
                    for r in 0..HEIGHT {
                        prefetch(a.from(top + 2 * HEIGHT + r, first).start, depth + 1);
                    }
                }
                macro_rules! across {
                    ($($vectors:literal)*) => {$(
                        while $vectors * (HEIGHT + 1) < V::REGISTERS && cols - left >= $vectors * V::LANES {
                            let (c, a, b) = (c.from(top, left), a.from(top, 0), b.from(0, left));
                            // SAFETY: the blocks tile the shapes that the caller vouches for.
                            unsafe { block::<V, $vectors>(c, V::of(sign), a, b, height, depth) };
                            left += $vectors * V::LANES;
                        }
                    )*};
                }
                across!(4 2 1);
            }
        },
    )
}

/// # Safety
/// As for [`add_product`], with `height` rows and `W` vectors.
#[inline(always)]
unsafe fn block<V: Vector, const W: usize>(
    c: Strided<V::Lane>,
    sign: V,
    a: Strided<V::Lane>,
    b: Strided<V::Lane>,
    height: usize,
    depth: usize,
) {
    let (mut sums, mut lines) = ([[V::zero(); W]; HEIGHT], [a; HEIGHT]);
    for r in 0..HEIGHT {
        lines[r] = a.from(r.min(height - 1), 0);
    }
    // SAFETY: rows beyond `height` repeat the last one and are not stored.
    unsafe {
        for k in 0..depth {
            let row = b.from(k, 0).start.cast::<[V; W]>().read_unaligned();
            for r in 0..HEIGHT {
                let entry = V::splat(*lines[r].from(0, k).start);
                for w in 0..W {
                    sums[r][w] = entry.mul_add(row[w], sums[r][w]);
                }
            }
        }
        for r in 0..HEIGHT {
            if r < height {
                for w in 0..W {
                    let to = c.from(r, 0).start.cast::<V>().add(w);
                    to.write_unaligned(sums[r][w].mul_add(sign, to.read_unaligned()));
                }
            }
        }
    }
}
