//! The forms that banded matrices are given in, and awkward matrices of each.

use anyhow::Result;
use candle_core::{DType, Tensor};
use rand::Rng;
use rand::rngs::StdRng;

use crate::kit::{random, unit_roundoff};
use crate::reference::Matrix;
use crate::spectra::{batch, extremes, rounded};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// With these lower and upper widths.
    Bands(usize, usize),
    /// Three diagonals of blocks of this size, one above the other in each part.
    Blocks(usize),
}

impl Form {
    /// The rows of a block.
    pub fn size(self) -> usize {
        if let Self::Blocks(size) = self { size } else { 1 }
    }

    fn widths(self) -> [usize; 2] {
        if let Self::Bands(lower, upper) = self { [lower, upper] } else { [1, 1] }
    }

    /// The entries of a matrix that it has no place for become zeros.
    pub fn cut(self, a: &Matrix) -> Matrix {
        let (p, [lower, upper]) = (self.size(), self.widths());
        a.map(|i, j, x| if j / p + lower >= i / p && j / p <= i / p + upper { x } else { 0.0 })
    }

    /// A matrix's parts, with `outside` in the places that are not of it.
    pub fn parts(self, a: &Matrix, outside: f64) -> Vec<Matrix> {
        let (p, [lower, upper]) = (self.size(), self.widths());
        let (parts, cols) =
            if let Self::Blocks(_) = self { (3, p) } else { (1, lower + upper + 1) };
        let part = |at: usize| {
            Matrix::from_fn(a.rows, cols, |i, c| {
                let j = (i / p * p + at * cols + c).wrapping_sub(lower * p);
                if j < a.cols { a[(i, j)] } else { outside }
            })
        };
        (0..parts).map(part).collect()
    }

    /// The parts of a batch, with NaN wherever nothing may be read.
    pub fn operands(self, items: &[Matrix], dtype: DType) -> Result<Vec<Tensor>> {
        let all: Vec<_> = items.iter().map(|a| self.parts(a, f64::NAN)).collect();
        let part = |at: usize| all.iter().map(|own| own[at].clone()).collect::<Vec<_>>();
        (0..all[0].len()).map(|at| batch(&part(at), dtype)).collect()
    }

    /// Well conditioned. If it has diagonals on both sides, its pivots come from the neighbouring block.
    pub fn steady(self, rng: &mut StdRng, blocks: usize) -> Matrix {
        let (p, [lower, upper]) = (self.size(), self.widths());
        let large = |i: usize| {
            let other = if lower.min(upper) > 0 { ((i / p) ^ 1).min(blocks - 1) } else { i };
            other * p + (i + 1) % p
        };
        let small = 0.5 / ((lower + upper + 1) * p) as f64;
        let noise = self.cut(&random(rng, blocks * p, blocks * p));
        noise.map(|i, j, x| small * x + if j == large(i) { x.signum() } else { 0.0 })
    }

    /// Named matrices as `dtype` holds them, each with the power of two that it was scaled by.
    pub fn families(
        self,
        rng: &mut StdRng,
        blocks: usize,
        dtype: DType,
    ) -> Result<Vec<(&'static str, Matrix, f64)>> {
        type Pattern<'a> = &'a dyn Fn(usize, usize, f64) -> f64;
        let (p, u) = (self.size(), unit_roundoff(dtype));
        let (n, steady) = (blocks * p, self.steady(rng, blocks));
        let (noise, fall) = (random(rng, n, n), |i: usize| u.powf(2.0 * i as f64 / n as f64));
        let wild: Vec<_> = (0..n).map(|_| u.powf(rng.random_range(0.0..2.0))).collect();
        let patterns: [(_, Pattern); 17] = [
            ("random", &|_, _, x| x),
            ("dominant", &|i, j, x| if i == j { n as f64 } else { x }),
            ("zero diagonal", &|i, j, x| if i == j { 0.0 } else { x }),
            ("tiny pivots", &|i, j, x| if i == j && i % 7 == 0 { u * x } else { x }),
            ("zero blocks", &|i, j, x| if i / p == j / p { 0.0 } else { x }),
            ("blocks of rank one", &|i, j, x| if i / p == j / p { 1.0 } else { x }),
            ("period two", &|i, j, _| noise[(i % 2 % n, (j + n - i) % n)]),
            ("constant", &|i, j, _| noise[(0, (j + n - i) % n)]),
            ("tied", &|_, _, x| x.signum()),
            ("sparse", &|i, j, x| if x.abs() > 0.6 || i == j { x } else { 0.0 }),
            ("fourth differences", &|i, j, _| *[6., -4., 1.].get(i.abs_diff(j)).unwrap_or(&0.)),
            ("rows falling", &|i, j, _| steady[(i, j)] * fall(i)),
            ("columns rising", &|i, j, _| steady[(i, j)] * fall(n - 1 - j)),
            ("rows scaled", &|i, j, _| steady[(i, j)] * wild[i]),
            ("columns scaled", &|i, j, _| steady[(i, j)] * wild[j]),
            ("a column of zeros", &|_, j, x| if j == n / 2 { 0.0 } else { x }),
            ("ones", &|_, _, _| 1.0),
        ];
        let plain = patterns.into_iter().map(|(name, entry)| (name, noise.map(entry), 1.0));
        let far = extremes(dtype).map(|scale| ("extreme", steady.map(|_, _, x| x * scale), scale));
        let held = |(name, a, scale)| Ok((name, rounded(&[self.cut(&a)], dtype)?.remove(0), scale));
        plain.chain(far).map(held).collect()
    }
}
