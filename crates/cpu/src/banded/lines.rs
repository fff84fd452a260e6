//! Copies between a line of entries a lane, anywhere in a buffer, and vectors.

use std::ops::Range;

use batchlin_core::Batch;

use crate::memory::Shared;
use crate::simd::{MAX_LANES, Vector};

/// The lines that the lanes of a vector hold.
pub(super) struct Lines<'a> {
    /// Lanes without a line of their own repeat the last.
    starts: [usize; MAX_LANES],
    count: usize,
    /// From a line's start to each of its entries.
    walk: &'a Batch,
}

impl<'a> Lines<'a> {
    #[inline(always)]
    pub fn new<V: Vector>(
        items: &Range<usize>,
        walk: &'a Batch,
        start: impl Fn(usize) -> usize,
    ) -> Self {
        let mut starts = [0; MAX_LANES];
        for lane in 0..V::LANES {
            starts[lane] = start((items.start + lane).min(items.end - 1));
        }
        Self { starts, count: items.len(), walk }
    }

    #[inline(always)]
    fn are_neighbours<V: Vector>(&self) -> bool {
        (1..V::LANES).all(|lane| self.starts[lane] == self.starts[0] + lane)
    }

    /// The first entry of each square of lanes. The last overlaps its neighbour.
    #[inline(always)]
    fn squares<V: Vector>(len: usize) -> impl Iterator<Item = usize> {
        (0..len.div_ceil(V::LANES)).map(move |square| (square * V::LANES).min(len - V::LANES))
    }

    /// Fills `tile` with the entries from `first` on.
    pub fn read<V: Vector>(&self, from: &[V::Lane], first: usize, tile: &mut [V]) {
        let (len, is_run) = (tile.len(), self.walk.has_stride(1) && tile.len() >= V::LANES);
        V::vectorize(
            #[inline(always)]
            || {
                if is_run && V::LANES == 1 {
                    bytemuck::cast_slice_mut(tile)
                        .copy_from_slice(&from[self.starts[0] + first..][..len]);
                } else if is_run {
                    for at in Self::squares::<V>(len) {
                        let mut square = [V::zero(); MAX_LANES];
                        for lane in 0..V::LANES {
                            square[lane] = V::load(&from[self.starts[lane] + first + at..]);
                        }
                        V::transpose(&mut square);
                        tile[at..][..V::LANES].copy_from_slice(&square[..V::LANES]);
                    }
                } else if self.are_neighbours::<V>() {
                    for (at, entry) in tile.iter_mut().enumerate() {
                        *entry = V::load(&from[self.starts[0] + self.walk.offset(first + at)..]);
                    }
                } else {
                    for (at, entry) in tile.iter_mut().enumerate() {
                        let own = &from[self.walk.offset(first + at)..];
                        for lane in 0..V::LANES {
                            entry.lanes_mut()[lane] = own[self.starts[lane]];
                        }
                    }
                }
            },
        )
    }

    /// The reverse.
    ///
    /// # Safety
    /// No other thread accesses those entries.
    pub unsafe fn write<V: Vector>(&self, tile: &[V], to: Shared<V::Lane>, first: usize) {
        let (len, is_run) = (tile.len(), self.walk.has_stride(1) && tile.len() >= V::LANES);
        V::vectorize(
            #[inline(always)]
            // SAFETY: `at` checks the bounds, and the caller vouches for the entries.
            || unsafe {
                let store =
                    |at: usize, vector| to.at(at, V::LANES).cast::<V>().write_unaligned(vector);
                if is_run && V::LANES == 1 {
                    to.at(self.starts[0] + first, len)
                        .copy_from_nonoverlapping(tile.as_ptr().cast(), len);
                } else if is_run {
                    for at in Self::squares::<V>(len) {
                        let mut square = [V::zero(); MAX_LANES];
                        square[..V::LANES].copy_from_slice(&tile[at..][..V::LANES]);
                        V::transpose(&mut square);
                        for lane in (0..V::LANES).filter(|&lane| lane < self.count) {
                            store(self.starts[lane] + first + at, square[lane]);
                        }
                    }
                } else if self.are_neighbours::<V>() {
                    for (at, &entry) in tile.iter().enumerate() {
                        store(self.starts[0] + self.walk.offset(first + at), entry);
                    }
                } else {
                    for (at, entry) in tile.iter().enumerate() {
                        let offset = self.walk.offset(first + at);
                        for (start, &own) in self.starts[..self.count].iter().zip(entry.lanes()) {
                            to.at(start + offset, 1).write(own);
                        }
                    }
                }
            },
        )
    }
}
