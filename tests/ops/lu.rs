//! LU, and what is computed from it or from a triangle.

use anyhow::Result;
use batchlin::{Pivoting, Triangle};
use candle_core::{DType, Device, Tensor};
use rand::rngs::StdRng;

#[cfg(feature = "burn")]
use crate::frameworks::Burn;
use crate::frameworks::Case;
use crate::kit::{steady_batch, uniform};

check_everywhere!(cases);

/// What the first operand is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Matrix,
    /// A matrix, with this many more rows than columns, that is factored first.
    Lu(Pivoting, isize),
    Factors,
    Triangle(Triangle),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Task {
    Packed,
    Lower,
    Upper,
    Solve,
    /// With enough right sides for a GPU to form the gradient by a product.
    SolveMany,
    SolveVectors,
    SolveTransposed,
    Inverse,
    Det,
    LogDet,
}

fn cases() -> Vec<(Source, Task)> {
    use Task::*;
    let lu = |more| Source::Lu(Pivoting::Partial, more);
    let triangles = [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper];
    [
        &[Solve, Inverse, Det, LogDet].map(|task| (Source::Matrix, task))[..],
        &[Packed, Lower, Upper, SolveVectors, SolveTransposed, LogDet].map(|task| (lu(0), task)),
        &[(lu(2), Packed), (lu(-2), Packed), (lu(261), Lower), (lu(-37), Upper)],
        &[Packed, Solve].map(|task| (Source::Lu(Pivoting::None, 0), task)),
        &[Solve, Inverse, Det, LogDet].map(|task| (Source::Factors, task)),
        &[Source::Matrix, Source::Triangle(Triangle::UnitLower), Source::Triangle(Triangle::Upper)]
            .map(|source| (source, SolveMany)),
        &triangles.map(|triangle| (Source::Triangle(triangle), Solve)),
    ]
    .concat()
}

/// Pivots that swap rows at most steps.
fn pivots(n: usize) -> Vec<u32> {
    (0..n).map(|step| (step + (step + 1) % 3).min(n - 1) as u32).collect()
}

impl Case for (Source, Task) {
    fn operands(
        self,
        rng: &mut StdRng,
        n: usize,
        [own, theirs, ..]: &[[usize; 2]; 4],
    ) -> Result<Vec<Tensor>> {
        let more = if let Source::Lu(_, more) = self.0 { more } else { 0 };
        let dims = [own[0], own[1], n + more.max(0) as usize, n + (-more).max(0) as usize];
        let a = match self.0 {
            Source::Matrix | Source::Lu(Pivoting::Partial, _) => {
                steady_batch(rng, &dims, DType::F64, &Device::Cpu)?
            }
            // These are well conditioned only with a strong diagonal.
            _ => {
                let small = (uniform(rng, &dims, DType::F64, &Device::Cpu)? * (0.5 / n as f64))?;
                small.broadcast_add(&Tensor::eye(n, DType::F64, &Device::Cpu)?)?
            }
        };
        let mut sides =
            |count| uniform(rng, &[theirs[0], theirs[1], n, count], DType::F64, &Device::Cpu);
        Ok(match self.1 {
            Task::Solve | Task::SolveTransposed => vec![a, sides(2)?],
            Task::SolveMany => vec![a, sides(17)?],
            Task::SolveVectors => vec![a, sides(1)?],
            Task::Packed | Task::Lower | Task::Upper | Task::Inverse | Task::Det | Task::LogDet => {
                vec![a]
            }
        })
    }

    fn sizes(self) -> Vec<usize> {
        match self.0 {
            Source::Lu(_, more) if more.abs() > 2 => vec![3, 9],
            _ if self.1 == Task::SolveMany => vec![16, 67],
            _ => vec![3, 13, 67, 1, 8, 30, 131],
        }
    }

    fn make_singular(self, operands: &mut [Tensor]) -> Result<()> {
        let cols = operands[0].dim(3)?;
        let keep = (0..4 * cols).map(|at| f64::from(at != cols + 1));
        operands[0] = operands[0]
            .broadcast_mul(&Tensor::from_iter(keep, &Device::Cpu)?.reshape((1, 4, 1, cols))?)?;
        Ok(())
    }

    fn roundings(self, n: usize) -> f64 {
        // A determinant's own error grows with n, and enters its gradient.
        30.0 + if matches!(self.1, Task::Det | Task::LogDet) { n as f64 } else { 0.0 }
    }

    fn terms(self) -> f64 {
        f64::from(self.1 == Task::LogDet)
    }

    fn candle(self, operands: &[Tensor]) -> candle_core::Result<Tensor> {
        use batchlin::candle::{LinalgExt, Lu};
        let (a, b) = (&operands[0], &operands[operands.len() - 1]);
        let lu = match self {
            (Source::Matrix, Task::Solve | Task::SolveMany) => return a.solve(b),
            (Source::Matrix, Task::Inverse) => return a.inv(),
            (Source::Matrix, Task::Det) => return a.det(),
            (Source::Matrix, _) => return Ok(a.slogdet()?.1),
            (Source::Triangle(triangle), _) => return a.solve_triangular(b, triangle),
            (Source::Lu(pivoting, _), _) => a.lu_with(pivoting)?,
            (Source::Factors, _) => {
                Lu::from_parts(a, &Tensor::new(pivots(a.dim(3)?), a.device())?)?
            }
        };
        match self.1 {
            Task::Packed => Ok(lu.packed().clone()),
            Task::Lower => Ok(lu.unpack()?.1),
            Task::Upper => Ok(lu.unpack()?.2),
            Task::Solve | Task::SolveMany => lu.solve(b),
            Task::SolveVectors => lu.solve_vec(&b.squeeze(3)?),
            Task::SolveTransposed => lu.solve_transposed(b),
            Task::Inverse => lu.inv(),
            Task::Det => lu.det(),
            Task::LogDet => Ok(lu.slogdet()?.1),
        }
    }

    #[cfg(feature = "burn")]
    fn burn(self, operands: Vec<Burn>) -> Burn {
        use batchlin::burn::{LinalgExt, Lu};
        use burn::tensor::{Tensor, TensorData};
        let (a, b) = (operands[0].clone(), operands[operands.len() - 1].clone());
        let lu = match self {
            (Source::Matrix, Task::Solve | Task::SolveMany) => return a.solve(b),
            (Source::Matrix, Task::Inverse) => return a.inv(),
            (Source::Matrix, Task::Det) => return a.det(),
            (Source::Matrix, _) => return a.slogdet().1,
            (Source::Triangle(triangle), _) => return a.solve_triangular(b, triangle),
            (Source::Lu(pivoting, _), _) => a.lu_with(pivoting),
            (Source::Factors, _) => {
                let n = a.dims()[3];
                let pivots =
                    Tensor::from_data(TensorData::new(pivots(n), [1, 1, n, 1]), &a.device());
                Lu::from_parts(a.zeros_like(), pivots).unwrap().with_packed(a)
            }
        };
        match self.1 {
            Task::Packed => lu.packed(),
            Task::Lower => lu.unpack().1,
            Task::Upper => lu.unpack().2,
            Task::Solve | Task::SolveMany | Task::SolveVectors => lu.solve(b),
            Task::SolveTransposed => lu.solve_transposed(b),
            Task::Inverse => lu.inv(),
            Task::Det => lu.det(),
            Task::LogDet => lu.slogdet().1,
        }
    }
}
