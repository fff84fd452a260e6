//! The search for a pivot. It compares bits, so that all units agree even if an entry is NaN.

use cubecl::prelude::*;

use super::regime::{FAN, Team, board_len, rounds};
use crate::tile::layout::small;
use crate::tile::number::{high_bits, is_double, low_bits};

/// A group's search. Each *part* of it, which can shuffle or else is all of it, finds its best row.
/// If there are several parts, one barrier then serves both the choice among them and the broadcast.
///
/// It first compares one *word* a row: the leading bits of the magnitude, and then the row's number.
/// Only if those bits leave a tie does it compare [`Bid`]s. The word of no row is zero.
#[derive(CubeType)]
pub(super) struct Search {
    board: Shared<[u32]>,
    /// The [`Field`]s of each part's best row, for even steps and for odd ones.
    claims: Shared<[u32]>,
}

#[cube]
impl Search {
    pub fn new(#[comptime] team: Team) -> Self {
        let board = comptime![board_len(team.units, team.group, team.shuffles)];
        Search {
            board: Shared::<[u32]>::new_slice(board),
            claims: Shared::<[u32]>::new_slice(comptime![team.claims()]),
        }
    }

    /// The best of the waiting rows of this unit's part, at step `k`.
    pub fn begin<F: Float>(
        &mut self,
        entries: &Array<F>,
        tags: &Array<u32>,
        waiting: &Array<bool>,
        lane: usize,
        k: usize,
        #[comptime] team: Team,
    ) -> usize {
        let owned = comptime![team.owned()];
        let (mut best, mut undecided) = (0u32, true.runtime());
        if team.shuffles {
            let mut words = Array::<u32>::new(owned);
            #[unroll]
            for r in 0..owned {
                let own = word(high_bits::<F>(entries[r]), (lane + r * team.group) as u32, team);
                words[r] = select(waiting[r], own, 0);
                best = max(best, words[r]);
            }
            #[unroll]
            for round in 0..comptime![rounds(team.lanes, 2)] {
                best = max(best, plane_shuffle_xor(best, comptime![1u32 << round]));
            }
            undecided = plane_any(is_tied(&words, best, owned, team));
        }
        if undecided {
            let mut bid = Bid::none();
            #[unroll]
            for r in 0..owned {
                bid.offer::<F>(entries[r], tags[r], waiting[r]);
            }
            bid.agree::<F>(&mut self.board, team.units, team.lanes, team.shuffles);
            best =
                select(bid.high < 0, 0, word(bid.high, bid.tag & comptime![team.origin()], team));
        }
        if comptime![team.parts() > 1] && lane.is_multiple_of(team.lanes) {
            self.claims[claim(UNIT_POS_X as usize, k, Field::Word, team)] = best;
        }
        row_of(best, team)
    }

    /// Called by the unit that holds that row.
    pub fn claim<F: Float>(&mut self, entry: F, tag: u32, k: usize, #[comptime] team: Team) {
        let unit = UNIT_POS_X as usize;
        self.claims[claim(unit, k, Field::Tag, team)] = tag;
        self.claims[claim(unit, k, Field::High, team)] = high_bits::<F>(entry) as u32;
        if is_double::<F>() {
            self.claims[claim(unit, k, Field::Low, team)] = low_bits::<F>(entry);
        }
    }

    /// After a barrier, the tag of the best of all parts' rows.
    pub fn finish<F: Float>(&self, slot: usize, k: usize, #[comptime] team: Team) -> u32 {
        let (parts, first) = (comptime![team.parts()], slot * team.group);
        let (mut words, mut best) = (Array::<u32>::new(parts), 0u32);
        #[unroll]
        for part in 0..parts {
            words[part] = self.claims[claim(first, k, Field::Word, team) + part];
            best = max(best, words[part]);
        }
        let mut tag =
            self.claims[claim(first + row_of(best, team) % team.group, k, Field::Tag, team)];
        if is_tied(&words, best, parts, team) {
            let mut bid = Bid::none();
            for unit in range_stepped(first, first + team.group, team.lanes) {
                if self.claims[claim(unit, k, Field::Word, team)] != 0 {
                    let mut low = 0u32;
                    if is_double::<F>() {
                        low = self.claims[claim(unit, k, Field::Low, team)];
                    }
                    let high = self.claims[claim(unit, k, Field::High, team)] as i32;
                    bid.take::<F>(high, low, self.claims[claim(unit, k, Field::Tag, team)]);
                }
            }
            tag = bid.tag;
        }
        tag
    }
}

/// A row's word, and its [`Bid`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Field {
    Word,
    High,
    Low,
    Tag,
}

/// Where a field of a unit's part lies.
#[cube]
fn claim(unit: usize, k: usize, #[comptime] field: Field, #[comptime] team: Team) -> usize {
    let parts = comptime![team.units / team.lanes];
    small(k % 2 * parts + unit / team.lanes) + comptime![2 * field as usize * parts]
}

#[cube]
fn word(magnitude: i32, row: u32, #[comptime] team: Team) -> u32 {
    ((u32::reinterpret(magnitude) << 1) | comptime![2 * team.origin() + 1]) ^ row
}

#[cube]
fn row_of(word: u32, #[comptime] team: Team) -> usize {
    ((word & comptime![team.origin()]) ^ comptime![team.origin()]) as usize
}

/// Whether another word has the magnitude of the best.
#[cube]
fn is_tied(words: &Array<u32>, best: u32, #[comptime] len: usize, #[comptime] team: Team) -> bool {
    let mut nearest = u32::MAX.runtime();
    #[unroll]
    for at in 0..len {
        // The best word itself wraps round.
        nearest = min(nearest, (words[at] ^ best) - 1);
    }
    nearest < comptime![team.origin()]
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
