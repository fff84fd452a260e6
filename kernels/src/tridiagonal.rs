//! The tridiagonal kernels.
