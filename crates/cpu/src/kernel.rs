//! What the adapters see of this backend: a kernel for an operation, on slices of any dtype.

use std::any::Any;

use batchlin_core::find_kernel;
use batchlin_core::ops::banded::BandedCall;
use batchlin_core::ops::cholesky::CholeskyCall;
use batchlin_core::ops::lu::LuCall;
use batchlin_core::ops::orthogonal::{OrthogonalCall, Projection};
use batchlin_core::ops::pivots::Pivots;
use batchlin_core::ops::product::ProductCall;
use batchlin_core::ops::tridiagonal::TridiagonalCall;
use batchlin_core::ops::weigh::WeighCall;

use crate::tensors::Kernel;

/// The kernel for an operation, if there is one.
pub fn kernel(op: &dyn Any) -> Option<&dyn Kernel> {
    find_kernel!(
        op,
        dyn Kernel,
        [
            LuCall,
            ProductCall,
            CholeskyCall,
            Pivots,
            TridiagonalCall,
            BandedCall,
            OrthogonalCall,
            Projection,
            WeighCall
        ]
    )
    .filter(|op| op.is_served())
}
