//! A factorization to use many times.

use batchlin_core::rules::Algebra;
use batchlin_core::{
    Error, PivotTask, Pivoting, Result, Source, Task, broadcast, element_count, rules, unravel,
};
use burn_core::backend::{DType, Dispatch, DispatchTensor, Shape, TensorMetadata};
use burn_core::tensor::{Int, Tensor};

use super::pivots::{self, identity_permutation, shown};
use super::system::System;
use crate::algebra::{Term, sure};
use crate::call::{PivotCall, shape};
use crate::check::{OrPanic, refuse, require_room, same_device};
use crate::slots::filled;

/// The factors `A = P L U` of a batch of `(.., m, n)` matrices; `k` is `min(m, n)`.
///
/// Its solves, inverse and determinants reuse the factors, and send their gradient straight to the
/// matrix. They panic unless the matrices are square. Half types have F32 factors.
///
/// ```
/// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
/// # use burn_core as burn;
/// use batchlin::burn::LinalgExt;
/// use burn::tensor::{Device, Tensor};
///
/// let device = Device::flex();
/// let lu = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device).lu();
/// lu.check()?;
/// let x = lu.solve(Tensor::from_floats([[5.], [8.]], &device));
/// x.into_data().assert_eq(&[[1.], [2.]].into(), false);
/// assert_eq!(lu.det().into_scalar::<f32>(), -6.);
/// # Ok::<(), batchlin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lu<const D: usize> {
    system: System<Dispatch>,
    info: DispatchTensor,
    /// That of the matrix, and so of the inverse and the determinants.
    dtype: DType,
}

impl<const D: usize> Lu<D> {
    #[track_caller]
    pub(super) fn of_matrix(a: Tensor<D>, pivoting: Pivoting) -> Self {
        let dtype = a.dtype();
        let matrix = System::new(Source::Matrix(pivoting), a.into_dispatch());
        matrix.check("lu", "a");
        let (system, info) = matrix.factor("lu");
        Self { system, info, dtype }
    }

    fn of_factors(
        op: &'static str,
        packed: DispatchTensor,
        dims: Shape,
        pivots: DispatchTensor,
    ) -> Self {
        let dtype = packed.dtype();
        let packed = Term::<Dispatch>::new(packed).expanded(&dims).float();
        let system = System::<Dispatch>::factors(packed, pivots, false);
        let [_, info] = system.run(system.call(op, Task::Info), None, None).ints;
        Self { system, info: filled(info), dtype }
    }

    #[track_caller]
    fn assemble(
        op: &'static str,
        packed: Tensor<D>,
        pivots: Tensor<D, Int>,
        base: i64,
    ) -> Result<Self> {
        let given = System::<Dispatch>::new(Source::Factors, packed.clone().into_dispatch());
        given.check(op, "packed");
        same_device(op, "pivots", &pivots.clone().into_dispatch(), &given.a);
        let (own, columns) = (packed.shape(), pivots.shape());
        let (rows, cols) = (own[D - 2], own[D - 1]);
        let steps = rows.min(cols);
        let batch = broadcast(&own[..D - 2], &columns[..D - 2]);
        let Some(batch) = batch.filter(|_| columns[D - 2..] == [steps, 1]) else {
            let expected = format!(
                "(.., {steps}, 1) with batch dims that broadcast, for packed of shape {:?}",
                &own[..]
            );
            refuse(op, "pivots", expected, format!("shape {:?}", &columns[..]))
        };
        let dims = shape(&batch, rows, cols);
        element_count(op, "packed", &dims).or_panic();
        let call = pivots::own(op, PivotTask::Rebase(0), &batch, steps, rows);
        let pivots = pivots::checked(PivotCall { base, trusted: false, ..call }, pivots)?;
        Ok(Self::of_factors(op, packed.into_dispatch(), dims, pivots))
    }

    /// Factors from `packed` `(.., m, n)` and 0-based `pivots` `(.., k, 1)`. Gradients go to `packed`.
    /// It waits for the device, to check the pivots.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let packed = Tensor::<2>::from_floats([[4., 2.], [0.25, 1.5]], &device);
    /// let lu = Lu::from_parts(packed, Tensor::from_ints([[1], [1]], &device))?;
    /// assert_eq!(lu.det().into_scalar::<f32>(), -6.);
    /// # Ok::<(), batchlin::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a pivot is outside `0..m`.
    ///
    /// # Panics
    /// If the shapes do not fit together, or the pivots are not U32, I32 or I64.
    #[track_caller]
    pub fn from_parts(packed: Tensor<D>, pivots: Tensor<D, Int>) -> Result<Self> {
        Self::assemble("from_parts", packed, pivots, 0)
    }

