//! Fetching what a thread reads and writes next, a little at a time, while it computes.
//!
//! Asked for all at once, the lines would wait for each other, and the arithmetic for them.

use batchlin_core::Matrices;

use crate::memory::prefetch;
use crate::simd::Vector;
use crate::storage::{Input, Output};

/// A walk through an input and an output. Its addresses are only hints, and may lie anywhere.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    /// The next run of each. Null for none.
    places: [*const u8; 2],
    /// The bytes in a run.
    run: usize,
    /// The runs that are left.
    left: usize,
}

impl Ahead {
    #[inline(always)]
    pub fn nothing() -> Self {
        Self { places: [std::ptr::null(); 2], run: 1, left: 0 }
    }

    /// Fetches the start at once, for work that has no place to do it bit by bit.
    #[inline(always)]
    pub fn fetch_some(mut self) {
        /// The hardware's own prefetcher keeps up with longer runs.
        const MOST_BYTES: usize = 16 << 10;
        for _ in 0..self.left.min(MOST_BYTES / self.run) {
            self.fetch();
        }
    }

    /// What is left after this many runs.
    #[inline(always)]
    pub fn after(self, runs: usize) -> Self {
        let skip = |place: *const u8| {
            place.wrapping_add(if place.is_null() { 0 } else { runs * self.run })
        };
        Self { places: self.places.map(skip), left: self.left.saturating_sub(runs), ..self }
    }

    /// Fetches the next run.
    #[inline(always)]
    pub fn fetch(&mut self) {
        if self.left > 0 {
            self.left -= 1;
            for place in &mut self.places {
                if !place.is_null() {
                    prefetch(*place, self.run);
                    *place = place.wrapping_add(self.run);
                }
            }
        }
    }
}

/// Where the thread reads and writes after one tile of a dense batch, relative to that tile.
pub(crate) struct Lookout {
    starts: [*const u8; 2],
    /// The bytes of one item in each.
    item_bytes: [usize; 2],
    run: usize,
    runs: usize,
}

impl Lookout {
    /// For matrices from `input` whose results, of the same shape, go to `output`, in tiles of
    /// `E` that are worked through in runs of `run_len`.
    pub fn new<E: Vector>(
        input: Input,
        layout: &Matrices,
        output: Option<Output>,
        run_len: usize,
    ) -> Self {
        /// The bytes ahead at which a fetch has time to arrive.
        const DISTANCE: usize = 2048;
        /// Larger tiles, in bytes, would push each other out of the cache.
        const LARGEST: usize = 256 << 10;
        let (entries, run_len) = (layout.entries(), run_len.max(1));
        let tile = entries * size_of::<E>();
        let read = input.native::<E::Lane>().filter(|_| layout.is_dense());
        let read = read.map(|from| from.as_ptr().wrapping_byte_add(tile.max(DISTANCE)));
        let written = output.and_then(|output| output.native::<E::Lane>(0, 0));
        let written =
            written.map(|to| to.cast_const().wrapping_byte_add(DISTANCE.saturating_sub(tile)));
        let places = [read, written];
        Self {
            starts: places.map(|place| place.unwrap_or_default().cast()),
            item_bytes: places.map(|place| place.map_or(0, |_| entries * size_of::<E::Lane>())),
            run: run_len * size_of::<E>(),
            runs: if tile > LARGEST { 0 } else { entries.div_ceil(run_len) },
        }
    }

    /// What to fetch during the work on the tile that starts at `item`.
    #[inline(always)]
    pub fn at(&self, item: usize) -> Ahead {
        let start = |at: usize| self.starts[at].wrapping_add(item * self.item_bytes[at]);
        Ahead { places: [start(0), start(1)], run: self.run, left: self.runs }
    }
}
