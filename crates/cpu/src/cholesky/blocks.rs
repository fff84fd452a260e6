//! Larger matrices, factored in their result, a row of square blocks at a time.
//!
//! The work is on `U = Lᵀ`, whose rows the vectors run along. Each finished block is also copied to
//! its place in `L`, which later products read as their left factor. At the end `U` is cleared.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use batchlin_core::filled;
use bytemuck::cast_slice_mut;

use super::call::Call;
use super::substitute::mean;
use crate::parallel;
use crate::simd::{Float, Vector};
use crate::tile::ahead::{Ahead, Lookout};
use crate::tile::block::{Block, copy_rows};
use crate::tile::product::add_product;
use crate::tile::scratch::{self, carve};
use crate::tile::substitute::{Finish, HEIGHT, Strided, sweep};
use crate::tile::transpose::transpose;

const SIDE: usize = 64;
/// The rows of `U` that one product takes.
const DEPTH: usize = 2 * SIDE;

/// The entries for a block, and for its mirror image or the rows above it.
fn scratch_lens(n: usize) -> [usize; 2] {
    [SIDE * SIDE, if n > DEPTH { DEPTH * SIDE } else { SIDE * SIDE }]
}

pub(super) fn scratch_bytes<T>(n: usize) -> usize {
    scratch::bytes::<T>(&scratch_lens(n))
}

/// The threads that can share one matrix.
pub(super) fn sharers(n: usize) -> usize {
    parallel::workers(n / SIDE, n * SIDE * SIDE / 8)
}

/// Turns the upper triangle of a block of `n` rows into its `U`, with zeros below. Returns info.
#[inline(always)]
fn factor_block<V: Vector>(block: &mut [V::Lane], n: usize, mut ahead: Ahead) -> usize {
    let (across, end) = (SIDE / V::LANES, n.div_ceil(V::LANES));
    for top in (0..n).step_by(HEIGHT) {
        let (rows, first) = (top..n.min(top + HEIGHT), top / V::LANES);
        let (u, left) = (Strided::rows(block.as_mut_ptr(), SIDE), first * V::LANES);
        let (finish, width) = (Finish::Subtract { depth: top }, (end - first) * V::LANES);
        // SAFETY: all lies in the block, and the rows that are read come before those written.
        unsafe {
            sweep::<V>(
                u.transposed(),
                u.from(0, left),
                rows.clone(),
                width,
                finish,
                &mut Ahead::nothing(),
            )
        };
        for i in rows {
            ahead.fetch();
            let (above, own) = block.split_at_mut(i * SIDE);
            let (above, own): (&[V::Lane], &mut [V]) = (above, cast_slice_mut(&mut own[..SIDE]));
            let first = i / V::LANES;
            for at in first..end {
                let mut sum = own[at];
                for row in above[top * SIDE..].chunks_exact(SIDE) {
                    sum = sum.sub_product(V::splat(row[i]), V::load(&row[at * V::LANES..]));
                }
                own[at] = sum;
            }
            let pivot = V::splat(own[first].lanes()[i % V::LANES]);
            if !V::any(V::and(pivot.gt(V::zero()), V::of(f64::INFINITY).gt(pivot))) {
                return i + 1;
            }
            let (root, lane) = (pivot.sqrt(), V::splat(Float::of_index(i % V::LANES)));
            for at in 0..across {
                own[at] = if (first..end).contains(&at) { own[at] / root } else { V::zero() };
            }
            let from_diagonal = V::select(V::iota().eq(lane), root, own[first]);
            own[first] = V::select(V::iota().ge(lane), from_diagonal, V::zero());
        }
    }
    0
}

/// One matrix and its result.
#[derive(Clone, Copy)]
struct Matrix<'a, V: Vector> {
    call: &'a Call<'a>,
    item: usize,
    n: usize,
    result: Strided<V::Lane>,
}

