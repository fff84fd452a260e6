//! The search for a pivot. It compares bits, so that all units agree even if an entry is NaN.

use cubecl::prelude::*;

use crate::number::{high_bits, is_double, low_bits};

/// The bids that a unit reads in one round through shared memory.
const FAN: usize = 8;

fn rounds(group: usize, radix: usize) -> usize {
    group.ilog2().div_ceil(radix.ilog2()) as usize
}

/// The words of shared memory that [`Bid::agree`] needs.
pub(super) fn board_len(units: usize, group: usize, shuffles: bool) -> usize {
    if shuffles { 1 } else { (3 * units * rounds(group, FAN)).max(1) }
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
            wins = select(low == self.low, wins, low > self.low);
        }
        wins = select(high == self.high, wins, high > self.high);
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