    /// As [`from_parts`](Self::from_parts), with the 1-based pivots of LAPACK and PyTorch.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let packed = Tensor::<2>::from_floats([[4., 2.], [0.25, 1.5]], &device);
    /// let lu = Lu::from_lapack(packed, Tensor::from_ints([[2], [2]], &device))?;
    /// lu.pivots().into_data().assert_eq(&[[1], [1]].into(), false);
    /// # Ok::<(), batchlin::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a pivot is outside `1..=m`.
    #[track_caller]
    pub fn from_lapack(packed: Tensor<D>, pivots: Tensor<D, Int>) -> Result<Self> {
        Self::assemble("from_lapack", packed, pivots, 1)
    }

    /// Other factors with the same pivots, and no wait: for training them.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// let lu = a.lu().with_packed(Tensor::from_floats([[2., 0.], [0., 5.]], &device));
    /// assert_eq!(lu.det().into_scalar::<f32>(), -10.);
    /// ```
    ///
    /// # Panics
    /// If `packed` has another shape or device than these factors.
    #[must_use]
    #[track_caller]
    pub fn with_packed(&self, packed: Tensor<D>) -> Self {
        const OP: &str = "with_packed";
        let (own, given) = (self.system.a.shape(), packed.shape());
        if own != given {
            refuse(
                OP,
                "packed",
                format!("shape {:?}", &own[..]),
                format!("shape {:?}", &given[..]),
            );
        }
        let given = System::<Dispatch>::new(Source::Factors, packed.into_dispatch());
        given.check(OP, "packed");
        same_device(OP, "packed", &given.a, &self.system.a);
        Self::of_factors(OP, given.a, own, self.own_pivots())
    }

    fn own_pivots(&self) -> DispatchTensor {
        filled(self.system.pivots.clone())
    }

    fn rows(&self) -> usize {
        self.system.a.shape()[D - 2]
    }

    /// `U`, and below its diagonal `L` without its ones: `(.., m, n)`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// a.lu().packed().into_data().assert_eq(&[[4., 2.], [0.25, 1.5]].into(), false);
    /// ```
    pub fn packed(&self) -> Tensor<D> {
        Tensor::from_dispatch(self.system.a.clone())
    }

    /// The 0-based swaps, `(.., k, 1)`: at step `i`, row `i` swaps with row `pivots[i]`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// a.lu().pivots().into_data().assert_eq(&[[1], [1]].into(), false);
    /// ```
    pub fn pivots(&self) -> Tensor<D, Int> {
        shown(self.own_pivots())
    }

    /// For each item 0, or the 1-based index of its first pivot that is exactly zero: `(.., 1, 1)`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[2., 6.], [1., 3.]], &device);
    /// assert_eq!(a.lu().info().into_scalar::<i32>(), 2);
    /// ```
    pub fn info(&self) -> Tensor<D, Int> {
        shown(self.info.clone())
    }

    /// The order of rows with `A[permutation] = L U`: `(.., m, 1)`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// a.lu().permutation().into_data().assert_eq(&[[1], [0]].into(), false);
    /// ```
    pub fn permutation(&self) -> Tensor<D, Int> {
        shown(pivots::permutation::<Dispatch>(self.own_pivots(), self.rows()))
    }

    /// The pivots counted from 1, as I32: `(.., k, 1)`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// a.lu().lapack_pivots().into_data().assert_eq(&[[2], [2]].into(), true);
    /// ```
    pub fn lapack_pivots(&self) -> Tensor<D, Int> {
        let (task, own) = (PivotTask::Rebase(1), self.own_pivots());
        Tensor::from_dispatch(pivots::trusted::<Dispatch>("lapack_pivots", task, own, self.rows()))
    }

    /// `P` `(.., m, m)`, `L` `(.., m, k)` and `U` `(.., k, n)`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// let (p, l, u) = a.clone().lu().unpack();
    /// p.matmul(l).matmul(u).into_data().assert_eq(&a.into_data(), true);
    /// ```
    #[track_caller]
    pub fn unpack(&self) -> (Tensor<D>, Tensor<D>, Tensor<D>) {
        let packed = self.packed();
        let (dims, device, dtype) = (packed.shape(), packed.device(), packed.dtype());
        let (batch, rows, cols) = (&dims[..D - 2], dims[D - 2], dims[D - 1]);
        let square = shape(batch, rows, rows);
        let entries = element_count("unpack", "P", &square).or_panic();
        require_room("unpack", &self.system.a, [entries, dims.num_elements()]);
        let p = if entries == 0 {
            Tensor::zeros(square, (&device, dtype))
        } else {
            let numbers = identity_permutation(rows, &device);
            let numbers = numbers.reshape::<D, _>(shape(&[1; D][2..], rows, 1));
            self.permutation().transpose().equal(numbers).float().cast(dtype)
        };
        let (packed, steps) = (Term::<Dispatch>::new(packed.into_dispatch()), rows.min(cols));
        let empty = |rows, cols| sure(packed.reshaped(&shape(batch, rows, cols)));
        let (l, u) = match dims.num_elements() {
            0 => (empty(rows, steps), empty(steps, cols)),
            _ => sure(rules::dense::unpack(&packed)),
        };
        (p, Tensor::from_dispatch(l.float()), Tensor::from_dispatch(u.float()))
    }

