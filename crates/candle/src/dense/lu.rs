//! A factorization to use many times.

use batchlin_core::{
    Error, PivotJob, PivotTask, Pivoting, Source, Task, element_count, operands, rules, unravel,
};
use candle_core::{D, DType, Result, Tensor};

use super::call::Call;
use super::system::System;
use super::{identity_permutation, pivots, repeats, shapes};
use crate::algebra::Term;
use crate::backend::{present, require_room, tensor};
use crate::check::{OrCandle, compute_dtype, element, refuse, same_device};

/// The factors `A = P L U` of a batch of `m × n` matrices, with `k = min(m, n)`.
///
/// Its solves, inverses and determinants reuse the factors, forward and backward, and send their
/// gradient straight to the matrix. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Lu {
    packed: Tensor,
    pivots: Tensor,
    info: Tensor,
    /// The matrix's, which inverses and determinants have too.
    dtype: DType,
    pub(super) system: System,
}

impl Lu {
    pub(crate) fn of_matrix(
        a: &Tensor,
        packed: Tensor,
        pivots: Tensor,
        info: Tensor,
        pivoting: Pivoting,
    ) -> Self {
        let system = System::factors(&packed, &pivots, Some(a), pivoting == Pivoting::None);
        Self { packed, pivots, info, dtype: a.dtype(), system }
    }

    /// The factors of `a`, which repeats the matrices that these are of.
    pub(crate) fn repeated(&self, a: &Tensor) -> Result<Self> {
        let batch = &a.dims()[..a.rank() - 2];
        let [packed, pivots, info] =
            [&self.packed, &self.pivots, &self.info].map(|own| repeats::repeated("lu", own, batch));
        let (packed, pivots) = (packed?, pivots?);
        // Solves read views, in which they can see the repeats.
        let views =
            (self.packed.broadcast_as(packed.shape())?, self.pivots.broadcast_as(pivots.shape())?);
        let system = System::factors(&views.0, &views.1, Some(a), self.system.breakdown);
        Ok(Self { packed, pivots, info: info?, dtype: self.dtype, system })
    }

    fn of_factors(op: &'static str, given: &Tensor, pivots: Tensor) -> Result<Self> {
        element(op, "packed", given.dtype())?;
        let packed = repeats::converted(given, compute_dtype(given.dtype()))?;
        let system = System::factors(&packed, &pivots, None, false);
        let outputs = Call::new(op, Source::Factors, Task::Info, &packed, system.batch()).run()?;
        let info = tensor(present(op, outputs.unwrap_or_default().info)?, system.batch());
        Ok(Self { packed, pivots, info, dtype: given.dtype(), system })
    }

    fn assemble(op: &'static str, packed: &Tensor, pivots: &Tensor, base: i64) -> Result<Self> {
        let batch = operands::parts(op, packed.dims(), pivots.dims()).or_candle()?;
        same_device(op, "pivots", pivots, packed)?;
        let (_, rows, cols) = shapes::matrices(op, "packed", packed.dims())?;
        // The checked pivots are a copy, so that nothing can change them afterwards.
        let pivots = pivots::run(pivots, &batch, DType::U32, |layout| PivotJob {
            base,
            ..PivotJob::new(op, PivotTask::Rebase(0), layout, rows)
        })?;
        Self::of_factors(
            op,
            &repeats::spread(packed, &[&batch[..], &[rows, cols]].concat())?,
            pivots,
        )
    }

    /// Factors from `(.., m, n)` packed ones and `(.., k)` 0-based pivots of dtype U32, I32 or I64.
    /// Gradients go to `packed`. On a GPU it waits for the check of the pivots.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::{LinalgExt, Lu};
    /// # use candle_core::{Device, Tensor};
    /// let packed = Tensor::new(&[[4f64, 2.], [0.25, 1.5]], &Device::Cpu)?;
    /// let lu = Lu::from_parts(&packed, &Tensor::new(&[1u32, 1], &Device::Cpu)?)?;
    /// assert_eq!(lu.det()?.to_scalar::<f64>()?, -6.);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes, dtypes or devices do not fit, or a pivot lies outside `0..m`.
    pub fn from_parts(packed: &Tensor, pivots: &Tensor) -> Result<Self> {
        Self::assemble("from_parts", packed, pivots, 0)
    }

