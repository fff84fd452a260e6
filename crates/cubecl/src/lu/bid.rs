//! The search for a pivot. It compares bits, so that all units agree even if an entry is NaN.

use cubecl::prelude::*;

use super::regime::{FAN, Team, rounds};
use crate::tile::number::{high_bits, is_double, low_bits};

/// The tag of the best bid among the waiting rows of a team's group. See [`Bid::agree`].
///
/// Where the group can shuffle, it first compares one word a row: the leading bits of the magnitude,
/// and then the tag. Only if those bits leave a tie in some group of the plane does it compare all.
#[cube]
pub(super) fn winner<F: Float>(
    entries: &Array<F>,
    tags: &Array<u32>,
    waiting: &Array<bool>,
    board: &mut Shared<[u32]>,
    #[comptime] team: Team,
) -> u32 {
    let owned = comptime![team.rows.div_ceil(team.group)];
    let mut tag = 0u32;
    let mut undecided = true.runtime();
    if team.shuffles {
        let mask = comptime![(1u32 << (2 * team.origin_bits())) - 1];
        let mut words = Array::<u32>::new(owned);
        let mut best = 0u32;
        #[unroll]
        for r in 0..owned {
            let magnitude = u32::reinterpret(high_bits::<F>(entries[r])) << 1;
            words[r] = select(waiting[r], (magnitude | mask) ^ tags[r], 0);
            best = max(best, words[r]);
        }
        #[unroll]
        for round in 0..comptime![rounds(team.group, 2)] {
            best = max(best, plane_shuffle_xor(best, comptime![1u32 << round]));
        }
        let mut tied = false;
        #[unroll]
        for r in 0..owned {
            let (rival, level) = (words[r] != best, (words[r] ^ best) <= mask);
            tied = tied || (rival && level);
        }
        tag = (best & mask) ^ mask;
        undecided = plane_any(tied);
    }
    if undecided {
        let mut bid = Bid::none();
        #[unroll]
        for r in 0..owned {
            bid.offer::<F>(entries[r], tags[r], waiting[r]);
        }
        bid.agree::<F>(board, team.units, team.group, team.shuffles);
        tag = bid.tag;
    }
    tag
}

/// A row's claim to be the pivot row. The largest magnitude wins, and among equals the lowest tag.
#[derive(CubeType)]
pub(super) struct Bid {
    high: i32,
    low: u32,
    pub tag: u32,
}

#[cube]
impl Bid {
    /// A bid that loses to every row's.
    pub fn none() -> Self {
        Bid { high: -1, low: 0, tag: 0 }
    }

    /// Takes an entry's bid, if it is `valid` and better.
    pub fn offer<F: Float>(&mut self, entry: F, tag: u32, valid: bool) {
        let high = select(valid, high_bits::<F>(entry), -1);
        self.take::<F>(high, low_bits::<F>(entry), tag);
    }

    fn take<F: Float>(&mut self, high: i32, low: u32, tag: u32) {
        let mut wins = tag < self.tag;
        if is_double::<F>() {
            wins = low > self.low || (low == self.low && wins);
        }
        wins = high > self.high || (high == self.high && wins);
        self.high = select(wins, high, self.high);
        self.low = select(wins, low, self.low);
        self.tag = select(wins, tag, self.tag);
    }

    /// Leaves each of `group` neighbouring units with the best of their bids. Every unit of the cube
    /// calls it, and passes a barrier before it calls it again.
    pub fn agree<F: Float>(
        &mut self,
        board: &mut Shared<[u32]>,
        #[comptime] units: usize,
        #[comptime] group: usize,
        #[comptime] shuffles: bool,
    ) {
        if shuffles {
            #[unroll]
            for round in 0..comptime![rounds(group, 2)] {
                let mask = comptime![1u32 << round];
                let mut low = 0u32;
                if is_double::<F>() {
                    low = plane_shuffle_xor(self.low, mask);
                }
                let (high, tag) =
                    (plane_shuffle_xor(self.high, mask), plane_shuffle_xor(self.tag, mask));
                self.take::<F>(high, low, tag);
            }
        } else {
            let unit = UNIT_POS_X as usize;
            #[unroll]
            for round in 0..comptime![rounds(group, FAN)] {
                let (start, reach) =
                    (comptime![3 * units * round], comptime![FAN.pow(round as u32)]);
                board[start + unit] = u32::reinterpret(self.high);
                board[start + units + unit] = self.tag;
                if is_double::<F>() {
                    board[start + 2 * units + unit] = self.low;
                }
                sync_cube();
                #[unroll]
                for other in 1..comptime![FAN.min(group / reach)] {
                    let at = start + (unit ^ (other * reach));
                    let mut low = 0u32;
                    if is_double::<F>() {
                        low = board[at + 2 * units];
                    }
                    self.take::<F>(i32::reinterpret(board[at]), low, board[at + units]);
                }
            }
        }
    }
}
