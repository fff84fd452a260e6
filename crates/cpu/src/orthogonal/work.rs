//! The way of a matrix a lane into scratch memory, and of its factors out.

use std::ops::Range;

use batchlin_core::ops::orthogonal::{self, Problem, Task};
use batchlin_core::{Matrices, Real};
use bytemuck::{cast_slice, cast_slice_mut};
use num_traits::{AsPrimitive, Float as _};

use super::wide::Transposition;
use crate::simd::{MAX_LANES, Vector, dispatch, larger};
use crate::storage::{Input, Output};
use crate::tile::Tile;
use crate::tile::scratch::{self, carve};
use crate::tile::transfer::{read_lanes, write_lanes};

/// A problem with its buffers.
pub(super) struct Call<'a> {
    pub problem: &'a Problem,
    pub a: Input<'a>,
    /// Further columns `B` of a QR, no more than it has. Its first output is then `Qᵀ B`, and not `Q`.
    pub sides: Option<(Input<'a>, &'a Matrices)>,
    pub outputs: [Option<Output<'a>>; 3],
}

impl Call<'_> {
    fn columns(&self) -> usize {
        self.problem.dims()[1] + self.sides.map_or(0, |(_, layout)| layout.cols)
    }
}

/// The matrices are column-major, so that each vector is contiguous.
pub(super) struct Work<'a, V> {
    pub task: Task,
    pub vectors: bool,
    /// With the columns of any sides.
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

fn scratch_lens(call: &Call) -> [usize; 7] {
    let ([m, n], columns) = (call.problem.dims(), call.columns());
    let (k, second) = (m.min(n), if call.problem.task == Task::Svd { n * n } else { 0 });
    [m * (columns + 1), second, k, k, 2 * k, m * n, columns]
}

pub(super) fn scratch_bytes(call: &Call, vector_bytes: usize) -> usize {
    scratch::bytes::<u8>(&scratch_lens(call).map(|len| len.saturating_mul(vector_bytes)))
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
    larger(exact, V::splat(V::Lane::min_positive_value()))
}

/// Fills `to` with the transpose of the first `len` entries of lines that start `pitch` apart.
#[inline(always)]
fn turn<V: Vector>(from: &[V], [pitch, len]: [usize; 2], to: &mut [V], lines: usize) {
    let to = &mut to[..lines * len];
    if V::LANES == 1 && len.min(lines) >= MAX_LANES {
        return dispatch::<V::Lane, _>(Transposition {
            from: cast_slice(from),
            pitch,
            len,
            to: cast_slice_mut(to),
        });
    }
    for (j, line) in to.chunks_exact_mut(lines).enumerate() {
        for (i, entry) in line.iter_mut().enumerate() {
            *entry = from[i * pitch + j];
        }
    }
}