impl<V: Vector> Matrix<'_, V> {
    fn dims(&self, corner: [usize; 2]) -> [usize; 2] {
        corner.map(|start| SIDE.min(self.n - start))
    }

    /// Subtracts the rows above from a block of the symmetric part. If that is on the diagonal, it
    /// is factored too. Returns its info.
    ///
    /// # Safety
    /// The rows above are finished, and no other thread has this block.
    #[inline(always)]
    unsafe fn update(&self, corner @ [top, left]: [usize; 2], scratch: &mut [u8]) -> usize {
        let ([block, other], dims @ [rows, cols]) =
            (carve(scratch, scratch_lens(self.n)), self.dims(corner));
        let layout = &self.call.problem.a.layout;
        let matrix = (layout, layout.batch.offset(self.item));
        Block::new(self.call.a, matrix, corner, dims).load::<V>(block, SIDE);
        Block::new(self.call.a, matrix, [left, top], [cols, rows])
            .transposed()
            .load::<V>(other, SIDE);
        let own: &mut [V] = cast_slice_mut(&mut block[..rows * SIDE]);
        for (own, &mut other) in own.iter_mut().zip(cast_slice_mut::<_, V>(other)) {
            *own = mean(*own, other).whole();
        }
        let [own, above] = [&mut *block, other].map(|tile| Strided::rows(tile.as_mut_ptr(), SIDE));
        // SAFETY: the blocks lie in the matrix or the scratch, and the caller vouches for the threads.
        unsafe {
            for from in (0..top).step_by(DEPTH) {
                let depth = DEPTH.min(top - from);
                copy_rows::<V>(self.result.from(from, left), above, [depth, cols]);
                add_product::<V>(
                    own,
                    -1.0,
                    self.result.from(top, from),
                    above,
                    [rows, depth, cols],
                );
            }
            if left != top {
                copy_rows::<V>(own, self.result.from(top, left), dims);
                return 0;
            }
            let lookout =
                Lookout::new::<V::Single>(self.call.a, layout, self.call.results[0], self.n);
            let info = factor_block::<V>(block, rows, lookout.at(self.item).after(top));
            transpose::<V>(
                (block.as_ptr(), SIDE),
                (self.result.from(top, top).start, self.n),
                rows,
                rows,
            );
            info
        }
    }

    /// Finishes a block beside the diagonal.
    ///
    /// # Safety
    /// It and the diagonal one are updated, and no other thread has it.
    #[inline(always)]
    unsafe fn solve(&self, corner @ [top, left]: [usize; 2], scratch: &mut [u8]) {
        let ([block, _], dims @ [rows, cols]) =
            (carve(scratch, scratch_lens(self.n)), self.dims(corner));
        let (own, stored) = (Strided::rows(block.as_mut_ptr(), SIDE), self.result.from(top, left));
        let (l, finish) = (self.result.from(top, top), Finish::Solve { unit: false });
        // SAFETY: the blocks lie in the matrix or the scratch, and the caller vouches for the threads.
        unsafe {
            copy_rows::<V>(stored, own, dims);
            sweep::<V>(l, own, 0..rows, cols, finish, &mut Ahead::nothing());
            copy_rows::<V>(own, stored, dims);
            transpose::<V>(
                (own.start, SIDE),
                (self.result.from(left, top).start, self.n),
                rows,
                cols,
            );
        }
    }
}

/// Factors `items`, each with as many threads as `scratch` has room for.
///
/// # Safety
/// No other thread has any of them.
pub(super) unsafe fn run<V: Vector>(call: &Call, items: Range<usize>, scratch: &mut [u8]) {
    let n = call.problem.size();
    let (bytes, blocks) = (scratch_bytes::<V::Lane>(n), n.div_ceil(SIDE));
    let mut share = |range: Range<usize>, work: &(dyn Fn(usize, &mut [u8]) + Sync)| {
        parallel::for_ranges(range.len(), usize::MAX, scratch, bytes, &|own, scratch| {
            own.for_each(|at| work((range.start + at) * SIDE, scratch))
        })
    };
    for item in items {
        let start = filled(filled(call.results[0]).native(item * n * n, n * n));
        let matrix = Matrix::<V> { call, item, n, result: Strided::rows(start, n) };
        let failed = AtomicUsize::new(0);
        for step in (0..blocks).take_while(|_| failed.load(Ordering::Relaxed) == 0) {
            let top = step * SIDE;
            share(step..blocks, &|left, scratch| {
                let info = V::vectorize(
                    #[inline(always)]
                    // SAFETY: the earlier steps have ended, and each block goes to one thread.
                    || unsafe { matrix.update([top, left], scratch) },
                );
                if info != 0 {
                    failed.store(top + info, Ordering::Relaxed);
                }
            });
            share(step + 1..blocks, &|left, scratch| {
                V::vectorize(
                    #[inline(always)]
                    // SAFETY: so have the updates.
                    || unsafe { matrix.solve([top, left], scratch) },
                )
            });
        }
        let info = failed.into_inner();
        share(0..blocks, &|top, _| {
            let (left, value) = if info == 0 { (n.min(top + SIDE), 0.0) } else { (0, f64::NAN) };
            let (result, value) = (&matrix.result, MaybeUninit::<V::Lane>::new(Float::of(value)));
            for i in top..n.min(top + SIDE) {
                // SAFETY: the entries lie in the matrix, and these rows belong to this thread.
                unsafe {
                    std::slice::from_raw_parts_mut(result.from(i, left).start.cast(), n - left)
                }
                .fill(value);
            }
        });
        // SAFETY: the caller vouches for the item.
        unsafe { call.set_info(item, info) };
    }
}
