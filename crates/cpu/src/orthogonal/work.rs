//! The way of a matrix a lane into scratch memory, and of its factors out.

use std::ops::Range;

use batchlin_core::Real;
use batchlin_core::ops::orthogonal::{self, Problem, Task};
use num_traits::{AsPrimitive, Float as _};

use crate::simd::Vector;
use crate::storage::{Input, Output};
use crate::tile::Tile;
use crate::tile::scratch::{self, carve};
use crate::tile::transfer::{read_lanes, write_lanes};

/// A problem with its buffers.
pub(super) struct Call<'a> {
    pub problem: &'a Problem,
    pub a: Input<'a>,
    pub outputs: [Option<Output<'a>>; 3],
}

/// The matrices are column-major, so that each vector is contiguous.
pub(super) struct Work<'a, V> {
    pub task: Task,
    pub vectors: bool,
    pub dims: [usize; 2],
    /// The scaled matrix, and one column more. It ends as `V`, or from its second column as `Q` or `U`.
    pub x: &'a mut [V],
    /// An SVD's `V`.
    pub y: &'a mut [V],
    /// The diagonal, and what lies beside it.
    pub d: &'a mut [V],
    pub e: &'a mut [V],
    /// The `g` of the reflections from the left, and then of those from the right.
    pub gains: &'a mut [V],
    /// A row-major matrix on its way in or out, and free between.
    pub tile: &'a mut [V],
    /// What undoes the scale of each column.
    scales: &'a mut [V],
    /// The largest magnitude in the scaled matrix.
    pub largest: V,
    /// 0, or NaN where the item has failed.
    pub poison: V,
}

/// What factors a scaled matrix.
pub(super) trait Method<V> {
    /// Leaves `R`'s diagonal in `d`, and the rest of it in place.
    fn triangulate(&mut self, work: &mut Work<V>);
    /// Then makes `Q`.
    fn expand(&mut self, work: &mut Work<V>);
    /// Leaves values in any order, singular ones with any sign, and the vectors if they are wanted.
    fn diagonalize(&mut self, work: &mut Work<V>);
}

fn scratch_lens(problem: &Problem) -> [usize; 7] {
    let [m, n] = problem.dims();
    let (k, second) = (m.min(n), if problem.task == Task::Svd { n * n } else { 0 });
    [m * (n + 1), second, k, k, 2 * k, m * n, n]
}

pub(super) fn scratch_bytes(problem: &Problem, vector_bytes: usize) -> usize {
    scratch::bytes::<u8>(&scratch_lens(problem).map(|len| len.saturating_mul(vector_bytes)))
}

#[inline(always)]
pub(super) fn larger<V: Vector>(a: V, b: V) -> V {
    V::select(b.gt(a), b, a)
}

/// `2^exponent`.
#[inline(always)]
pub(super) fn power<V: Vector>(exponent: i32) -> V {
    V::of(f64::from_bits(((exponent + 1023) as u64) << 52))
}

#[inline(always)]
pub(super) fn range<V: Vector>() -> orthogonal::Range {
    orthogonal::Range::of(V::Lane::ELEMENT)
}

/// -1 or 1.
#[inline(always)]
pub(super) fn sign<V: Vector>(x: V) -> V {
    V::select(V::zero().gt(x), V::of(-1.0), V::of(1.0))
}

/// The power of two that divides `largest` to the top of the range, or as near as a normal one can.
#[inline(always)]
fn unit<V: Vector>(largest: V) -> V {
    let exact = largest.bit_and(V::of(f64::INFINITY)) * power(-range::<V>().top);
    larger(V::splat(V::Lane::min_positive_value()), exact)
}

impl<'a, V: Vector> Work<'a, V> {
    pub fn new(problem: &Problem, scratch: &'a mut [u8]) -> Self {
        let [x, y, d, e, gains, tile, scales] = carve(scratch, scratch_lens(problem));
        let (&Problem { task, vectors, .. }, zero) = (problem, V::zero());
        Self {
            task,
            vectors,
            dims: problem.dims(),
            x,
            y,
            d,
            e,
            gains,
            tile,
            scales,
            largest: zero,
            poison: zero,
        }
    }

    /// Moves the tile to `x`. An item that is not finite becomes zeros.
    #[inline(always)]
    fn scale(&mut self) {
        let [m, n] = self.dims;
        (self.largest, self.poison) = (V::zero(), V::zero());
        self.scales.fill(V::zero());
        for row in self.tile.chunks_exact(n) {
            let mut poison = V::zero();
            for (largest, &entry) in self.scales.iter_mut().zip(row) {
                (*largest, poison) =
                    (larger(*largest, entry.abs()), entry.mul_add(V::zero(), poison));
            }
            self.poison = self.poison + poison;
        }
        for &largest in self.scales.iter() {
            self.largest = larger(self.largest, largest);
        }
        let is_finite = self.poison.eq(V::zero());
        for (j, column) in self.x.chunks_exact_mut(m).take(n).enumerate() {
            self.scales[j] =
                unit(if self.task == Task::Qr { self.scales[j] } else { self.largest });
            let scale = V::of(1.0) / self.scales[j];
            for (i, entry) in column.iter_mut().enumerate() {
                let mut own = self.tile[i * n + j] * scale;
                if self.task == Task::Eigh {
                    own = (own + self.tile[j * n + i] * scale) * V::of(0.5);
                }
                *entry = V::select(is_finite, own, V::zero());
            }
        }
        self.largest = self.largest / self.scales[0];
    }

