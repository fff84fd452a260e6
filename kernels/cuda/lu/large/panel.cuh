// LU of a panel of up to WIDTH columns, held on chip by one block or by a cluster of them.
//
// A thread owns OWNED rows, and eliminates them as `Elimination` in factor.cuh does: rows stay in
// its registers, a tag tracks where the swaps would have put each, and finished entries and the
// pivot row pass through a tile in shared memory. But the number of rows is only known at launch.
#pragma once
#include "lu/large/mailbox.cuh"
#include "lu/large/window.cuh"

constexpr int W = WIDEST, PACKS = WIDTH / W, PITCH = WIDTH + GAP;
// A tag is a row's position, above its place in the tile of its block.
constexpr int PLACE_BITS = 12;
constexpr u32 PLACE = (1 << PLACE_BITS) - 1;
static_assert(PACKS % 2 == 0 && GAP % W == 0 && THREADS * OWNED <= PLACE + 1);

struct Shared {
  Bid bids[2][THREADS / WARP];
  u32 pivots[WIDTH];
  Mailbox<PACKS> mailbox;
};

struct Panel {
  Shared& shared;
  T* tile;
  int threads;  // the first of the block, which hold the rows
  int steps;
  int top, height;  // the rows of this block
  int first_zero = -1;
  Pack<T, W> a[OWNED][PACKS];
  u32 tag[OWNED];

  DEVICE int place(int r) const { return threadIdx.x + r * threads; }
  DEVICE Pack<T, W>* packs(int row, int col) const {
    return reinterpret_cast<Pack<T, W>*>(tile + row * PITCH + col);
  }
  DEVICE u32& position(int row) const { return *reinterpret_cast<u32*>(packs(row, WIDTH)); }
  DEVICE bool waiting(int r, int k) const {
    return place(r) < height && tag[r] >= u32(k) << PLACE_BITS;
  }

  // Calls `visit(row, col)` on this block's packs of the panel, in the order that coalesces.
  template <class Visit>
  DEVICE void each(Visit visit) const {
    constexpr int ACROSS = WIDTH / PACK;
    const int col = threadIdx.x % ACROSS * PACK;
#pragma unroll 4
    for (int row = threadIdx.x / ACROSS; row < height && col < steps; row += blockDim.x / ACROSS)
      visit(row, col);
  }

  DEVICE void load(Window<T, PACK> panel) const {
    each([&](int row, int col) {
      start_copy<PACK>(tile + row * PITCH + col, &panel(top + row, col));
    });
    finish_copies();
    __syncthreads();
  }

  // Leaves each row where it was in the tile, beside its position.
  DEVICE void factor() {
    if (threadIdx.x < threads) {
      // Columns outside the panel hold leftovers, which reach nothing inside it.
#pragma unroll
      for (int r = 0; r < OWNED; r++) {
        tag[r] = (top + place(r)) << PLACE_BITS | place(r);
#pragma unroll
        for (int p = 0; p < PACKS; p++)
          a[r][p] = place(r) < height ? packs(place(r), 0)[p] : Pack<T, W>{};
      }
      phase<PACKS>();
    } else if (threads > WARP) {
      for (int k = 0; k < steps; k++) sync();
    }
    __syncthreads();
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      if (threadIdx.x < threads && place(r) < height) position(place(r)) = tag[r] >> PLACE_BITS;
    }
    __syncthreads();
  }

  DEVICE void store(Window<T, PACK> panel) const {
    each([&](int row, int col) {
      panel.set(position(row), col, reinterpret_cast<Pack<T, PACK>&>(tile[row * PITCH + col]));
    });
  }

  // The block's barrier, at which warps may arrive from different places. Those without rows take
  // part too, since racecheck cannot follow a barrier of only some warps.
  static DEVICE void sync() { asm volatile("bar.sync 0;" ::: "memory"); }

  // Two packs of columns share one loop body. In its second turn the last of the HELD packs is
  // dead, and passes through the padding of the tile's rows.
  template <int HELD>
  DEVICE void phase() {
    constexpr int START = WIDTH - HELD * W;
#pragma unroll 1
    for (int first = START; first < START + 2 * W; first += W) {
#pragma unroll
      for (int s = 0; s < W; s++) {
        if (first + s >= steps) return;
        step<HELD>(first, s);
      }
    }
    if constexpr (HELD > 2) phase<HELD - 2>();
  }

  // Eliminates column `first + s`, which is entry `s` of pack 0.
  template <int HELD>
  DEVICE void step(int first, int s) {
    const int k = first + s;
    Bid bid = choose(k, s);
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      if (tag[r] != bid.tag()) continue;
#pragma unroll
      for (int p = 0; p < HELD; p++) packs(place(r), first)[p] = a[r][p];
    }
    bid = agree(bid, s);
    const Pack<T, W>* upper = packs(bid.rank == 0 ? 0 : bid.tag() & PLACE, first);
    if constexpr (CLUSTER > 1) {
      const auto& message = shared.mailbox.exchange<HELD>(s % 2, bid, upper);
      bid = message.bid, upper = message.row;
    }
    const u32 from = bid.tag() >> PLACE_BITS;
    if (threadIdx.x == 0) shared.pivots[k] = from;

    const Pack<T, W> head = upper[0];
    if (head.at[s] == 0 && first_zero < 0) first_zero = k;
    const Divisor divide = pivot_divisor(head.at[s]);
    T factor[OWNED];
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      const u32 old = tag[r] >> PLACE_BITS;
      tag[r] = (old == from ? k : old == k ? from : old) << PLACE_BITS | place(r);
      T(&own)[W] = a[r][0].at;
      factor[r] = own[s] = divide(own[s]);
#pragma unroll
      for (int w = s + 1; w < W; w++) own[w] = fma(-factor[r], head.at[w], own[w]);
      if ((s == W - 1 || k == steps - 1) && waiting(r, k + 1)) *packs(place(r), first) = a[r][0];
    }
    const int shift = s == W - 1;
#pragma unroll
    for (int p = 1; p < HELD; p++) {
      const Pack<T, W> u = upper[p];
#pragma unroll
      for (int r = 0; r < OWNED; r++) {
#pragma unroll
        for (int w = 0; w < W; w++) a[r][p - shift].at[w] = fma(-factor[r], u.at[w], a[r][p].at[w]);
      }
    }
  }

  // The best row within this warp.
  DEVICE Bid choose(int k, int s) const {
    Bid bid = Bid::none();
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      const T entry = SOURCE == PIVOTED ? a[r][0].at[s] : T(0);
      const Bid own = waiting(r, k) ? Bid::of(entry, tag[r]) : Bid::none();
      bid = r == 0 ? own : Bid::best(bid, own);
    }
    return bid.best_across<WARP>();
  }

  // The best row within this block, once every warp has written its own.
  DEVICE Bid agree(Bid bid, int s) const {
    const int lane = threadIdx.x % WARP;
    if (threads == WARP) return __syncwarp(), bid;
    if (lane == 0) shared.bids[s % 2][threadIdx.x / WARP] = bid;
    sync();
    return shared.bids[s % 2][min(lane, threads / WARP - 1)].best_across<WARP>();
  }
};
