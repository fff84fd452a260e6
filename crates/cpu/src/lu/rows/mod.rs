//! Larger matrices, one at a time, with vectors along the rows.
//!
//! LU goes in Crout's order, a panel of columns at a time: each block is brought up to date once,
//! in registers, just before it is finished.

mod panel;

use std::marker::PhantomData;

use batchlin_core::Pivoting;
use batchlin_core::ops::lu::{Job, Source};
use bytemuck::{cast_slice, cast_slice_mut};

use super::blocks;
use super::lanes;
use super::regime::Regime;
use crate::simd::Vector;
use crate::tile::Lanes;
use crate::tile::ahead::Ahead;
use crate::tile::substitute::{self, Finish, Strided, sweep};
use crate::tile::transpose::transpose;
use crate::tile::{Packing, Part, Team, Tile};

pub(super) struct Rows<V>(PhantomData<V>);

/// The columns of a panel: a whole vector, and no fewer than a block has rows.
const fn panel_width<V: Vector>() -> usize {
    if V::LANES > substitute::HEIGHT { V::LANES } else { substitute::HEIGHT }
}

/// The numbers of scratch that [`factor`] needs.
pub(super) fn panel_len<V: Vector>(rows: usize, cols: usize) -> usize {
    panel_width::<V>().min(rows).min(cols).saturating_mul(rows.saturating_add(V::LANES))
}

#[inline(always)]
pub(super) fn swap<E>(x: &mut Tile<E>, i: usize, j: usize) {
    if i != j {
        let (upper, lower) = x.two_rows(i.min(j), i.max(j));
        upper.swap_with_slice(lower);
    }
}

/// Factors the first `n` columns of a tile.
#[inline(never)]
pub(super) fn factor<V: Vector>(
    a: Tile<V::Single>,
    n: usize,
    pivots: &mut [V::Single],
    pivoting: Pivoting,
    spare: &mut [V::Lane],
    ahead: &mut Ahead,
) {
    assert!(n <= a.cols);
    V::vectorize(
        #[inline(always)]
        move || {
            crout::<V>(&mut Tile::new(a.data, a.rows, a.cols), n, pivots, pivoting, spare, ahead)
        },
    )
}

#[inline(always)]
fn crout<V: Vector>(
    a: &mut Tile<V::Single>,
    n: usize,
    pivots: &mut [V::Single],
    pivoting: Pivoting,
    spare: &mut [V::Lane],
    ahead: &mut Ahead,
) {
    let (m, steps) = (a.rows, a.rows.min(n));
    for start in (0..steps).step_by(panel_width::<V>()) {
        let end = steps.min(start + panel_width::<V>());
        let (height, width, pitch) =
            (m - start, end - start, (m - start).next_multiple_of(V::LANES));
        let columns = &mut spare[..width * pitch];
        for column in columns.chunks_exact_mut(pitch) {
            V::zero().store(&mut column[pitch - V::LANES..]);
        }

        let whole = Strided::rows(a.data.as_mut_ptr().cast::<V::Lane>(), a.cols);
        // SAFETY: all blocks lie within the m × n tile, and `columns` holds `width` rows of `pitch`.
        unsafe {
            // A11 and A21 -= (L10 and L20) U01.
            if start > 0 {
                sweep::<V>(
                    whole,
                    whole.from(0, start),
                    start..m,
                    width,
                    Finish::Subtract { depth: start },
                    ahead,
                );
            }
            transpose::<V>(
                (whole.from(start, start).start, a.cols),
                (columns.as_mut_ptr(), pitch),
                height,
                width,
            );
        }
        let swaps = panel::factor::<V>(columns, pitch, width, pivoting);
        // SAFETY: as above.
        unsafe {
            transpose::<V>(
                (columns.as_ptr(), pitch),
                (whole.from(start, start).start, a.cols),
                width,
                height,
            );
        }
        for k in start..end {
            Rows::<V>::set_pivot(&mut pivots[k], 0, start + swaps[k - start]);
            swap(a, k, start + swaps[k - start]);
        }

        let whole = Strided::rows(a.data.as_mut_ptr().cast::<V::Lane>(), a.cols);
        // SAFETY: as above.
        unsafe {
            // U12 = L11⁻¹ (A12 - L10 U02).
            if end < n {
                sweep::<V>(
                    whole,
                    whole.from(0, end),
                    start..end,
                    n - end,
                    Finish::Solve { unit: true },
                    ahead,
                );
            }
        }
    }
}

fn apply<V: Vector>(
    t: Part<V::Single>,
    x: &mut Tile<V::Single>,
    finish: Finish,
    team: &mut Team<V::Single>,
) {
    assert!(t.data.len() == t.n * t.n && x.rows == t.n && x.data.len() == x.rows * x.cols);
    if x.data.is_empty() {
        return;
    }
    let mut triangle = t.strided();
    let mut sides = Strided::rows(x.data.as_mut_ptr().cast::<V::Lane>(), x.cols);
    if !t.triangle.is_lower() {
        // An upper triangle is a lower one read backwards.
        triangle = Strided {
            down: -triangle.down,
            across: -triangle.across,
            ..triangle.from(t.n - 1, t.n - 1)
        };
        sides = Strided { down: -sides.down, ..sides.from(t.n - 1, 0) };
    }
    // SAFETY: the shapes are checked above, and the triangle is only read.
    unsafe {
        if blocks::substitutes(t.n, x.cols, size_of::<V::Lane>()) {
            blocks::apply::<V>(triangle, sides, (t.n, x.cols), finish, team);
        } else {
            sweep::<V>(triangle, sides, 0..t.n, x.cols, finish, &mut Ahead::nothing());
        }
    }
}