    /// `R` with a diagonal that is not negative. Adding the poison also leaves no negative zero, whose
    /// sign could tell of the steps that other lanes took.
    #[inline(always)]
    fn triangle(&mut self) {
        let [m, n] = self.dims;
        for (i, (row, &diagonal)) in self.tile.chunks_exact_mut(n).zip(self.d.iter()).enumerate() {
            row[..i].fill(self.poison);
            row[i] = diagonal.abs().mul_add(self.scales[i], self.poison);
            for j in i + 1..n {
                row[j] = self.x[j * m + i] * sign(diagonal) * self.scales[j] + self.poison;
            }
        }
    }

    #[inline(always)]
    fn basis(&mut self) {
        let (m, k) = (self.dims[0], self.d.len());
        for (j, (column, &diagonal)) in self.x[m..].chunks_exact(m).zip(self.d.iter()).enumerate() {
            for (i, &entry) in column.iter().enumerate() {
                self.tile[i * k + j] = entry.mul_add(sign(diagonal), self.poison);
            }
        }
    }

    /// Leaves each value's place in `e`, and the sorted values in the tile.
    #[inline(always)]
    fn sort(&mut self) {
        let is_svd = self.task == Task::Svd;
        for (j, &own) in self.d.iter().enumerate() {
            let mut place = V::zero();
            for (i, &other) in self.d.iter().enumerate() {
                let (low, high) = if is_svd { (own.abs(), other.abs()) } else { (other, own) };
                place = place
                    + V::select(
                        if i < j { high.ge(low) } else { high.gt(low) },
                        V::of(1.0),
                        V::zero(),
                    );
            }
            let value = if is_svd { own.abs() } else { own } * self.scales[0] + self.poison;
            // Values that failed may not be in any order.
            self.e[j] = V::select(self.poison.eq(V::zero()), place, V::of(j as f64));
            for (lane, place) in self.e[j].lanes().iter().enumerate() {
                self.tile[place.as_() as usize].lanes_mut()[lane] = value.lanes()[lane];
            }
        }
    }

    /// Gives the vectors their signs, and their poison.
    #[inline(always)]
    fn orient(&mut self) {
        let n = self.dims[0];
        let (left, right) = match self.task {
            Task::Svd => (&mut self.x[n..], &mut *self.y),
            Task::Qr | Task::Eigh => (&mut [][..], &mut self.x[..n * n]),
        };
        let mut left = left.chunks_exact_mut(n);
        for (vector, &value) in right.chunks_exact_mut(n).zip(self.d.iter()) {
            let mut leader = V::zero();
            for &entry in vector.iter() {
                leader = V::select(entry.abs().gt(leader.abs()), entry, leader);
            }
            for (vector, turn) in
                [(Some(vector), sign(leader)), (left.next(), sign(leader) * sign(value))]
            {
                for entry in vector.unwrap_or_default() {
                    *entry = entry.mul_add(turn, self.poison);
                }
            }
        }
    }

    /// Puts sorted vectors into the tile, with these strides between them and within one.
    fn arrange(tile: &mut [V], vectors: &[V], places: &[V], [between, within]: [usize; 2]) {
        let tile: &mut [V::Lane] = bytemuck::cast_slice_mut(tile);
        for (vector, places) in vectors.chunks_exact(places.len()).zip(places) {
            for (lane, place) in places.lanes().iter().enumerate() {
                let start = place.as_() as usize * between * V::LANES + lane;
                for (i, entry) in vector.iter().enumerate() {
                    tile[start + i * within * V::LANES] = entry.lanes()[lane];
                }
            }
        }
    }

    /// # Safety
    /// No other thread has any of these tiles' worth of items.
    pub unsafe fn run(&mut self, call: &Call, groups: Range<usize>, method: &mut dyn Method<V>) {
        let ([m, n], k, count) = (self.dims, self.d.len(), call.problem.count());
        V::vectorize(
            #[inline(always)]
            || {
                for group in groups {
                    let items = &(group * V::LANES..count.min((group + 1) * V::LANES));
                    let write = |at: usize, tile: &[V]| {
                        // SAFETY: the caller vouches for the items.
                        call.outputs[at]
                            .inspect(|&output| unsafe { write_lanes(tile, output, items) });
                    };
                    self.tile[..if items.len() < V::LANES { m * n } else { 0 }].fill(V::zero());
                    read_lanes(
                        call.a,
                        &call.problem.a.layout,
                        items,
                        &mut Tile::new(self.tile, m, n),
                    );
                    self.scale();
                    if self.task == Task::Qr {
                        method.triangulate(self);
                        self.triangle();
                        write(2, &self.tile[..k * n]);
                        method.expand(self);
                        self.basis();
                        write(0, &self.tile[..m * k]);
                        continue;
                    }
                    method.diagonalize(self);
                    self.sort();
                    write(1, &self.tile[..n]);
                    if self.vectors {
                        self.orient();
                        Self::arrange(
                            self.tile,
                            &self.x[if self.task == Task::Svd { n } else { 0 }..],
                            self.e,
                            [1, n],
                        );
                        write(0, self.tile);
                        Self::arrange(self.tile, self.y, self.e, [n, 1]);
                        write(2, self.tile);
                    }
                }
            },
        )
    }
}