    /// Waits for the device, and looks for singular items.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<3>::from_floats([[[1.]], [[0.]]], &device);
    /// assert!(a.lu().check().unwrap_err().to_string().contains("[1]"));
    /// ```
    ///
    /// # Errors
    /// [`Error::Singular`], which names the first.
    pub fn check(&self) -> Result<()> {
        let info = Tensor::<D, Int>::from_dispatch(self.info.clone()).into_data();
        match info.iter::<u32>().enumerate().find(|&(_, info)| info != 0) {
            Some((item, info)) => {
                let index = unravel(item, &self.info.shape()[..D - 2]);
                Err(Error::zero_pivot("check", index, info, !self.system.breakdown))
            }
            None => Ok(()),
        }
    }

    /// Solves `A x = b` for `(.., n, r)` right sides. F32 factors also take a half `b`, and the
    /// solution has the dtype of `b`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// let b = Tensor::<2>::from_floats([[5.], [8.]], &device);
    /// a.lu().solve(b).into_data().assert_eq(&[[1.], [2.]].into(), false);
    /// ```
    #[track_caller]
    pub fn solve(&self, b: Tensor<D>) -> Tensor<D> {
        Tensor::from_dispatch(self.system.checked_solve("solve", b.into_dispatch(), false))
    }

    /// Solves `Aᵀ x = b`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// let b = Tensor::<2>::from_floats([[9.], [6.]], &device);
    /// a.lu().solve_transposed(b).into_data().assert_eq(&[[1.], [2.]].into(), false);
    /// ```
    #[track_caller]
    pub fn solve_transposed(&self, b: Tensor<D>) -> Tensor<D> {
        let b = b.into_dispatch();
        Tensor::from_dispatch(self.system.checked_solve("solve_transposed", b, true))
    }

    /// The inverses.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[0., 2.], [4., 0.]], &device);
    /// a.lu().inv().into_data().assert_eq(&[[0., 0.25], [0.5, 0.]].into(), false);
    /// ```
    #[track_caller]
    pub fn inv(&self) -> Tensor<D> {
        Tensor::from_dispatch(self.system.apply("inv", Task::Inverse, self.dtype).0)
    }

    /// The determinants, `(.., 1, 1)`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// assert_eq!(a.lu().det().into_scalar::<f32>(), -6.);
    /// ```
    #[track_caller]
    pub fn det(&self) -> Tensor<D> {
        Tensor::from_dispatch(self.system.apply("det", Task::Det { log: false }, self.dtype).0)
    }

    /// The determinants' signs and the logarithms of their magnitudes, each `(.., 1, 1)`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 2.], [4., 2.]], &device);
    /// assert_eq!(a.lu().slogdet().0.into_scalar::<f32>(), -1.);
    /// ```
    #[track_caller]
    pub fn slogdet(&self) -> (Tensor<D>, Tensor<D>) {
        let (log, sign) = self.system.apply("slogdet", Task::Det { log: true }, self.dtype);
        (Tensor::from_dispatch(filled(sign)), Tensor::from_dispatch(log))
    }

    /// `1 / (|A| |A⁻¹|)` in the 1-norm, `(.., 1, 1)`: near 0 for a nearly singular item. It has no
    /// gradient, and costs about two inverses.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_burn as burn; pub use batchlin_core::{*, tridiagonal::Method}; }
    /// # use burn_core as burn;
    /// # use batchlin::burn::*;
    /// # use burn::tensor::{Device, Tensor};
    /// # let device = Device::flex();
    /// let a = Tensor::<2>::from_floats([[1., 0.], [0., 8.]], &device);
    /// assert_eq!(a.lu().rcond().into_scalar::<f32>(), 0.125);
    /// ```
    #[track_caller]
    pub fn rcond(&self) -> Tensor<D> {
        Tensor::from_dispatch(self.system.apply("rcond", Task::Rcond, self.dtype).0)
    }
}
