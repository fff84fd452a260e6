//! The two steps by which a large inverse spares the zeros of the identity, a quarter of its work.
//!
//! `A⁻¹ = U⁻¹ L⁻¹ Pᵀ`. With the swaps left to the end, `L⁻¹` is a triangle like `L`.

use bytemuck::cast_slice_mut;

use super::WIDTH;
use super::strip::Strip;
use crate::lu::regime::Regime;
use crate::memory::Shared;
use crate::simd::{Float, Vector};
use crate::tile::substitute::{Finish, Strided};
use crate::tile::{Part, Team, Tile};
use crate::{pages, parallel};

/// `x = scale t⁻¹` for a lower triangle, whose entries are single numbers.
pub(crate) fn invert_lower<R: Regime>(
    t: Part<R::Entry>,
    scale: R::Entry,
    x: &mut Tile<R::Entry>,
    team: &mut Team<R::Entry>,
) {
    let (n, scale) = (t.n, scale.lanes()[0]);
    assert!(R::Entry::LANES == 1 && t.triangle.is_lower());
    assert!(t.data.len() == n * n && x.data.len() == n * n);
    if team.members > 1 {
        // SAFETY: the tile is borrowed, and is about to be overwritten.
        unsafe { pages::touch(Shared::new(x.data).into_bytes()) };
    }
    let finish = Finish::Solve { unit: t.triangle.is_unit() };
    let (t, x) = (t.strided(), Strided::rows(x.data.as_mut_ptr().cast(), n));
    let (strips, share) = (n.div_ceil(WIDTH), team.scratch.len() / team.members);
    let scratch = cast_slice_mut(team.scratch);
    parallel::for_ranges(strips, team.members.min(strips), scratch, share, &|strips, scratch| {
        for left in strips.map(|strip| strip * WIDTH) {
            let mut strip = Strip::<R::Wide>::new(scratch, n, WIDTH.min(n - left));
            strip.fill_rows(|i, row| {
                row.fill(Float::of(0.0));
                if let Some(diagonal) = i.checked_sub(left).and_then(|j| row.get_mut(j)) {
                    *diagonal = scale;
                }
            });
            // SAFETY: the shapes are checked above, `t` is only read, and these columns are this
            // thread's.
            unsafe {
                strip.substitute(t, left, WIDTH, finish);
                strip.write(x.from(0, left), 0..n);
            }
        }
    });
}

/// `x = x Pᵀ` for a square tile of single numbers.
pub(crate) fn permute_columns<R: Regime>(
    x: &mut Tile<R::Entry>,
    pivots: &[R::Entry],
    team: &mut Team<R::Entry>,
) {
    let (n, rows) = (x.rows, Shared::new(x.data));
    // A strip's scratch is far more than the two rows that this needs.
    let (order, scratch) = team.scratch.split_at_mut(n);
    (0..n).for_each(|j| R::set_pivot(&mut order[j], 0, j));
    (0..n).rev().for_each(|k| order.swap(k, R::pivot(&pivots[k], 0)));
    parallel::for_ranges(n, team.members, scratch, n, &|range, old| {
        for i in range {
            // SAFETY: `at` checks the bounds, and the row is this thread's.
            let row = unsafe { std::slice::from_raw_parts_mut(rows.at(i * n, n), n) };
            old.copy_from_slice(row);
            for (entry, source) in row.iter_mut().zip(&*order) {
                *entry = old[R::pivot(source, 0)];
            }
        }
    });
}
