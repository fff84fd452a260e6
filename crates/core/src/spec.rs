//! What is known of a tensor without its numbers.

use crate::{Dims, Element, Error, Result};

/// The type of a tensor's entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Dtype {
    F16,
    BF16,
    F32,
    /// Burn's F32 that a device may compute with fewer bits.
    Flex32,
    F64,
    U32,
    I32,
    I64,
    /// One that no kernel takes, such as a mask's.
    Other,
}

impl Dtype {
    /// The dtype that arithmetic on this one is done in.
    pub fn compute(self) -> Self {
        if matches!(self, Self::F16 | Self::BF16) { Self::F32 } else { self }
    }

    /// How it is stored, if it is floating.
    pub fn element(self) -> Option<Element> {
        match self {
            Self::F16 => Some(Element::F16),
            Self::BF16 => Some(Element::BF16),
            Self::F32 | Self::Flex32 => Some(Element::F32),
            Self::F64 => Some(Element::F64),
            Self::U32 | Self::I32 | Self::I64 | Self::Other => None,
        }
    }

    /// Checks that it is floating.
    ///
    /// # Errors
    /// If not, with the framework's `name` for it.
    pub fn require_float(
        self,
        op: &'static str,
        argument: &'static str,
        name: impl FnOnce() -> String,
    ) -> Result<Self> {
        let refusal = || Error::argument(op, argument, "dtype F16, BF16, F32 or F64", name());
        self.element().map(|_| self).ok_or_else(refusal)
    }

    /// Checks that it can hold pivots.
    ///
    /// # Errors
    /// If not, with the framework's `name` for it.
    pub fn require_index(
        self,
        op: &'static str,
        argument: &'static str,
        name: impl FnOnce() -> String,
    ) -> Result<Self> {
        let refusal = || Error::argument(op, argument, "dtype U32, I32 or I64", name());
        matches!(self, Self::U32 | Self::I32 | Self::I64).then_some(self).ok_or_else(refusal)
    }

    /// How a dtype that was checked to be floating is stored.
    pub(crate) fn float(self) -> Element {
        self.element().expect("the operands were checked to be floating")
    }
}

/// The most arguments, and the most outputs, of an operation.
pub const SLOTS: usize = 5;

/// An operation's arguments or outputs. It says what each place holds, and may leave any empty.
pub type Slots<T> = [Option<T>; SLOTS];

/// Fills the slots from the front.
pub fn slots<T>(first: impl IntoIterator<Item = Option<T>>) -> Slots<T> {
    let mut first = first.into_iter();
    std::array::from_fn(|_| first.next().flatten())
}

/// What a slot holds that the operation is known to fill.
pub fn filled<T>(slot: Option<T>) -> T {
    slot.expect("the operation has this argument or output")
}

/// The shape and the dtype of an argument or an output.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Spec {
    pub dims: Dims,
    pub dtype: Dtype,
    /// Whether an output has a gradient.
    pub differentiable: bool,
}

impl Spec {
    /// One whose shape is `parts` in a row, and that has no gradient.
    #[inline]
    pub fn new(parts: &[&[usize]], dtype: Dtype) -> Self {
        let mut dims = Dims::new();
        parts.iter().copied().flatten().for_each(|&dim| dims.push(dim));
        Self { dims, dtype, differentiable: false }
    }

    /// The same, with a gradient if `differentiable`.
    #[inline]
    #[must_use]
    pub fn with_gradient(self, differentiable: bool) -> Self {
        Self { differentiable, ..self }
    }

    /// The number of entries. It saturates, so that no allocation for an absurd shape succeeds.
    pub fn count(&self) -> usize {
        self.dims.iter().fold(1, |count, &dim| count.saturating_mul(dim))
    }
}

/// Where a backend finds an argument's entries.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct View<'a> {
    pub dims: &'a [usize],
    /// In elements.
    pub strides: &'a [usize],
    pub dtype: Dtype,
}

/// Evaluates `$body` with `$type` naming a [`Dtype`] that was checked to hold pivots.
#[macro_export]
macro_rules! with_index {
    ($dtype:expr, |$type:ident| $body:expr) => {
        match $dtype {
            $crate::Dtype::U32 => {
                type $type = u32;
                $body
            }
            $crate::Dtype::I32 => {
                type $type = i32;
                $body
            }
            $crate::Dtype::I64 => {
                type $type = i64;
                $body
            }
            other => unreachable!("{other:?} was checked to hold pivots"),
        }
    };
}
