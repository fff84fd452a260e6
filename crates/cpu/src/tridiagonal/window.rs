//! Long systems in one pass, if their rows soon forget each other.
//!
//! In a matrix that is clearly dominant, what a row passes on shrinks by a factor with each step of
//! elimination or substitution. After a [`halo`] of rows it is lost in the rounding. So a thread
//! can start eliminating anywhere, a halo early, and start substituting from a halo below, and keep
//! only a window of the factors.
//!
//! Nothing is taken on trust. Each guessed value is computed again from the other side, and if all
//! agree to the bit, then by induction the solution has the bits of the whole [`sweep`]. If not, the
//! attempt is dropped and the sweep runs.
//!
//! [`sweep`]: super::sweep

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::cast_slice;
use num_traits::Float;

use super::arena::Arena;
use super::number::Number;
use super::panels::Panels;
use super::strip::blocks;
use super::triangle::Triangle;
use crate::simd::Vector;

/// The rows that are written after each descent.
const WINDOW: usize = 128;
/// The numbers that each side of a seam between two strips has for a lane: the diagonal and right
/// side that are carried over it, and the unknown below it.
pub(super) const SEAM_NUMBERS: usize = 3;

/// The rows that a guess has to fade in, for numbers of `bytes`. It is enough for a factor of 0.4.
pub(super) const fn halo(bytes: usize) -> usize {
    8 * bytes
}

/// The numbers that [`attempt`] takes from the arena for each lane.
pub(super) fn numbers(bytes: usize) -> usize {
    Triangle::<()>::numbers(WINDOW + halo(bytes), false) + halo(bytes) + 1
}

/// Solves a strip as if it were whole systems, and writes its rows `own`, which start a halo into it
/// and end a halo before its end, unless the systems do. At those two rows it fills in the `seams`.
///
/// Returns whether no row had to swap and all its own guesses were right.
#[inline(always)]
pub(super) fn attempt<'a, N: Number>(
    panels: &mut Panels<'a, N>,
    own: Range<usize>,
    mut seams: [&mut [[N; SEAM_NUMBERS]]; 2],
    dropped: &AtomicBool,
    arena: &mut Arena<'a, N::Real>,
) -> bool {
    let (rows, vectors) = (panels.strip.rows, panels.vectors);
    let halo = halo(size_of::<<N::Real as Vector>::Lane>());
    let mut triangle = Triangle::new(panels, WINDOW + halo, false, arena);
    let (unsolved, guess): (&mut [N], &mut [N]) = (arena.take(halo * vectors), arena.take(vectors));
    let mut taken = 0;
    loop {
        let (top, end) = (triangle.top, rows.min(triangle.top + WINDOW + halo));
        // The seams and the first look at the factors all fall between blocks.
        for stop in [halo, own.end, end].map(|stop| stop.min(end)) {
            if !triangle.descend_hopefully(panels, taken..stop) {
                return false;
            }
            if taken < halo
                && stop == halo
                && !fades(&triangle.next[vectors..halo * vectors], vectors)
            {
                return false;
            }
            for (seam, _) in seams
                .iter_mut()
                .zip([own.start, own.end])
                .filter(|&(_, row)| row == stop && taken < stop)
            {
                for (seam, carried) in seam.iter_mut().zip(&*triangle.carried) {
                    (seam[0], seam[1]) = (carried[0], carried[2]);
                }
            }
            taken = taken.max(stop);
        }

        // Place p holds row `top + p - 1`.
        let kept = WINDOW * vectors..(WINDOW + halo) * vectors;
        if end < rows {
            unsolved.copy_from_slice(&triangle.x[kept.clone()]);
            triangle.x[kept.end..].fill(N::zero());
        } else {
            triangle.finish(panels);
        }
        let finished = if end < rows { top + WINDOW } else { end };
        triangle.ascend::<false>(finished - top..end - top, vectors, vectors);
        for block in blocks(top..finished, panels.block).rev() {
            let places = (block.start - top).max(1)..(block.end - top).min(end - top);
            triangle.ascend::<false>(places, vectors, vectors);
            let block = block.start.max(own.start)..block.end.min(own.end);
            if !block.is_empty() {
                panels.write_solution(&block, &mut triangle.x[(block.start + 1 - top) * vectors..]);
            }
        }

        let solved = |row: usize| &triangle.x[(row + 1 - top) * vectors..][..vectors];
        for (seam, row) in seams.iter_mut().zip([own.start, own.end]) {
            // The value that the rows above were solved from.
            if top < row && row <= finished && row < rows {
                seam.iter_mut().zip(solved(row)).for_each(|(seam, &x)| seam[2] = x);
            }
        }
        let broken = panels
            .findings
            .iter()
            .any(|found| found.broken.lanes().iter().any(|x| *x > num_traits::zero()));
        if broken || (top > 0 && !same_bits(solved(top), guess)) || dropped.load(Ordering::Relaxed)
        {
            return false;
        }
        if finished >= own.end {
            return true;
        }
        guess.copy_from_slice(solved(finished));
        triangle.x[..unsolved.len()].copy_from_slice(unsolved);
        triangle.next.copy_within(kept, 0);
        triangle.top = finished;
    }
}

pub(super) fn same_bits<T: bytemuck::Pod>(a: &[T], b: &[T]) -> bool {
    cast_slice::<_, u8>(a) == cast_slice::<_, u8>(b)
}

/// Whether the product of these rows of factors is lost in rounding, so that an attempt is worth it.
#[inline(always)]
fn fades<N: Number>(factors: &[N], vectors: usize) -> bool {
    let epsilon = N::Real::splat(Float::epsilon());
    let (negligible, mut fades) = (epsilon * N::Real::of(1e-3), true);
    for group in 0..vectors {
        let mut product = N::Real::of(1.0);
        for row in factors.chunks_exact(vectors) {
            // It stops shrinking before it is subnormal, and slow.
            let smaller = product * row[group].size();
            product = N::Real::select(product.gt(negligible), smaller, product);
        }
        fades &= !N::Real::any(product.gt(negligible));
    }
    fades
}
