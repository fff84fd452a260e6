//! The element types that backends read and write.

/// How a floating-point operand is stored. The values are the codes that the CUDA kernels take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// IEEE half precision.
    F16 = 0,
    /// Brain floating point.
    BF16 = 1,
    /// Single precision.
    F32 = 2,
    /// Double precision.
    F64 = 3,
}

impl Element {
    /// The type that arithmetic on this one is done in.
    pub fn compute(self) -> Self {
        if self == Self::F64 { self } else { Self::F32 }
    }

    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A type that the buffer API computes in: `f32` or `f64`.
///
/// ```
/// fn workspace<T: batchlin::Real + Default>(problem: &batchlin::LuProblem) -> batchlin::Result<Vec<T>> {
///     Ok(vec![T::default(); batchlin::cpu::lu_workspace_len::<T>(problem)?])
/// }
/// workspace::<f32>(&batchlin::LuProblem::new(10, 3, 3))?;
/// # Ok::<(), batchlin::Error>(())
/// ```
pub trait Real: sealed::Sealed + Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const ELEMENT: Element;
}

impl sealed::Sealed for f32 {}
impl Real for f32 {
    const ELEMENT: Element = Element::F32;
}

impl sealed::Sealed for f64 {}
impl Real for f64 {
    const ELEMENT: Element = Element::F64;
}

/// A type that holds pivots and permutations: `u32`, `i32` or `i64`.
///
/// ```
/// fn count_up<I: batchlin::Index>(n: usize) -> batchlin::Result<Vec<I>> {
///     let mut order = vec![I::default(); n];
///     batchlin::cpu::identity_permutation(&mut order).map(|()| order)
/// }
/// assert_eq!(count_up::<i64>(3)?, [0, 1, 2]);
/// # Ok::<(), batchlin::Error>(())
/// ```
pub trait Index: sealed::Sealed + Copy + Default + Send + Sync + Into<i64> + 'static {
    /// The type's code in the CUDA kernels.
    #[doc(hidden)]
    const CODE: i64;
    /// The largest value.
    #[doc(hidden)]
    const LARGEST: u64;
    /// Converts a value that is known to fit.
    #[doc(hidden)]
    fn narrow(value: usize) -> Self;
}

macro_rules! index {
    ($type:ty, $code:literal) => {
        impl sealed::Sealed for $type {}
        impl Index for $type {
            const CODE: i64 = $code;
            const LARGEST: u64 = <$type>::MAX as u64;
            #[inline(always)]
            fn narrow(value: usize) -> Self {
                value as Self
            }
        }
    };
}
index!(u32, 4);
index!(i32, 5);
index!(i64, 6);
