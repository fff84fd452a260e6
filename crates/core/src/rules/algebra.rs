//! The tensor operations that rules are written in.

/// A framework's tensor, as the rules see it. Floating results are differentiable, and binary
/// operations broadcast.
///
/// A *mask* is a tensor of truth values, in whatever type the framework compares into.
pub trait Algebra: Clone {
    /// The framework's error.
    type Error;

    /// The shape.
    fn dims(&self) -> &[usize];
    /// `self + other`.
    fn plus(&self, other: &Self) -> Result<Self, Self::Error>;
    /// `self - other`.
    fn minus(&self, other: &Self) -> Result<Self, Self::Error>;
    /// `self * other`, entry by entry.
    fn times(&self, other: &Self) -> Result<Self, Self::Error>;
    /// `self / other`, entry by entry.
    fn over(&self, other: &Self) -> Result<Self, Self::Error>;
    /// `-self`.
    fn negated(&self) -> Result<Self, Self::Error>;
    /// `len` entries along `dim`, from `start`.
    fn slice(&self, dim: usize, start: usize, len: usize) -> Result<Self, Self::Error>;
    /// `self` and then `other` along `dim`.
    fn join(&self, other: &Self, dim: usize) -> Result<Self, Self::Error>;
    /// The sum over the dims that a tensor of shape `dims` was broadcast along.
    fn sum_to(&self, dims: &[usize]) -> Result<Self, Self::Error>;

    /// The mask of entries that are zero.
    fn is_zero(&self) -> Result<Self, Self::Error>;
    /// The mask of entries that are infinite or NaN.
    fn is_non_finite(&self) -> Result<Self, Self::Error>;
    /// The mask that holds where both do.
    fn and(&self, other: &Self) -> Result<Self, Self::Error>;
    /// The mask that holds where either does.
    fn or(&self, other: &Self) -> Result<Self, Self::Error>;
    /// Whether a mask holds all along `dim`, which stays with size 1.
    fn all(&self, dim: usize) -> Result<Self, Self::Error>;
    /// Whether a mask holds anywhere along `dim`, which stays with size 1.
    fn any(&self, dim: usize) -> Result<Self, Self::Error>;
    /// `value` where `mask` holds, and `self` elsewhere.
    fn fill(&self, mask: &Self, value: f64) -> Result<Self, Self::Error>;
}
