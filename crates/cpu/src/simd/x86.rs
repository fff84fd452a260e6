//! What pulp lacks, or does slowly, on AVX2 and AVX-512.
//!
//! Every function needs `V` to have 32 or 64 bytes. Only those two sets have such vectors, so the
//! size says which intrinsics the CPU has.

use std::arch::asm;
use std::arch::x86_64::*;

use batchlin_core::Element;
use bytemuck::cast;

use super::{MAX_LANES, Vector};

/// Replaces each pair of vectors `$apart` places apart by two shuffles of the pair.
macro_rules! stage {
    ($square:ident, $apart:expr, $low:expr, $high:expr) => {
        for i in 0..V::LANES {
            if i & $apart == 0 {
                let (a, b) = (cast($square[i]), cast($square[i + $apart]));
                ($square[i], $square[i + $apart]) = (cast($low(a, b)), cast($high(a, b)));
            }
        }
    };
}

/// Transposes within each 16 bytes, and then the square of those.
#[inline(always)]
pub(super) unsafe fn transpose<V: Vector>(square: &mut [V; MAX_LANES]) {
    let per_16_bytes = 16 / size_of::<V::Lane>();
    // SAFETY: the caller vouches for the instruction set that has vectors of this size.
    unsafe {
        if size_of::<V>() == 32 {
            if per_16_bytes == 4 {
                stage!(square, 2, _mm256_unpacklo_ps, _mm256_unpackhi_ps);
                stage!(square, 1, _mm256_unpacklo_ps, _mm256_unpackhi_ps);
            } else {
                stage!(square, 1, _mm256_unpacklo_pd, _mm256_unpackhi_pd);
            }
            stage!(
                square,
                per_16_bytes,
                _mm256_permute2f128_ps::<0x20>,
                _mm256_permute2f128_ps::<0x31>
            );
        } else {
            if per_16_bytes == 4 {
                stage!(square, 2, _mm512_unpacklo_ps, _mm512_unpackhi_ps);
                stage!(square, 1, _mm512_unpacklo_ps, _mm512_unpackhi_ps);
            } else {
                stage!(square, 1, _mm512_unpacklo_pd, _mm512_unpackhi_pd);
            }
            stage!(
                square,
                per_16_bytes,
                _mm512_shuffle_f32x4::<0x88>,
                _mm512_shuffle_f32x4::<0xdd>
            );
            stage!(
                square,
                2 * per_16_bytes,
                _mm512_shuffle_f32x4::<0x88>,
                _mm512_shuffle_f32x4::<0xdd>
            );
        }
    }
}

/// Hides from the compiler how a vector was made.
#[inline]
#[target_feature(enable = "avx")]
pub(super) fn opaque(mut value: __m256) -> __m256 {
    // SAFETY: it does nothing.
    unsafe {
        asm!("/* {} */", inout(ymm_reg) value, options(pure, nomem, nostack, preserves_flags))
    };
    value
}

/// One bit a lane.
#[inline(always)]
pub(super) unsafe fn mask_bits<V: Vector>(mask: V::Mask) -> u32 {
    // SAFETY: AVX2's masks are vectors, and AVX-512's are integers of one bit a lane.
    unsafe {
        match (size_of::<V::Mask>(), V::LANES) {
            (32, 8) => _mm256_movemask_ps(std::mem::transmute_copy(&mask)) as u32,
            (32, _) => _mm256_movemask_pd(std::mem::transmute_copy(&mask)) as u32,
            (2, _) => std::mem::transmute_copy::<_, u16>(&mask).into(),
            _ => std::mem::transmute_copy::<_, u8>(&mask).into(),
        }
    }
}

/// The 32-bit words of the first `len` lanes, as AVX2 and as AVX-512 mask them.
#[inline(always)]
unsafe fn leading<V: Vector>(len: usize) -> (__m256i, __mmask16) {
    let words = (len * size_of::<V::Lane>() / 4) as i32;
    // SAFETY: both sets include AVX2.
    let vector = unsafe {
        _mm256_cmpgt_epi32(_mm256_set1_epi32(words), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
    };
    (vector, ((1u32 << words) - 1) as u16)
}

/// Reads the first `len` lanes, which `from` must be valid for, and zeroes the rest.
#[inline(always)]
pub(super) unsafe fn read_partial<V: Vector>(from: *const V::Lane, len: usize) -> V {
    // SAFETY: lanes outside the mask are not accessed.
    unsafe {
        let (vector, bits) = leading::<V>(len);
        match size_of::<V>() {
            32 => cast(_mm256_maskload_ps(from.cast(), vector)),
            _ => cast(_mm512_maskz_loadu_ps(bits, from.cast())),
        }
    }
}

/// Writes the first `len` lanes, which `to` must be valid for.
#[inline(always)]
pub(super) unsafe fn write_partial<V: Vector>(value: V, to: *mut V::Lane, len: usize) {
    // SAFETY: lanes outside the mask are not accessed.
    unsafe {
        let (vector, bits) = leading::<V>(len);
        match size_of::<V>() {
            32 => _mm256_maskstore_ps(to.cast(), vector, cast(value)),
            _ => _mm512_mask_storeu_ps(to.cast(), bits, cast(value)),
        }
    }
}

/// The `f32` lanes that the first of these bits stand for.
#[inline(always)]
pub(super) unsafe fn widen<V: Vector>(halves: [u16; MAX_LANES], element: Element) -> V {
    // SAFETY: both sets are entered with F16C.
    unsafe {
        let (all, [eight, _]): (__m256i, [__m128i; 2]) = (cast(halves), cast(halves));
        match (size_of::<V>(), element) {
            (32, Element::F16) => cast(_mm256_cvtph_ps(eight)),
            (32, _) => cast(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(eight))),
            (_, Element::F16) => cast(_mm512_cvtph_ps(all)),
            _ => cast(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(all))),
        }
    }
}

/// The bits of the `f32` lanes, rounded.
#[inline(always)]
pub(super) unsafe fn narrow<V: Vector>(value: V, element: Element) -> [u16; MAX_LANES] {
    const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
    // The carry of rounding would make an infinity or a zero of some NaNs, but not of this one.
    let tame = V::select(value.eq(value), value, V::of(f64::NAN));
    // SAFETY: both sets are entered with F16C.
    unsafe {
        match (size_of::<V>(), element) {
            (32, Element::F16) => cast([_mm256_cvtps_ph::<NEAREST>(cast(value)); 2]),
            (32, _) => {
                let odd =
                    _mm256_and_si256(_mm256_srli_epi32::<16>(cast(tame)), _mm256_set1_epi32(1));
                let carry = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff));
                let high = _mm256_srli_epi32::<16>(_mm256_add_epi32(cast(tame), carry));
                cast(_mm256_permute4x64_epi64::<0b1000>(_mm256_packus_epi32(high, high)))
            }
            (_, Element::F16) => cast(_mm512_cvtps_ph::<NEAREST>(cast(value))),
            _ => {
                let odd =
                    _mm512_and_si512(_mm512_srli_epi32::<16>(cast(tame)), _mm512_set1_epi32(1));
                let carry = _mm512_add_epi32(odd, _mm512_set1_epi32(0x7fff));
                cast(_mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(_mm512_add_epi32(
                    cast(tame),
                    carry,
                ))))
            }
        }
    }
}
