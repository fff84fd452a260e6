//! Matrices in scratch memory, and the pieces that any factorization can be built from.

pub(crate) mod ahead;
pub(crate) mod block;
pub(crate) mod product;
pub(crate) mod scaled;
pub(crate) mod scratch;
pub(crate) mod substitute;
pub(crate) mod transfer;
pub(crate) mod transpose;

use std::marker::PhantomData;

use batchlin_core::Triangle;

use self::substitute::Strided;
use crate::simd::Vector;

/// Evaluates `$body` with `$size` as a constant if it has one of these values, at which loops would take
/// longer than the work in them. At any other it evaluates `$other`, which by default is the same.
macro_rules! with_constant {
    ($size:ident in [$($value:tt)+] => $body:expr) => {
        with_constant!($size in [$($value)+] => $body, else $body)
    };
    ($size:ident in [$($value:tt)+] => $body:expr, else $other:expr) => {
        match $size {
            $($value => {
                let $size = $value;
                $body
            })+
            _ => $other,
        }
    };
}
pub(crate) use with_constant;

/// A dense row-major matrix.
pub(crate) struct Tile<'a, E> {
    pub data: &'a mut [E],
    pub rows: usize,
    pub cols: usize,
}

impl<'a, E> Tile<'a, E> {
    #[inline(always)]
    pub fn new(data: &'a mut [E], rows: usize, cols: usize) -> Self {
        Self { data: &mut data[..rows * cols], rows, cols }
    }

    #[inline(always)]
    pub fn row(&mut self, i: usize) -> &mut [E] {
        &mut self.data[i * self.cols..][..self.cols]
    }

    /// Two different rows, of which `upper` comes first.
    #[inline(always)]
    pub fn two_rows(&mut self, upper: usize, lower: usize) -> (&mut [E], &mut [E]) {
        let (before, after) = self.data.split_at_mut(lower * self.cols);
        (&mut before[upper * self.cols..][..self.cols], &mut after[..self.cols])
    }
}

impl<E: Vector> Tile<'_, E> {
    #[inline(always)]
    pub fn set_identity(&mut self, scale: E) {
        self.data.fill(E::zero());
        for k in 0..self.rows {
            self.data[k * self.cols + k] = scale;
        }
    }
}

/// A triangular matrix within a square tile.
pub(crate) struct Part<'a, E> {
    pub data: &'a [E],
    pub n: usize,
    pub row_stride: usize,
    pub col_stride: usize,
    pub triangle: Triangle,
}

impl<E: Vector> Part<'_, E> {
    /// For entries that are single numbers. It must only be read.
    pub fn strided(&self) -> Strided<E::Lane> {
        let start = self.data.as_ptr().cast_mut().cast();
        Strided { start, down: self.row_stride as isize, across: self.col_stride as isize }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self {
            row_stride: self.col_stride,
            col_stride: self.row_stride,
            triangle: self.triangle.transposed(),
            ..self
        }
    }

    #[inline(always)]
    pub fn at(&self, i: usize, j: usize) -> E {
        self.data[i * self.row_stride + j * self.col_stride]
    }

    /// The `step`-th row that substitution solves.
    #[inline(always)]
    pub fn nth(&self, step: usize) -> usize {
        if self.triangle.is_lower() { step } else { self.n - 1 - step }
    }
}

/// The threads that work on one tile, and their scratch, of which each has an equal share.
pub(crate) struct Team<'a, E> {
    pub members: usize,
    pub scratch: &'a mut [E],
}

/// A way to hold matrices in vectors.
pub(crate) trait Packing {
    /// The CPU's vector.
    type Wide: Vector<Lane = <Self::Entry as Vector>::Lane>;
    /// One entry of each of the matrices that a tile holds.
    type Entry: Vector;
}

/// Several small matrices, one a lane.
pub(crate) struct Lanes<V>(PhantomData<V>);

impl<V: Vector> Packing for Lanes<V> {
    type Wide = V;
    type Entry = V;
}