impl<'a, V: Vector> Work<'a, V> {
    pub fn new(call: &Call, scratch: &'a mut [u8]) -> Self {
        let [x, y, d, e, gains, tile, scales] = carve(scratch, scratch_lens(call));
        let (&Problem { task, vectors, .. }, zero) = (call.problem, V::zero());
        Self {
            task,
            vectors,
            dims: [call.problem.dims()[0], call.columns()],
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

    /// Reads `items` into the columns of `x` from `first` on. An item that is not finite becomes zeros,
    /// but of its sides only the column that is not, whose scale is then infinite.
    #[inline(always)]
    fn read(&mut self, (input, layout): (Input, &Matrices), items: &Range<usize>, first: usize) {
        let (m, n) = (layout.rows, layout.cols);
        let (tile, scales) = (&mut self.tile[..m * n], &mut self.scales[first..first + n]);
        tile[..if items.len() < V::LANES { m * n } else { 0 }].fill(V::zero());
        read_lanes(input, layout, items, &mut Tile::new(tile, m, n));
        scales.fill(V::zero());
        for row in tile.chunks_exact(n) {
            for (largest, &entry) in scales.iter_mut().zip(row) {
                *largest = entry.mul_add(V::zero(), larger(entry.abs(), *largest));
            }
        }
        let (mut overall, mut poison) = (V::zero(), V::zero());
        for &largest in scales.iter() {
            overall = larger(largest, overall);
            poison = largest.mul_add(V::zero(), poison);
        }
        let (x, is_eigh) = (&mut self.x[first * m..], self.task == Task::Eigh);
        turn(tile, [n, n], x, m);
        let columns = x.chunks_exact_mut(m).zip(tile.chunks_exact(m));
        for ((column, mirror), own) in columns.zip(scales.iter_mut()) {
            let is_finite = if first == 0 { poison.eq(poison) } else { own.eq(*own) };
            *own = unit(if self.task == Task::Qr { *own } else { overall });
            let scale = V::of(1.0) / *own;
            for (entry, &mirror) in column.iter_mut().zip(mirror) {
                let own = *entry * scale;
                let own = if is_eigh { (own + mirror * scale) * V::of(0.5) } else { own };
                *entry = V::select(is_finite, own, V::zero());
            }
        }
        if first == 0 {
            (self.largest, self.poison) = (overall / scales[0], poison);
        }
    }

    /// Some `columns` of `R`, whose diagonal is not negative. Adding the poison also leaves no negative
    /// zero, whose sign could tell of the steps that other lanes took.
    #[inline(always)]
    fn triangle(&mut self, columns: Range<usize>) -> &[V] {
        let ([m, _], n, poison) = (self.dims, columns.len(), self.poison);
        turn(&self.x[columns.start * m..], [m, self.d.len()], self.tile, n);
        for (i, (row, &diagonal)) in self.tile.chunks_exact_mut(n).zip(self.d.iter()).enumerate() {
            let left = i.saturating_sub(columns.start);
            row[..left].fill(poison);
            if columns.contains(&i) {
                row[left] = diagonal;
            }
            for (entry, &scale) in row[left..].iter_mut().zip(&self.scales[columns.start + left..])
            {
                *entry = *entry * sign(diagonal) * scale + poison;
            }
        }
        &self.tile[..self.d.len() * n]
    }

    #[inline(always)]
    fn basis(&mut self) {
        let (m, poison) = (self.dims[0], self.poison);
        for (column, &diagonal) in self.x[m..].chunks_exact_mut(m).zip(self.d.iter()) {
            for entry in column {
                *entry = entry.mul_add(sign(diagonal), poison);
            }
        }
        turn(&self.x[m..], [m, m], self.tile, self.d.len());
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

    /// Puts the sorted vectors into the rows of the tile.
    fn arrange(tile: &mut [V], vectors: &[V], places: &[V]) {
        for (vector, own) in vectors.chunks_exact(places.len()).zip(places) {
            for (lane, place) in own.lanes().iter().enumerate() {
                for (to, entry) in
                    tile[place.as_() as usize * places.len()..].iter_mut().zip(vector)
                {
                    // SAFETY: it is a reference. A plain store would become part of a slower scatter.
                    unsafe { (&raw mut to.lanes_mut()[lane]).write_volatile(entry.lanes()[lane]) };
                }
            }
        }
    }

    /// # Safety
    /// No other thread has any of these tiles' worth of items.
    pub unsafe fn run(&mut self, call: &Call, groups: Range<usize>, method: &mut dyn Method<V>) {
        let ([m, n], k, count) = (call.problem.dims(), self.d.len(), call.problem.count());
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
                    let operands = [Some((call.a, &call.problem.a.layout)), call.sides];
                    for (operand, first) in operands.into_iter().flatten().zip([0, n]) {
                        self.read(operand, items, first);
                    }
                    if self.task == Task::Qr {
                        method.triangulate(self);
                        write(2, self.triangle(0..n));
                        if call.sides.is_some() {
                            write(0, self.triangle(n..call.columns()));
                            continue;
                        }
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
                        let first = if self.task == Task::Svd { n } else { 0 };
                        Self::arrange(self.tile, &self.x[first..], self.e);
                        turn(self.tile, [n, n], self.x, n);
                        write(0, &self.x[..n * n]);
                        Self::arrange(self.tile, self.y, self.e);
                        write(2, self.tile);
                    }
                }
            },
        )
    }
}