impl<V: Vector> Packing for Rows<V> {
    type Wide = V;
    type Entry = V::Single;
}

impl<V: Vector> Regime for Rows<V> {
    fn spare(job: &Job) -> usize {
        let panel = match job.source {
            Source::Matrix(_) => panel_len::<V>(job.a.layout.rows, job.a.layout.cols),
            _ => 0,
        };
        panel.saturating_add(blocks::spare::<V>(job))
    }

    fn run_len(_: usize, _: usize) -> usize {
        substitute::HEIGHT * V::LANES
    }

    /// A pivot is stored in an entry's bits, since an `f32` cannot count every row.
    #[inline(always)]
    fn pivot(stored: &V::Single, _: usize) -> usize {
        cast_slice::<_, u32>(stored.lanes())[0] as usize
    }

    #[inline(always)]
    fn pivot_is(stored: &V::Single, row: usize) -> <V::Single as Vector>::Mask {
        V::Single::of(f64::from(Self::pivot(stored, 0) == row)).gt(V::Single::zero())
    }

    #[inline(always)]
    fn set_pivot(stored: &mut V::Single, _: usize, row: usize) {
        *stored = V::Single::zero();
        cast_slice_mut::<_, u32>(stored.lanes_mut())[0] = row as u32;
    }

    fn factor(
        a: &mut Tile<V::Single>,
        pivots: &mut [V::Single],
        pivoting: Pivoting,
        spare: &mut [V::Single],
        ahead: &mut Ahead,
    ) {
        let tile = Tile::new(a.data, a.rows, a.cols);
        if (a.rows, a.cols) == (2, 2) {
            // It has a rounding of its own.
            lanes::factor(tile, pivots, pivoting, ahead);
            for stored in pivots {
                Self::set_pivot(stored, 0, Lanes::pivot(stored, 0));
            }
            return;
        }
        factor::<V>(tile, a.cols, pivots, pivoting, cast_slice_mut(spare), ahead)
    }

    #[inline(always)]
    fn swap_rows(x: &mut Tile<V::Single>, pivots: &[V::Single], undo: bool) {
        for step in 0..pivots.len() {
            let k = if undo { pivots.len() - 1 - step } else { step };
            swap(x, k, Self::pivot(&pivots[k], 0));
        }
    }

    fn solve(t: Part<V::Single>, x: &mut Tile<V::Single>, team: &mut Team<V::Single>) {
        let unit = t.triangle.is_unit();
        apply::<V>(t, x, Finish::Solve { unit }, team);
    }

    fn multiply(t: Part<V::Single>, x: &mut Tile<V::Single>, team: &mut Team<V::Single>) {
        let unit = t.triangle.is_unit();
        apply::<V>(t, x, Finish::Multiply { unit }, team);
    }

    fn transpose(from: &Tile<V::Single>, to: &mut Tile<V::Single>) {
        let n = from.rows;
        assert!(from.data.len() == n * n && to.data.len() == n * n);
        // SAFETY: both tiles hold n × n numbers, and one is borrowed mutably.
        unsafe {
            transpose::<V>((from.data.as_ptr().cast(), n), (to.data.as_mut_ptr().cast(), n), n, n)
        }
    }
}

#[cfg(test)]
mod tests {
    use num_traits::AsPrimitive;

    use super::*;
    use crate::simd::{Float, Routine, dispatch};

    /// The bits of the packed factors, with one NaN for all, and then the pivots.
    fn factored<R: Regime>(entries: &[f64], [m, n]: [usize; 2], pivoting: Pivoting) -> Vec<u64> {
        let mut a: Vec<_> = entries.iter().map(|&x| R::Entry::of(x)).collect();
        let [mut pivots, mut spare] =
            [m.min(n), panel_len::<R::Wide>(m, n)].map(|len| vec![R::Entry::zero(); len]);
        let tile = &mut Tile::new(&mut a, m, n);
        R::factor(tile, &mut pivots, pivoting, &mut spare, &mut Ahead::nothing());
        let bits = |x: f64| if x.is_nan() { u64::MAX } else { x.to_bits() };
        let packed = a.iter().map(|x| bits(x.lanes()[0].as_()));
        packed.chain(pivots.iter().map(|stored| R::pivot(stored, 0) as u64)).collect()
    }

    struct Check;

    impl<T: Float> Routine<T> for Check {
        type Output = ();
        fn run<V: Vector<Lane = T>>(self) {
            let families: [fn(f64) -> f64; 6] = [
                |x| x,
                f64::signum,
                |x| (1.3 * x).trunc(),
                |x| (1.01 * x).trunc(),
                |x| if x.abs() < 0.002 { f64::NAN } else { (2.0 * x).round() },
                |x| if x.abs() < 0.004 { x * f64::INFINITY } else { (2.0 * x).trunc() },
            ];
            let shapes = [[3, 3], [8, 8], [5, 21], [19, 19], [64, 33], [65, 17], [200, 35]];
            for (seed, shape @ [m, n]) in shapes.into_iter().cycle().take(56).enumerate() {
                for (at, family) in families.iter().enumerate() {
                    let noise = |i: usize| (((i + seed) * (i + 7)) as f64).sin();
                    let entries: Vec<_> = (0..m * n).map(noise).map(family).collect();
                    for pivoting in [Pivoting::Partial, Pivoting::None] {
                        let expected = factored::<Lanes<V>>(&entries, shape, pivoting);
                        let got = factored::<Rows<V>>(&entries, shape, pivoting);
                        assert!(got == expected, "family {at}, {m}×{n}, {pivoting:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn panels_break_ties_and_spread_nan_as_the_textbook_loops_do() {
        dispatch::<f32, _>(Check);
        dispatch::<f64, _>(Check);
    }
}
