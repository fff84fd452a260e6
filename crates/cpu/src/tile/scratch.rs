//! Cutting one thread's scratch memory into tiles.

use bytemuck::{Pod, cast_slice_mut};

/// Tiles start on cache lines, where vectors are fastest.
const LINE: usize = 64;

pub(crate) fn padded_bytes<E>(len: usize) -> usize {
    len.saturating_mul(size_of::<E>()).saturating_add(LINE - 1) / LINE * LINE
}

/// The memory that [`carve`] needs.
pub(crate) fn bytes<E>(lens: &[usize]) -> usize {
    lens.iter().map(|&len| padded_bytes::<E>(len)).fold(LINE, usize::saturating_add)
}

/// Slices of the given lengths, each from the start of a cache line.
pub(crate) fn carve<E: Pod, const N: usize>(memory: &mut [u8], lens: [usize; N]) -> [&mut [E]; N] {
    let skip = memory.as_ptr().align_offset(LINE);
    let mut rest = &mut memory[skip..];
    lens.map(|len| {
        let (part, after) = std::mem::take(&mut rest).split_at_mut(padded_bytes::<E>(len));
        rest = after;
        &mut cast_slice_mut(part)[..len]
    })
}
