//! The choices that callers make about dense matrices.

/// How an LU factorization chooses its pivots.
///
/// ```
/// use batchlin::{LuProblem, Pivoting};
///
/// let problem = LuProblem::new(1000, 3, 3);
/// assert_eq!(problem, problem.pivoting(Pivoting::Partial));
/// assert_ne!(problem, problem.pivoting(Pivoting::None));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pivoting {
    /// Each step swaps up the first entry of largest magnitude in its column.
    #[default]
    Partial,
    /// No swaps. Stable for diagonally dominant and for positive definite matrices; on others a
    /// zero pivot is a breakdown, and a small one loses accuracy.
    None,
}

/// The part of a square matrix that a triangular solve uses. The rest may hold anything.
///
/// ```
/// use batchlin::Triangle;
///
/// // The two solves that packed LU factors take, in turn, by `solve_triangular`.
/// let steps = [Triangle::UnitLower, Triangle::Upper];
/// assert!(!steps.contains(&Triangle::Lower));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and what lies below it.
    Lower,
    /// The diagonal and what lies above it.
    Upper,
    /// What lies below the diagonal, with ones on it.
    UnitLower,
    /// What lies above the diagonal, with ones on it.
    UnitUpper,
}

#[doc(hidden)]
impl Triangle {
    pub fn is_lower(self) -> bool {
        matches!(self, Self::Lower | Self::UnitLower)
    }

    pub fn is_unit(self) -> bool {
        matches!(self, Self::UnitLower | Self::UnitUpper)
    }

    /// The same entries, seen in the transposed matrix.
    pub fn transposed(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
            Self::UnitLower => Self::UnitUpper,
            Self::UnitUpper => Self::UnitLower,
        }
    }

    /// Whether the entry is stored, rather than an implied zero or one.
    #[inline]
    pub fn holds(self, row: usize, col: usize) -> bool {
        if row == col { !self.is_unit() } else { (row > col) == self.is_lower() }
    }
}

/// A function of a symmetric matrix, which is applied to its eigenvalues.
///
/// ```
/// use batchlin::Function;
///
/// // The first whitens with a covariance, and the second takes it to its tangent space.
/// assert_ne!(Function::InvSqrt, Function::Log);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Function {
    /// The square root, of eigenvalues that are not negative.
    Sqrt,
    /// Its reciprocal, of positive ones.
    InvSqrt,
    /// The natural logarithm, of positive ones.
    Log,
    /// The exponential.
    Exp,
    /// A power. Negative eigenvalues need a whole exponent, and zero one that is not negative.
    Pow(f64),
}
