//! Plain scalar definitions of the results, in f64.

use std::ops::{Index, IndexMut};

#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    pub rows: usize,
    pub cols: usize,
    pub data: Vec<f64>,
}

impl Index<(usize, usize)> for Matrix {
    type Output = f64;
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.data[i * self.cols + j]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.data[i * self.cols + j]
    }
}

impl Matrix {
    pub fn from_fn(rows: usize, cols: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        Self { rows, cols, data: (0..rows * cols).map(|e| entry(e / cols, e % cols)).collect() }
    }

    pub fn identity(n: usize) -> Self {
        Self::from_fn(n, n, |i, j| f64::from(i == j))
    }

    pub fn map(&self, f: impl Fn(usize, usize, f64) -> f64) -> Self {
        Self::from_fn(self.rows, self.cols, |i, j| f(i, j, self[(i, j)]))
    }

    pub fn transposed(&self) -> Self {
        Self::from_fn(self.cols, self.rows, |i, j| self[(j, i)])
    }

    pub fn times(&self, other: &Self) -> Self {
        let mut product = Self::from_fn(self.rows, other.cols, |_, _| 0.0);
        for (row, own) in product.data.chunks_mut(other.cols).zip(self.data.chunks(self.cols)) {
            for (factor, other) in own.iter().zip(other.data.chunks(other.cols)) {
                row.iter_mut().zip(other).for_each(|(sum, x)| *sum += factor * x);
            }
        }
        product
    }

    /// The 1-norm; NaN if an entry is.
    pub fn norm(&self) -> f64 {
        let sums = (0..self.cols).map(|j| (0..self.rows).map(|i| self[(i, j)].abs()).sum::<f64>());
        sums.fold(0.0, |norm, sum| if sum > norm || sum.is_nan() { sum } else { norm })
    }

    pub fn distance(&self, other: &Self) -> f64 {
        self.map(|i, j, x| x - other[(i, j)]).norm()
    }

    pub fn swap_rows(&mut self, i: usize, k: usize) {
        (0..self.cols).for_each(|j| self.data.swap(i * self.cols + j, k * self.cols + j));
    }

    /// The packed factors, the pivots and info.
    pub fn lu(&self, pivoting: bool) -> (Self, Vec<u32>, u32) {
        let (mut a, mut pivots, mut info) = (self.clone(), Vec::new(), 0);
        for k in 0..a.rows.min(a.cols) {
            let larger = |best: usize, i: usize| {
                if pivoting && a[(i, k)].abs() > a[(best, k)].abs() { i } else { best }
            };
            let pivot = (k..a.rows).fold(k, larger);
            a.swap_rows(k, pivot);
            pivots.push(pivot as u32);
            if a[(k, k)] == 0.0 && info == 0 {
                info = k as u32 + 1;
            }
            for i in k + 1..a.rows {
                if a[(k, k)] != 0.0 {
                    a[(i, k)] /= a[(k, k)];
                }
                for j in k + 1..a.cols {
                    a[(i, j)] -= a[(i, k)] * a[(k, j)];
                }
            }
        }
        (a, pivots, info)
    }

    /// `P L U` from these packed factors.
    pub fn multiplied_out(&self, pivots: &[u32]) -> Self {
        let steps = pivots.len();
        let lower =
            Self::from_fn(
                self.rows,
                steps,
                |i, j| if i > j { self[(i, j)] } else { f64::from(i == j) },
            );
        let mut product =
            lower.times(&Self::from_fn(
                steps,
                self.cols,
                |i, j| if i <= j { self[(i, j)] } else { 0.0 },
            ));
        (0..steps).rev().for_each(|k| product.swap_rows(k, pivots[k] as usize));
        product
    }

    /// The determinant's sign, and the logarithm of its magnitude.
    pub fn slogdet(&self) -> (f64, f64) {
        let (packed, pivots, info) = self.lu(true);
        let signs = (0..self.rows)
            .map(|k| packed[(k, k)].signum() * if pivots[k] as usize == k { 1.0 } else { -1.0 });
        (
            if info == 0 { signs.product() } else { 0.0 },
            (0..self.rows).map(|k| packed[(k, k)].abs().ln()).sum(),
        )
    }

    /// The signed determinant of the matrix without row `i` and column `j`.
    pub fn cofactor(&self, i: usize, j: usize) -> f64 {
        let minor = Self::from_fn(self.rows - 1, self.cols - 1, |r, c| {
            self[(r + usize::from(r >= i), c + usize::from(c >= j))]
        });
        let (sign, log) = minor.slogdet();
        sign * log.exp() * if (i + j).is_multiple_of(2) { 1.0 } else { -1.0 }
    }
}

pub fn permutation(pivots: &[u32], size: usize) -> Vec<u32> {
    let mut order: Vec<_> = (0..size as u32).collect();
    pivots.iter().enumerate().for_each(|(step, &pivot)| order.swap(step, pivot as usize));
    order
}
