//! Between vectors of `f32` and the bits of the half types, rounding to nearest and ties to even.

use batchlin_core::Element;
use bytemuck::{cast_slice, cast_slice_mut};
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use half::{bf16, f16};

use super::{MAX_LANES, Vector};

#[inline(always)]
pub(super) fn widen<V: Vector>(halves: [u16; MAX_LANES], element: Element) -> V {
    #[cfg(target_arch = "x86_64")]
    if size_of::<V>() >= 32 {
        // SAFETY: the size is checked.
        return unsafe { super::x86::widen(halves, element) };
    }
    let mut vector = V::zero();
    let (halves, wide) = (&halves[..V::LANES], cast_slice_mut(vector.lanes_mut()));
    match element {
        Element::F16 => halves.reinterpret_cast::<f16>().convert_to_f32_slice(wide),
        _ => halves.reinterpret_cast::<bf16>().convert_to_f32_slice(wide),
    }
    vector
}

#[inline(always)]
pub(super) fn narrow<V: Vector>(vector: V, element: Element) -> [u16; MAX_LANES] {
    #[cfg(target_arch = "x86_64")]
    if size_of::<V>() >= 32 {
        // SAFETY: the size is checked.
        return unsafe { super::x86::narrow(vector, element) };
    }
    let mut bits = [0u16; MAX_LANES];
    let (halves, wide) = (&mut bits[..V::LANES], cast_slice(vector.lanes()));
    match element {
        Element::F16 => halves.reinterpret_cast_mut::<f16>().convert_from_f32_slice(wide),
        _ => halves.reinterpret_cast_mut::<bf16>().convert_from_f32_slice(wide),
    }
    bits
}

#[cfg(test)]
mod tests {
    use super::super::{Routine, dispatch};
    use super::*;

    struct Check;

    impl Routine<f32> for Check {
        type Output = ();
        fn run<V: Vector<Lane = f32>>(self) {
            let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            for element in [Element::F16, Element::BF16] {
                let value = |bits| match element {
                    Element::F16 => f16::from_bits(bits).to_f32(),
                    _ => bf16::from_bits(bits).to_f32(),
                };
                let rounded = |x| match element {
                    Element::F16 => f16::from_f32(x).to_f32(),
                    _ => bf16::from_f32(x).to_f32(),
                };
                for first in (0..=u16::MAX).step_by(V::LANES) {
                    let halves = std::array::from_fn(|lane| first.wrapping_add(lane as u16));
                    let wide = widen::<V>(halves, element);
                    assert!(
                        (0..V::LANES).all(|lane| same(wide.lanes()[lane], value(halves[lane])))
                    );
                    // Each type's ties, and their neighbours.
                    for low in [0, 0xfff, 0x1000, 0x1001, 0x7fff, 0x8000, 0x8001, 0xffff] {
                        let mut near = wide;
                        near.lanes_mut()
                            .iter_mut()
                            .for_each(|x| *x = f32::from_bits(x.to_bits() | low));
                        let halves = narrow(near, element);
                        assert!(
                            (0..V::LANES)
                                .all(|lane| same(value(halves[lane]), rounded(near.lanes()[lane])))
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn vectors_convert_as_single_numbers_do() {
        dispatch::<f32, _>(Check);
    }
}
