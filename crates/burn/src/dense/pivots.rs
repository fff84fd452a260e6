//! Pivots and permutations as tensors.

use batchlin_core::{Dims, Index, PivotTask, Result};
use burn_core::backend::tensor::IntTensor;
use burn_core::backend::{DType, Dispatch, DispatchTensor, Element, TensorMetadata};
use burn_core::tensor::{Device, Int, Tensor};

use crate::backend::{Kernels, run};
use crate::call::{Call, INDEX, PivotCall, View};
use crate::check::{OrPanic, refuse, supported};
use crate::slots::filled;

mod sealed {
    use burn_core::tensor::{Int, Tensor};

    pub trait Sealed {}
    impl<const D: usize> Sealed for Tensor<D, Int> {}
}

/// The method of tensors that hold pivots.
///
/// ```
/// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
/// # use burn_core as burn;
/// use batchlin::burn::PivotsExt;
/// use burn::tensor::{Device, Int, Tensor};
///
/// let pivots = Tensor::<2, Int>::from_ints([[7], [1]], &Device::flex());
/// let error = pivots.pivots_to_permutation(3).unwrap_err();
/// assert!(error.to_string().contains("got 7"));
/// ```
pub trait PivotsExt: sealed::Sealed + Sized {
    /// The permutations `(.., size, 1)` that 0-based swaps `(.., k, 1)` make of `0..size`, in the same
    /// dtype. Rank 1 goes from `(k)` to `(size)`. It waits for the device, to check the pivots.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Int, Tensor};
    /// # let device = Device::flex();
    /// let pivots = Tensor::<2, Int>::from_ints([[2], [2]], &device);
    /// let order = pivots.pivots_to_permutation(4)?;
    /// order.into_data().assert_eq(&[[2], [0], [1], [3]].into(), false);
    /// # Ok::<(), batchlin::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a pivot is outside `0..size`, or `size` is less than `k` or too large for the dtype.
    ///
    /// # Panics
    /// If the last dim is not 1, or the dtype is not U32, I32 or I64.
    fn pivots_to_permutation(self, size: usize) -> Result<Self>;
}

impl<const D: usize> PivotsExt for Tensor<D, Int> {
    #[track_caller]
    fn pivots_to_permutation(self, size: usize) -> Result<Self> {
        const OP: &str = "pivots_to_permutation";
        let (dims, result) = (self.shape(), self.dtype());
        if D == 1 {
            let order = self.reshape([dims[0], 1]).pivots_to_permutation(size)?;
            return Ok(order.reshape([size; D]));
        }
        let [batch @ .., steps, 1] = &dims[..] else {
            refuse(OP, "pivots", "columns, (.., k, 1)", format!("shape {:?}", &dims[..]))
        };
        let call = PivotCall {
            trusted: false,
            result,
            ..own(OP, PivotTask::Permutation, batch, *steps, size)
        };
        checked(call, self).map(Self::from_dispatch)
    }
}

/// The permutation `0..n`, made on the device.
///
/// ```
/// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
/// # use burn_core as burn;
/// use batchlin::burn::identity_permutation;
/// use burn::tensor::Device;
///
/// identity_permutation(3, &Device::flex()).into_data().assert_eq(&[0, 1, 2].into(), false);
/// ```
///
/// # Panics
/// If `n - 1` passes `i32::MAX`.
#[track_caller]
pub fn identity_permutation(n: usize, device: &Device) -> Tensor<1, Int> {
    const OP: &str = "identity_permutation";
    batchlin_core::PivotJob::identity(n).output_len::<i32>().or_panic();
    // No pivot is read; the operand only names the device.
    let unread = Tensor::<2, Int>::empty([1, 1], (device, INDEX)).into_dispatch();
    supported(OP, &unread);
    let call = Call::Pivots(own(OP, PivotTask::Permutation, &[], 0, n));
    let [order, _] = run::<Dispatch>(call, [], Some(unread)).ints;
    shown::<2>(filled(order)).reshape(burn_core::tensor::Shape::new([n]))
}

/// Our own integers in the device's default dtype, unless that is too narrow for them.
pub(crate) fn shown<const D: usize>(ints: DispatchTensor) -> Tensor<D, Int> {
    let ints = Tensor::<D, Int>::from_dispatch(ints);
    let dtype = ints.device().settings().int_dtype;
    match DType::from(dtype) {
        DType::I64 | DType::U32 | DType::U64 => ints.cast(dtype),
        _ => ints,
    }
}

/// A call on pivots that are known to be in range.
pub(super) fn own(
    op: &'static str,
    task: PivotTask,
    batch: &[usize],
    steps: usize,
    size: usize,
) -> PivotCall {
    let batch = Dims::from_slice(batch);
    PivotCall { op, task, batch, steps, size, base: 0, trusted: true, result: INDEX }
}

/// Runs a task on our own pivots for `rows` rows, without a wait.
pub(super) fn trusted<B: Kernels>(
    op: &'static str,
    task: PivotTask,
    pivots: IntTensor<B>,
    rows: usize,
) -> IntTensor<B> {
    let (dims, at) = (pivots.shape(), pivots.rank() - 2);
    let call = Call::Pivots(own(op, task, &dims[..at], dims[at], rows));
    let [result, _] = run::<B>(call, [], Some(pivots)).ints;
    filled(result)
}

/// The permutation that our own pivots make of `rows` rows.
pub(super) fn permutation<B: Kernels>(pivots: IntTensor<B>, rows: usize) -> IntTensor<B> {
    trusted::<B>("permutation", PivotTask::Permutation, pivots, rows)
}

/// Runs a call on a user's pivots, and waits for the verdict on them.
#[track_caller]
pub(super) fn checked<const D: usize>(
    call: PivotCall,
    pivots: Tensor<D, Int>,
) -> Result<DispatchTensor> {
    let name_fault = match pivots.dtype() {
        DType::U32 => name_fault::<D, u32>,
        DType::I32 => name_fault::<D, i32>,
        DType::I64 => name_fault::<D, i64>,
        other => refuse(call.op, "pivots", "dtype U32, I32 or I64", format!("{other:?}")),
    };
    let operand = pivots.clone().into_dispatch();
    supported(call.op, &operand);
    let job = call.job(&row_major(&pivots));
    // On a GPU an I64 result is widened from I32.
    let on_host = pivots.device() == Device::flex();
    match call.result {
        DType::I64 if on_host => job.output_len::<i64>()?,
        DType::U32 if on_host => job.output_len::<u32>()?,
        _ => job.output_len::<i32>()?,
    };
    let [result, fault] = run::<Dispatch>(Call::Pivots(call.clone()), [], Some(operand)).ints;
    if Tensor::<1, Int>::from_dispatch(filled(fault)).into_scalar::<i32>() != 0 {
        name_fault(&call, pivots)?;
    }
    Ok(filled(result))
}

fn row_major<const D: usize>(pivots: &Tensor<D, Int>) -> View {
    let dims = pivots.shape();
    let strides = (1..=D).map(|dim| dims[dim..].iter().product()).collect();
    View { dims, strides, dtype: pivots.dtype() }
}

/// The error for the first pivot that is out of range, from a copy on the host.
fn name_fault<const D: usize, T: Index + Element>(
    call: &PivotCall,
    pivots: Tensor<D, Int>,
) -> Result<()> {
    let job = call.job(&row_major(&pivots));
    let values: Vec<T> = pivots.into_data().iter().collect();
    batchlin_cpu::run_pivots::<T, i64>(&job, &values, None)
}
