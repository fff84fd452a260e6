//! The buffers of one call, with their element type erased.

use batchlin_core::Element;
use batchlin_core::tridiagonal::{Lines, Problem, Routine};
use half::{bf16, f16};

use crate::simd::Float;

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

    /// The start of the buffer, if it holds `T`.
    #[inline(always)]
    pub fn native<T: Float>(&self) -> Option<*mut T> {
        (self.element == T::ELEMENT).then_some(self.start.cast())
    }

    /// # Safety
    /// `offset` is that of an entry.
    #[inline(always)]
    pub unsafe fn get<T: Float>(&self, offset: usize) -> T {
        // SAFETY: the caller vouches for the offset, and `new` for the type.
        unsafe {
            match self.element {
                element if element == T::ELEMENT => *self.start.cast::<T>().add(offset),
                Element::F16 => {
                    T::of((*self.start.cast::<f16>().add(offset)).to_f32_const().into())
                }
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