    /// Like [`from_parts`](Self::from_parts), with the 1-based pivots of LAPACK and PyTorch.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::{LinalgExt, Lu};
    /// # use candle_core::{Device, Tensor};
    /// let packed = Tensor::new(&[[4f64, 2.], [0.25, 1.5]], &Device::Cpu)?;
    /// let lu = Lu::from_lapack(&packed, &Tensor::new(&[2i32, 2], &Device::Cpu)?)?;
    /// assert_eq!(lu.pivots().to_vec1::<u32>()?, [1, 1]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the shapes, dtypes or devices do not fit, or a pivot lies outside `1..=m`.
    pub fn from_lapack(packed: &Tensor, pivots: &Tensor) -> Result<Self> {
        Self::assemble("from_lapack", packed, pivots, 1)
    }

    /// New factors with the same pivots, without a wait: for factors that are trained. Gradients go
    /// to `packed`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let lu = a.lu()?;
    /// let doubled = lu.with_packed(&(lu.packed() * 2.)?)?;
    /// assert_eq!(doubled.det()?.to_scalar::<f64>()?, -24.);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `packed` is not floating, or has another shape or device.
    pub fn with_packed(&self, packed: &Tensor) -> Result<Self> {
        const OP: &str = "with_packed";
        if packed.dims() != self.packed.dims() {
            return refuse(
                OP,
                "packed",
                format!("shape {:?}", self.packed.dims()),
                format!("shape {:?}", packed.dims()),
            );
        }
        same_device(OP, "packed", packed, &self.pivots)?;
        Self::of_factors(OP, packed, self.pivots.clone())
    }

