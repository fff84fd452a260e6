//! Numbers of any floating type behind a pointer, read and written in the type of the arithmetic.
//! The half types go through `f32`, as they do on a GPU.

use batchlin_core::Element;
use half::{bf16, f16};

use crate::simd::{Float, MAX_LANES, Vector};

/// Offsets from it count elements, and are not checked.
#[derive(Clone, Copy)]
pub(crate) struct Raw {
    start: *mut u8,
    pub element: Element,
}

// SAFETY: only its unsafe methods access memory, and their callers answer for other threads.
unsafe impl Sync for Raw {}

impl Raw {
    #[inline(always)]
    pub fn new<T>(start: *const T, element: Element) -> Self {
        Self { start: start.cast_mut().cast(), element }
    }

    #[inline(always)]
    pub fn of<T: Float>(start: *const T) -> Self {
        Self::new(start, T::ELEMENT)
    }

    #[inline(always)]
    fn at<T>(self, offset: usize) -> *mut T {
        self.start.cast::<T>().wrapping_add(offset)
    }

    #[inline(always)]
    pub fn address(self, offset: usize) -> *const u8 {
        self.start.wrapping_add(offset.wrapping_mul(self.element.bytes()))
    }

    /// The start, if the numbers need no conversion.
    #[inline(always)]
    pub fn native<T: Float>(self) -> Option<*mut T> {
        (self.element == T::ELEMENT).then_some(self.start.cast())
    }

    /// The same numbers, whose type the compiler knows if it is `NATIVE`.
    #[inline(always)]
    pub fn assuming<T: Float, const NATIVE: bool>(self) -> Self {
        assert!(!NATIVE || self.element == T::ELEMENT);
        Self { element: if NATIVE { T::ELEMENT } else { self.element }, ..self }
    }

    /// # Safety
    /// The element is valid for reading.
    #[inline(always)]
    pub unsafe fn get<T: Float>(self, offset: usize) -> T {
        // SAFETY: the caller vouches for the offset, and `element` is the type.
        unsafe {
            match self.element {
                element if element == T::ELEMENT => *self.at(offset),
                Element::F16 => T::of((*self.at::<f16>(offset)).to_f32().into()),
                Element::BF16 => T::of((*self.at::<bf16>(offset)).to_f32().into()),
                Element::F32 => T::of((*self.at::<f32>(offset)).into()),
                Element::F64 => T::of(*self.at(offset)),
            }
        }
    }

    /// # Safety
    /// The element is valid for writing, and no other thread uses it.
    #[inline(always)]
    pub unsafe fn set<T: Float>(self, offset: usize, value: T) {
        let wide: f64 = value.as_();
        // SAFETY: the caller vouches for the offset, and `element` is the type.
        unsafe {
            match self.element {
                element if element == T::ELEMENT => self.at::<T>(offset).write(value),
                Element::F16 => self.at::<f16>(offset).write(f16::from_f32(wide as f32)),
                Element::BF16 => self.at::<bf16>(offset).write(bf16::from_f32(wide as f32)),
                Element::F32 => self.at::<f32>(offset).write(wide as f32),
                Element::F64 => self.at::<f64>(offset).write(wide),
            }
        }
    }

    /// `len` consecutive elements, at most a vector, and then zeros.
    ///
    /// # Safety
    /// They are valid for reading. They are `V`'s numbers if `NATIVE`, and of a half type if not.
    #[inline(always)]
    pub unsafe fn load<V: Vector, const NATIVE: bool>(self, offset: usize, len: usize) -> V {
        let mut halves = [0u16; MAX_LANES];
        // SAFETY: the caller vouches for the elements and their type.
        unsafe {
            match (NATIVE, len == V::LANES) {
                (true, true) => return self.at::<V::Lane>(offset).cast::<V>().read_unaligned(),
                (true, false) => return V::read_partial(self.at(offset), len),
                (false, true) => {
                    halves.as_mut_ptr().copy_from_nonoverlapping(self.at(offset), V::LANES)
                }
                (false, false) => {
                    halves.as_mut_ptr().copy_from_nonoverlapping(self.at(offset), len)
                }
            }
        }
        V::from_halves(halves, self.element)
    }

    /// Writes the first `len` lanes.
    ///
    /// # Safety
    /// As for [`load`](Self::load), but for writing, and no other thread uses them.
    #[inline(always)]
    pub unsafe fn store<V: Vector, const NATIVE: bool>(self, offset: usize, len: usize, vector: V) {
        // SAFETY: the caller vouches for the elements and their type.
        unsafe {
            if NATIVE && len == V::LANES {
                return self.at::<V::Lane>(offset).cast::<V>().write_unaligned(vector);
            } else if NATIVE {
                return vector.write_partial(self.at(offset), len);
            }
            let (halves, to) = (vector.to_halves(self.element), self.at::<u16>(offset));
            if len == V::LANES {
                to.copy_from_nonoverlapping(halves.as_ptr(), V::LANES)
            } else {
                to.copy_from_nonoverlapping(halves.as_ptr(), len)
            }
        }
    }

    /// Whether [`load`](Self::load) and [`store`](Self::store) can convert the numbers for `T`.
    #[inline(always)]
    pub fn is_half_for<T: Float>(self) -> bool {
        T::ELEMENT == Element::F32 && self.element.bytes() == 2
    }
}

/// Copies `len` consecutive numbers.
///
/// # Safety
/// As for [`Raw::load`] with `FROM_NATIVE`, and [`Raw::store`] with `TO_NATIVE`.
pub(crate) unsafe fn convert<V: Vector, const FROM_NATIVE: bool, const TO_NATIVE: bool>(
    from: Raw,
    to: Raw,
    len: usize,
) {
    V::vectorize(
        #[inline(always)]
        // SAFETY: the caller vouches for both.
        move || unsafe {
            let (whole, left) = (len / V::LANES * V::LANES, len % V::LANES);
            for at in (0..whole).step_by(V::LANES) {
                to.store::<V, TO_NATIVE>(at, V::LANES, from.load::<V, FROM_NATIVE>(at, V::LANES));
            }
            if left > 0 {
                to.store::<V, TO_NATIVE>(whole, left, from.load::<V, FROM_NATIVE>(whole, left));
            }
        },
    )
}
