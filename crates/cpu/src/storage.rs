//! The caller's slices, of any floating type, and checked access to parts of them.

use std::mem::MaybeUninit;

use batchlin_core::{Element, Real};
use half::{bf16, f16};

use crate::memory::Shared;
use crate::raw::{Raw, convert};
use crate::simd::{Float, Vector};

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

    /// The elements from `offset`, of which `len` are checked to exist. They may only be read.
    #[inline(always)]
    pub(crate) fn raw(&self, offset: usize, len: usize) -> Raw {
        match self {
            Self::F16(slice) => Raw::new(slice[offset..][..len].as_ptr(), Element::F16),
            Self::BF16(slice) => Raw::new(slice[offset..][..len].as_ptr(), Element::BF16),
            Self::F32(slice) => Raw::of(slice[offset..][..len].as_ptr()),
            Self::F64(slice) => Raw::of(slice[offset..][..len].as_ptr()),
        }
    }

    /// Fills every `to_step`-th place of `to` with the elements from `start`, which lie `step` apart.
    #[inline(always)]
    pub(crate) fn read<V: Vector>(
        &self,
        (start, step): (usize, usize),
        to: &mut [V::Lane],
        to_step: usize,
    ) {
        let len = to.len().div_ceil(to_step);
        let from = self.raw(start, len.checked_sub(1).map_or(0, |last| last * step + 1));
        // SAFETY: `raw` has checked the bounds.
        unsafe {
            if let Some(from) = from.native::<V::Lane>() {
                (0..len).for_each(|i| to[i * to_step] = *from.add(i * step));
            } else if (step, to_step) == (1, 1) && from.is_half_for::<V::Lane>() {
                convert::<V, false, true>(from, Raw::of(to.as_mut_ptr()), len);
            } else {
                (0..len).for_each(|i| to[i * to_step] = from.get(i * step));
            }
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
pub(crate) struct Output<'a> {
    bytes: Shared<'a, u8>,
    element: Element,
}

impl<'a> Output<'a> {
    /// Memory that need not be initialized.
    pub fn uninit<T: Stored>(buffer: &'a mut [MaybeUninit<T>]) -> Self {
        Self { bytes: Shared::uninit(buffer).into_bytes(), element: T::ELEMENT }
    }

    pub(crate) fn uninit_real<T: Real>(buffer: &'a mut [MaybeUninit<T>]) -> Self {
        Self { bytes: Shared::uninit(buffer).into_bytes(), element: T::ELEMENT }
    }

    pub(crate) fn of<T: Real>(buffer: &'a mut [T]) -> Self {
        Self { bytes: Shared::new(buffer).into_bytes(), element: T::ELEMENT }
    }

    pub(crate) fn element_and_len(&self) -> (Element, usize) {
        (self.element, self.bytes.len() / self.element.bytes())
    }

    /// The elements from `offset`, of which `len` are checked to exist.
    #[inline(always)]
    pub(crate) fn raw(&self, offset: usize, len: usize) -> Raw {
        let bytes = self.element.bytes();
        Raw::new(self.bytes.at(offset * bytes, len * bytes), self.element)
    }

    /// A pointer to `len` elements from `offset`, if they need no conversion.
    #[inline(always)]
    pub(crate) fn native<T: Float>(&self, offset: usize, len: usize) -> Option<*mut T> {
        let bytes = size_of::<T>();
        (self.element == T::ELEMENT).then(|| self.bytes.at(offset * bytes, len * bytes).cast())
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
