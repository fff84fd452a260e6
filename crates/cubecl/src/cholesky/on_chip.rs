//! Factors of matrices that fit in shared memory. A cube stages a few, and a unit owns a row. Each
//! unit finds each pivot for itself, from entries that it reads anyway, so a column takes one barrier.

use batchlin_core::ops::cholesky::{Problem, Task};
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::pivot::{judged, mean};
use crate::launch::{Launcher, UNITS};
use crate::tile::layout::{Strided, strided};
use crate::tile::number::{Divisor, Specials, specials};
use crate::tile::staged::{Slots, load};

/// Smaller matrices are quicker in one unit's registers.
const SMALLEST: usize = 3;
/// Up to this size the loops are unrolled, and a unit keeps its row in registers too.
const UNROLLED: usize = 32;

/// How a cube stages the matrices, if this kernel takes the problem.
pub(super) fn slots(launcher: &Launcher, problem: &Problem) -> Option<Slots> {
    let n = problem.size();
    let suits = problem.task == Task::Factor && (SMALLEST..=UNITS).contains(&n);
    let slots = suits.then(|| Slots::new(&problem.a.layout, UNITS / n));
    slots.filter(|slots| launcher.has_shared(slots.len() + slots.count))
}

pub(super) fn run(
    launcher: &Launcher,
    problem: &Problem,
    slots: Slots,
    a: &Handle,
    [l, _, infos]: &[Handle; 3],
) {
    // SAFETY: the input's span was checked, and the outputs were allocated for these sizes.
    unsafe {
        factor_staged::launch_unchecked(
            launcher.client,
            launcher.cubes(problem.count().div_ceil(slots.count)),
            CubeDim::new_1d(UNITS as u32),
            launcher.address,
            launcher.of_floats(a),
            strided(&problem.a.layout),
            launcher.of_floats(l),
            launcher.of_ints(infos),
            problem.count(),
            specials(),
            slots,
            launcher.float(),
        );
    }
}

#[cube(launch_unchecked, address_type = "dynamic")]
fn factor_staged<F: Float>(
    a: &[F],
    layout: &Strided,
    l: &mut [F],
    infos: &mut [u32],
    count: usize,
    specials: &Specials,
    #[comptime] slots: Slots,
    #[define(F)] _float: ElemType,
) {
    let (n, pitch) = (comptime![slots.rows], comptime![slots.pitch()]);
    let (unit, first) = (UNIT_POS_X as usize, CUBE_POS * comptime![slots.count]);
    let mut tile = Shared::<[F]>::new_slice(comptime![slots.len()]);
    let mut board = Shared::<[u32]>::new_slice(comptime![slots.count]);
    load::<F>(a, layout, &mut tile, first, count, slots);
    sync_cube();

    let (slot, row) = (unit / n, unit % n);
    let (is_used, mine) = (slot < comptime![slots.count], unit * pitch);
    let mut info = 0u32;
    // The diagonal stays as it was until the end, since the other rows read it.
    let mut diagonal = F::new(0.0f32);
    let unrolled = comptime![n <= UNROLLED];
    let mut own = Array::<F>::new(comptime![n.min(UNROLLED)]);
    #[unroll(unrolled)]
    for j in 0..n {
        if is_used && row >= j {
            let theirs = (slot * n + j) * pitch;
            let mut entry = mean::<F>(tile[mine + j], tile[theirs + row]);
            let mut pivot = tile[theirs + j];
            #[unroll(unrolled)]
            for k in 0..j {
                let other = tile[theirs + k];
                let factor = if unrolled { own[k] } else { tile[mine + k] };
                entry = fma(-factor, other, entry);
                pivot = fma(-other, other, pivot);
            }
            info = judged::<F>(info, pivot, j);
            diagonal = pivot.sqrt();
            entry = Divisor::<F>::new(diagonal).divide(entry);
            if unrolled {
                own[j] = entry;
            }
            if row > j {
                tile[mine + j] = entry;
            }
        }
        sync_cube();
    }
    if is_used {
        tile[mine + row] = diagonal;
        if row == comptime![n - 1] {
            board[slot] = info;
            if first + slot < count {
                infos[first + slot] = info;
            }
        }
    }
    sync_cube();

    for at in range_stepped(unit, comptime![slots.count * n * n], UNITS) {
        let (line, col) = (at / n, at % n);
        if first + line / n < count {
            let entry = select(col > line % n, F::new(0.0f32), tile[line * pitch + col]);
            l[first * n * n + at] = select(board[line / n] != 0, F::cast_from(specials.nan), entry);
        }
    }
}
