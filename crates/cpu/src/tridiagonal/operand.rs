//! The buffers of one call, with their element type erased.

use batchlin_core::Element;
use batchlin_core::tridiagonal::{Lines, Problem, Routine};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::simd::{Float, MAX_LANES, Vector};

/// A buffer that is long enough for its `lines`.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    start: *mut u8,
    pub element: Element,
    pub lines: &'a Lines,
}

// SAFETY: inputs are only read, and threads write disjoint rows of disjoint systems.
unsafe impl Sync for Operand<'_> {}

impl<'a> Operand<'a> {
    /// # Safety
    /// While the operand is used, `start` is valid for the entries of `lines`, as `element`s: for
    /// reading if it is read, and for writing if it is written.
    pub unsafe fn new<E>(start: *const E, element: Element, lines: &'a Lines) -> Self {
        Self { start: start.cast_mut().cast(), element, lines }
    }

    /// The `index`-th of several operands that follow each other in one buffer.
    ///
    /// # Safety
    /// The buffer holds that many.
    pub unsafe fn stacked(self, index: usize) -> Self {
        Self {
            start: self.start.wrapping_add(index * self.lines.span * self.element.bytes()),
            ..self
        }
    }

    pub fn address(&self, offset: usize) -> *const u8 {
        self.start.wrapping_add(offset.wrapping_mul(self.element.bytes()))
    }

    /// The same operand, whose type the compiler knows if it is `NATIVE`.
    #[inline(always)]
    pub fn assuming<T: Float, const NATIVE: bool>(self) -> Self {
        assert!(!NATIVE || self.element == T::ELEMENT);
        Self { element: if NATIVE { T::ELEMENT } else { self.element }, ..self }
    }

    /// The start of the buffer, if it holds `T`.
    #[inline(always)]
    pub fn native<T: Float>(&self) -> Option<*mut T> {
        (self.element == T::ELEMENT).then_some(self.start.cast())
    }

    /// `len` consecutive elements, at most a vector, and then zeros. `NATIVE` says whether they are
    /// stored as they are computed, and not in a half type.
    ///
    /// # Safety
    /// They are entries.
    #[inline(always)]
    pub unsafe fn load<V: Vector, const NATIVE: bool>(&self, offset: usize, len: usize) -> V {
        let (from, mut vector) = (self.start.cast::<V::Lane>().wrapping_add(offset), V::zero());
        // SAFETY: the caller vouches for the elements, and `new` for their type.
        unsafe {
            if NATIVE {
                return if len == V::LANES {
                    from.cast::<V>().read_unaligned()
                } else {
                    V::read_partial(from, len)
                };
            }
            let (halves, wide) = (
                self.start.cast::<u16>().add(offset),
                bytemuck::cast_slice_mut(&mut vector.lanes_mut()[..len]),
            );
            match self.element {
                Element::F16 => {
                    std::slice::from_raw_parts(halves.cast::<f16>(), len).convert_to_f32_slice(wide)
                }
                _ => std::slice::from_raw_parts(halves.cast::<bf16>(), len)
                    .convert_to_f32_slice(wide),
            }
        }
        vector
    }

    /// Writes the first `len` lanes; see [`load`](Self::load).
    ///
    /// # Safety
    /// They go to entries which no other thread uses.
    #[inline(always)]
    pub unsafe fn store<V: Vector, const NATIVE: bool>(
        &self,
        offset: usize,
        len: usize,
        vector: V,
    ) {
        #[inline(always)]
        unsafe fn rounded<H: Copy + Default>(wide: &[f32], to: *mut H)
        where
            [H]: HalfFloatSliceExt,
        {
            let mut halves = [H::default(); MAX_LANES];
            halves[..wide.len()].convert_from_f32_slice(wide);
            // SAFETY: the caller vouches for the place.
            unsafe { to.copy_from_nonoverlapping(halves.as_ptr(), wide.len()) };
        }
        let to = self.start.cast::<V::Lane>().wrapping_add(offset);
        let wide = || bytemuck::cast_slice(&vector.lanes()[..len]);
        // SAFETY: the caller vouches for the elements, and `new` for their type.
        unsafe {
            match self.element {
                _ if NATIVE && len == V::LANES => to.cast::<V>().write_unaligned(vector),
                _ if NATIVE => vector.write_partial(to, len),
                Element::F16 => rounded(wide(), self.start.cast::<f16>().add(offset)),
                _ => rounded(wide(), self.start.cast::<bf16>().add(offset)),
            }
        }
    }

    /// # Safety
    /// `offset` is that of an entry.
    #[inline(always)]
    pub unsafe fn get<T: Float>(&self, offset: usize) -> T {
        // SAFETY: the caller vouches for the offset, and `new` for the type.
        unsafe {
            match self.element {
                element if element == T::ELEMENT => *self.start.cast::<T>().add(offset),
                Element::F16 => T::of((*self.start.cast::<f16>().add(offset)).to_f32().into()),
                Element::BF16 => T::of((*self.start.cast::<bf16>().add(offset)).to_f32().into()),
                Element::F32 => T::of((*self.start.cast::<f32>().add(offset)).into()),
                Element::F64 => T::of(*self.start.cast::<f64>().add(offset)),
            }
        }
    }

    /// # Safety
    /// `offset` is that of an entry which no other thread uses.
    #[inline(always)]
    pub unsafe fn set<T: Float>(&self, offset: usize, value: T) {
        let wide: f64 = value.as_();
        // SAFETY: the caller vouches for the offset, and `new` for the type.
        unsafe {
            match self.element {
                element if element == T::ELEMENT => self.start.cast::<T>().add(offset).write(value),
                Element::F16 => {
                    self.start.cast::<f16>().add(offset).write(f16::from_f32(wide as f32))
                }
                Element::BF16 => {
                    self.start.cast::<bf16>().add(offset).write(bf16::from_f32(wide as f32))
                }
                Element::F32 => self.start.cast::<f32>().add(offset).write(wide as f32),
                Element::F64 => self.start.cast::<f64>().add(offset).write(wide),
            }
        }
    }
}

/// One routine with its buffers, as [`Routine`] describes them.
pub(super) struct Job<'a> {
    pub routine: Routine,

    pub problem: &'a Problem,
    pub lower: Operand<'a>,
    pub diag: Operand<'a>,
    pub upper: Operand<'a>,
    pub input: Operand<'a>,
    pub extra: Operand<'a>,
    pub output: Operand<'a>,
    pub more_outputs: [Option<Operand<'a>>; 3],
    pub info: Option<crate::memory::Shared<'a, u32>>,
}

impl Job<'_> {
    pub fn is_backward(&self) -> bool {
        matches!(self.routine, Routine::SolveBackward { .. })
    }

    /// # Safety
    /// No other thread reports on `system`.
    #[inline(always)]
    pub unsafe fn report(&self, system: usize, singular: bool) {
        if let Some(info) = self.info {
            // SAFETY: `at` checks the bounds, and the caller vouches for the rest.
            unsafe { info.at(system, 1).write(singular.into()) };
        }
    }
}
