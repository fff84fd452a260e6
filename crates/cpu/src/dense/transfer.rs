//! Copies between the caller's buffers and tiles.

use std::ops::Range;

use batchlin_core::Matrices;
use num_traits::AsPrimitive;

use super::tile::{Regime, Tile};
use super::transpose::transpose_apart;
use crate::simd::Vector;
use crate::storage::{Input, Output};

type Lane<R> = <<R as Regime>::Entry as Vector>::Lane;

/// Fills a tile with `items`, one a lane. Further lanes keep what they hold.
#[inline(always)]
pub(super) fn load<R: Regime>(
    input: Input,
    layout: &Matrices,
    items: Range<usize>,
    tile: &mut Tile<R::Entry>,
) {
    let (lanes, entries) = (R::Entry::LANES, tile.data.len());
    if entries == 0 {
        return;
    }
    let numbers: &mut [Lane<R>] = bytemuck::cast_slice_mut(tile.data);
    let (first, last) = (layout.batch.offset(items.start), layout.batch.offset(items.end - 1));
    match (input.native::<Lane<R>>(), layout.batch.dims()) {
        (Some(from), _) if layout.has_dense_items() && lanes == 1 => {
            numbers.copy_from_slice(&from[first..][..entries])
        }
        (Some(from), _) if layout.has_dense_items() && items.len() == 1 => {
            numbers
                .chunks_exact_mut(lanes)
                .zip(&from[first..][..entries])
                .for_each(|(entry, &x)| entry[0] = x);
        }
        (Some(from), dims) if layout.has_dense_items() && is_one_run(dims, &items) => {
            let (from, stride) =
                (&from[first..last + entries], dims.first().map_or(0, |&(_, stride)| stride));
            // SAFETY: the items lie `stride` apart within `from`, and the tile has a lane for each.
            unsafe {
                transpose_apart::<R::Wide>(
                    (from.as_ptr(), stride),
                    (numbers.as_mut_ptr(), lanes),
                    items.len(),
                    entries,
                )
            }
        }
        _ => gather(input, layout, items, numbers, lanes),
    }
}

/// Whether the items differ only in the innermost dim.
#[inline(always)]
fn is_one_run(dims: &[(usize, usize)], items: &Range<usize>) -> bool {
    dims.len() <= 1 || items.start % dims[0].0 + items.len() <= dims[0].0
}

fn gather<T: crate::simd::Float>(
    input: Input,
    layout: &Matrices,
    items: Range<usize>,
    numbers: &mut [T],
    lanes: usize,
) {
    for (lane, item) in items.enumerate() {
        let start = layout.batch.offset(item);
        for (i, row) in numbers.chunks_exact_mut(layout.cols * lanes).enumerate() {
            input.read(start + i * layout.row_stride, layout.col_stride, layout.cols, |j, x| {
                row[j * lanes + lane] = x
            });
        }
    }
}

/// Writes a tile's first lanes as `items` of a dense output.
///
/// # Safety
/// No other thread accesses those items.
#[inline(always)]
pub(super) unsafe fn store<R: Regime>(tile: &[R::Entry], output: Output, items: Range<usize>) {
    let (lanes, entries) = (R::Entry::LANES, tile.len());
    let numbers: &[Lane<R>] = bytemuck::cast_slice(tile);
    // SAFETY: `native` and `write` check the bounds, and the caller vouches for the items.
    unsafe {
        match output.native::<Lane<R>>(items.start * entries, items.len() * entries) {
            // The tile may be the output itself; see `working_copy`.
            Some(to) if lanes == 1 && std::ptr::eq(to, numbers.as_ptr()) => {}
            Some(to) if lanes == 1 || entries == 1 => {
                to.copy_from_nonoverlapping(numbers.as_ptr(), items.len() * entries)
            }
            Some(to) if items.len() == 1 => {
                (0..entries).for_each(|e| to.add(e).write(numbers[e * lanes]))
            }
            Some(to) => transpose_apart::<R::Wide>(
                (numbers.as_ptr(), lanes),
                (to, entries),
                entries,
                items.len(),
            ),
            None => {
                for (lane, item) in items.enumerate() {
                    for e in 0..entries {
                        output.write(item * entries + e, numbers[e * lanes + lane].as_());
                    }
                }
            }
        }
    }
}

/// Memory for a tile that ends up as `item` of `output`: `scratch`, or if the plan left that empty
/// to save memory, the output itself.
///
/// # Safety
/// Nothing else accesses that item while the result is in use.
#[inline(always)]
pub(super) unsafe fn working_copy<'a, E: Vector>(
    scratch: &'a mut [E],
    output: Option<Output<'a>>,
    item: usize,
    len: usize,
) -> &'a mut [E] {
    if scratch.len() >= len {
        return scratch;
    }
    let place = output
        .and_then(|output| output.native::<E::Lane>(item * len, len))
        .filter(|_| E::LANES == 1);
    let place = place.expect("the plan drops scratch only for a native output").cast::<E>();
    // SAFETY: `native` checks the bounds, an entry is one number, and the caller vouches for the rest.
    unsafe {
        place.write_bytes(0, len);
        std::slice::from_raw_parts_mut(place, len)
    }
}

/// Asks for the memory of the items that come next, so that it arrives during the arithmetic.
#[inline(always)]
pub(super) fn prefetch<R: Regime>(input: Input, layout: &Matrices, items: Range<usize>) {
    /// The hardware's own prefetcher keeps up with longer runs.
    const MOST_BYTES: usize = 16 << 10;
    if let Some(from) = input.native::<Lane<R>>().filter(|_| layout.is_dense()) {
        let len = (items.len() * layout.entries()).min(MOST_BYTES / size_of::<Lane<R>>());
        crate::memory::prefetch(from.as_ptr().wrapping_add(items.start * layout.entries()), len);
    }
}