    /// `(.., m, n)`: `U` on and above the diagonal, and below it `L`, whose diagonal is ones. F32 for
    /// a half-precision matrix.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.packed().to_vec2::<f64>()?, [[4., 2.], [0.25, 1.5]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn packed(&self) -> &Tensor {
        &self.packed
    }

    /// `(.., k)` U32: at step `i`, row `i` swapped with row `pivots[i]`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.pivots().to_vec1::<u32>()?, [1, 1]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn pivots(&self) -> &Tensor {
        &self.pivots
    }

    /// `(..)` U32: 0, or the 1-based index of the first pivot that is exactly zero.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[2f64, 6.], [1., 3.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.info().to_scalar::<u32>()?, 2);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn info(&self) -> &Tensor {
        &self.info
    }

    /// `(.., m)` U32: the rows of `A` in the order in which they equal `L U`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.permutation()?.to_vec1::<u32>()?, [1, 0]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails.
    pub fn permutation(&self) -> Result<Tensor> {
        pivots::permutation(&self.pivots, self.packed.dim(D::Minus2)?)
    }

    /// `(.., k)` I32: the pivots counted from 1, as in LAPACK and PyTorch.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.lapack_pivots()?.to_vec1::<i32>()?, [2, 2]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device fails.
    pub fn lapack_pivots(&self) -> Result<Tensor> {
        pivots::trusted(
            "lapack_pivots",
            PivotTask::Rebase(1),
            &self.pivots,
            self.packed.dim(D::Minus2)?,
            DType::I32,
        )
    }

    /// `P` `(.., m, m)`, `L` `(.., m, k)` and `U` `(.., k, n)`, in the dtype of the packed factors.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let (p, l, u) = a.lu()?.unpack()?;
    /// assert_eq!(p.matmul(&l)?.matmul(&u)?.to_vec2::<f64>()?, a.to_vec2::<f64>()?);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the results do not fit in memory, or the device fails.
    pub fn unpack(&self) -> Result<(Tensor, Tensor, Tensor)> {
        let (packed, steps) = (&self.packed, self.pivots.dim(D::Minus1)?);
        let (batch, rows, _) = shapes::matrices("unpack", "packed", packed.dims())?;
        let shape = shapes::with(batch, &[rows, rows]);
        let entries = element_count("unpack", "P", shape.dims()).or_candle()?;
        // P and its mask; L and U, and the matrix from which L gets its diagonal.
        let size = packed.dtype().size_in_bytes();
        let bytes =
            (entries * (size + 1)).saturating_add((packed.elem_count() * size).saturating_mul(3));
        require_room("unpack", packed.device(), bytes)?;
        let p = if entries == 0 {
            Tensor::zeros((), packed.dtype(), packed.device())?.broadcast_as(shape)?
        } else {
            let numbers = identity_permutation(rows, DType::U32, packed.device())?.unsqueeze(1)?;
            self.permutation()?
                .unsqueeze(batch.len())?
                .broadcast_eq(&numbers)?
                .to_dtype(packed.dtype())?
        };
        if packed.elem_count() == 0 {
            return Ok((
                p,
                packed.narrow(D::Minus1, 0, steps)?,
                packed.narrow(D::Minus2, 0, steps)?,
            ));
        }
        let (lower, upper) = rules::dense::unpack(&Term::from(packed))?;
        Ok((p, lower.0, upper.0))
    }

    /// Waits for the device, and makes an error of the first singular item.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[2f64, 6.], [1., 3.]], &Device::Cpu)?;
    /// assert!(a.lu()?.check().is_err());
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an item's info is not 0. The message has its batch index and its zero pivot, and says
    /// whether the matrix is singular or, if it was factored without, needs pivoting.
    pub fn check(&self) -> Result<()> {
        if self.info.elem_count() == 0 {
            return Ok(());
        }
        let info = self.info.flatten_all()?.to_vec1::<u32>()?;
        match info.iter().position(|&info| info != 0) {
            Some(item) => {
                let (index, pivoted) = (unravel(item, self.info.dims()), !self.system.breakdown);
                Err(Error::zero_pivot("check", index, info[item], pivoted)).or_candle()
            }
            None => Ok(()),
        }
    }

    /// Solves `A X = B` for `(.., n, r)` right sides, whose batch dims broadcast with the factors'.
    /// A singular or non-finite item's solution is NaN.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let b = Tensor::new(&[[5f64], [8.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.solve(&b)?.to_vec2::<f64>()?, [[1.], [2.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the factors are not square, or `b` differs from them in size, batch, dtype or device.
    /// F32 factors also accept an F16 or BF16 `b`, and the result has its dtype.
    pub fn solve(&self, b: &Tensor) -> Result<Tensor> {
        self.system.solve("solve", b, false, false)
    }

    /// Like [`solve`](Self::solve), for `(.., n)` right sides.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let b = Tensor::new(&[5f64, 8.], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.solve_vec(&b)?.to_vec1::<f64>()?, [1., 2.]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `solve`.
    pub fn solve_vec(&self, b: &Tensor) -> Result<Tensor> {
        self.system.solve("solve_vec", b, true, false)
    }

    /// Like [`solve`](Self::solve), for `Aᵀ X = B`.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let b = Tensor::new(&[[9f64], [6.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.solve_transposed(&b)?.to_vec2::<f64>()?, [[1.], [2.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for `solve`.
    pub fn solve_transposed(&self, b: &Tensor) -> Result<Tensor> {
        self.system.solve("solve_transposed", b, false, true)
    }

    /// The inverses. That of a singular or non-finite matrix is NaN.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[0f64, 2.], [4., 0.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.inv()?.to_vec2::<f64>()?, [[0., 0.25], [0.5, 0.]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the factors are not square.
    pub fn inv(&self) -> Result<Tensor> {
        Ok(self.system.apply("inv", Task::Inverse, self.dtype)?.0)
    }

    /// The `(..)` determinants. NaN where a factorization without pivoting broke down.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.det()?.to_scalar::<f64>()?, -6.);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the factors are not square.
    pub fn det(&self) -> Result<Tensor> {
        Ok(self.system.apply("det", Task::Det { log: false }, self.dtype)?.0)
    }

    /// The sign and the logarithm of the magnitude of each determinant: `(0, -inf)` if it is zero.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[1f64, 2.], [4., 2.]], &Device::Cpu)?;
    /// let (sign, log) = a.lu()?.slogdet()?;
    /// assert_eq!((sign.to_scalar::<f64>()?, log.to_scalar::<f64>()?), (-1., 6f64.ln()));
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the factors are not square.
    pub fn slogdet(&self) -> Result<(Tensor, Tensor)> {
        self.system.slogdet(self.dtype)
    }

    /// `(..)`: `1 / (|A| |A⁻¹|)` in the 1-norm, with `|A|` taken from the factors' product. Near the
    /// dtype's epsilon or below, a solution has no correct digits. It is 0 for a singular matrix,
    /// costs about two inverses, and has no gradient.
    ///
    /// ```
    /// # mod batchlin { pub use batchlin_core::*; pub use batchlin_candle as candle; }
    /// # use batchlin::candle::LinalgExt;
    /// # use candle_core::{Device, Tensor};
    /// let a = Tensor::new(&[[8f64, 0.], [0., 1.]], &Device::Cpu)?;
    /// assert_eq!(a.lu()?.rcond()?.to_scalar::<f64>()?, 0.125);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the factors are not square.
    pub fn rcond(&self) -> Result<Tensor> {
        Ok(self.system.apply("rcond", Task::Rcond, self.dtype)?.0)
    }
}
