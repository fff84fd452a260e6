//! Slices of any floating type, read and written in the type of the arithmetic.

use std::mem::MaybeUninit;

use batchlin_core::{Element, Real};
use half::{bf16, f16};

use crate::memory::Shared;
use crate::simd::Float;

/// An input in the type that it is stored in.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)] // the variants are those of `Element`
pub enum Input<'a> {
    F16(&'a [f16]),
    BF16(&'a [bf16]),
    F32(&'a [f32]),
    F64(&'a [f64]),
}

impl<'a> Input<'a> {
    pub(crate) fn of<T: Real>(slice: &'a [T]) -> Self {
        let (start, len) = (slice.as_ptr(), slice.len());
        // SAFETY: `Real` is sealed, and `ELEMENT` says which of its two types `T` is.
        unsafe {
            match T::ELEMENT {
                Element::F64 => Self::F64(std::slice::from_raw_parts(start.cast(), len)),
                _ => Self::F32(std::slice::from_raw_parts(start.cast(), len)),
            }
        }
    }

    pub(crate) fn element_and_len(&self) -> (Element, usize) {
        match self {
            Self::F16(slice) => (Element::F16, slice.len()),
            Self::BF16(slice) => (Element::BF16, slice.len()),
            Self::F32(slice) => (Element::F32, slice.len()),
            Self::F64(slice) => (Element::F64, slice.len()),
        }
    }

    /// The slice, if it needs no conversion.
    #[inline(always)]
    pub(crate) fn native<T: Float>(&self) -> Option<&'a [T]> {
        match (*self, T::ELEMENT) {
            (Self::F32(slice), Element::F32) => Some(bytemuck::cast_slice(slice)),
            (Self::F64(slice), Element::F64) => Some(bytemuck::cast_slice(slice)),
            _ => None,
        }
    }

    /// Calls `put` with `len` elements, from `start` and `step` apart, and their count so far.
    #[inline(always)]
    pub(crate) fn read<T: Float>(
        &self,
        start: usize,
        step: usize,
        len: usize,
        mut put: impl FnMut(usize, T),
    ) {
        macro_rules! each {
            ($slice:ident, $widen:expr) => {
                (0..len).for_each(|i| put(i, T::of($widen($slice[start + i * step]))))
            };
        }
        match *self {
            Self::F16(slice) => each!(slice, |x: f16| x.to_f32().into()),
            Self::BF16(slice) => each!(slice, |x: bf16| x.to_f32().into()),
            Self::F32(slice) => each!(slice, f64::from),
            Self::F64(slice) => each!(slice, f64::from),
        }
    }
}

/// A type that results are stored in.
///
/// # Safety
/// The type is the one that `ELEMENT` names.
pub unsafe trait Stored: Sized {
    /// Which one.
    const ELEMENT: Element;
}

macro_rules! stored {
    ($($type:ty: $element:ident),*) => {$(
        // SAFETY: the pairs below match.
        unsafe impl Stored for $type {
            const ELEMENT: Element = Element::$element;
        }
    )*};
}
stored!(f16: F16, bf16: BF16, f32: F32, f64: F64);

/// A floating output, of which a routine writes every element that its job names.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    bytes: Shared<'a, u8>,
    element: Element,
}

impl<'a> Output<'a> {
    /// Memory that need not be initialized.
    pub fn uninit<T: Stored>(buffer: &'a mut [MaybeUninit<T>]) -> Self {
        Self { bytes: Shared::uninit(buffer).into_bytes(), element: T::ELEMENT }
    }

    pub(crate) fn of<T: Real>(buffer: &'a mut [T]) -> Self {
        Self { bytes: Shared::new(buffer).into_bytes(), element: T::ELEMENT }
    }

    pub(crate) fn element_and_len(&self) -> (Element, usize) {
        (self.element, self.bytes.len() / self.element.bytes())
    }

    /// A pointer to `len` elements from `offset`, if they need no conversion.
    #[inline(always)]
    pub(crate) fn native<T: Float>(&self, offset: usize, len: usize) -> Option<*mut T> {
        (self.element == T::ELEMENT).then(|| self.at(offset, len))
    }

    #[inline(always)]
    fn at<T>(&self, offset: usize, len: usize) -> *mut T {
        self.bytes.at(offset * size_of::<T>(), len * size_of::<T>()).cast()
    }

    /// Rounds and writes one element. The half types round from `f32`, as they do on a GPU.
    ///
    /// # Safety
    /// No other thread accesses it.
    #[inline(always)]
    pub(crate) unsafe fn write(&self, offset: usize, value: f64) {
        // SAFETY: `at` checks the bounds, and `element` is the buffer's type.
        unsafe {
            match self.element {
                Element::F16 => self.at::<f16>(offset, 1).write(f16::from_f32(value as f32)),
                Element::BF16 => self.at::<bf16>(offset, 1).write(bf16::from_f32(value as f32)),
                Element::F32 => self.at::<f32>(offset, 1).write(value as f32),
                Element::F64 => self.at::<f64>(offset, 1).write(value),
            }
        }
    }
}

/// An integer output, of which a routine writes every element that its job names.
#[derive(Clone, Copy)]
pub struct Indices<'a, I>(pub(crate) Shared<'a, I>);

impl<'a, I> Indices<'a, I> {
    /// Memory that need not be initialized.
    pub fn uninit(buffer: &'a mut [MaybeUninit<I>]) -> Self {
        Self(Shared::uninit(buffer))
    }

    pub(crate) fn of(buffer: &'a mut [I]) -> Self {
        Self(Shared::new(buffer))
    }
}
