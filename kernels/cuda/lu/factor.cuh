// LU of a matrix in shared memory, computed in registers.
#pragma once
#include "lu/team.cuh"

// `x - factor * u`. In a matrix of 2 by 2 it is zero if the rounded product is `x`: the fused
// operation would keep the factor's rounding error, and miss [[1, 2], [3, 6]].
DEVICE T eliminated(T x, T factor, T u) {
  return M == 2 && N == 2 && factor * u == x ? x - x : fma(-factor, u, x);
}

// One thread holds the whole matrix and swaps rows by selects. The tile ends in pivoted order.
DEVICE void factor_alone(Matrix tile, Records records) {
  constexpr int W = Matrix::COPY_WIDTH;
  static_assert(GROUP > 1 || Matrix::PITCH == N);
  Pack<T, W> packs[M * N / W];
  const auto a = [&](int i, int j) -> T& { return packs[(i * N + j) / W].at[(i * N + j) % W]; };
#pragma unroll
  for (int e = 0; e < M * N; e += W) packs[e / W] = tile.pack<W>(0, e);
#pragma unroll
  for (int k = 0; k < STEPS; k++) {
    int p = k;
    if constexpr (SOURCE == PIVOTED) {
      T largest = fabs(a(k, k));
#pragma unroll
      for (int i = k + 1; i < M; i++) {
        if (fabs(a(i, k)) > largest) largest = fabs(a(i, k)), p = i;
      }
#pragma unroll
      for (int i = k + 1; i < M; i++) {
#pragma unroll
        for (int j = 0; j < N; j++) {
          const T upper = a(k, j), lower = a(i, j);
          a(k, j) = p == i ? lower : upper;
          a(i, j) = p == i ? upper : lower;
        }
      }
    }
    records.data[k] = p << Records::BITS;
    const Divisor divide = pivot_divisor(a(k, k));
#pragma unroll
    for (int i = k + 1; i < M; i++) {
      a(i, k) = divide(a(i, k));
#pragma unroll
      for (int j = k + 1; j < N; j++) a(i, j) = eliminated(a(i, j), a(i, k), a(k, j));
    }
  }
#pragma unroll
  for (int e = 0; e < M * N; e += W) tile.pack<W>(0, e) = packs[e / W];
}

// Each thread of a group holds OWNED rows, which never move: a row's tag tracks the position that
// the swaps would have given it. A finished entry goes to the tile, where it came from. That is
// also how the pivot row reaches the other threads.
//
// Registers hold only the unfinished columns, and shift left by one pack after each pack of steps.
// So one loop body serves a PHASE of columns, which keeps the code within the instruction cache.
struct Elimination {
  static constexpr int OWNED = (M + GROUP - 1) / GROUP;
  static constexpr int W = WIDEST, PACKS = (N + W - 1) / W;
  static constexpr int POSITION = 2 * Records::BITS;  // a tag is a record below this bit
  static_assert(GROUP == 1 || (Matrix::WIDTH == W && PHASE % W == 0));

  Matrix tile;
  int lane;
  Bid* bids;  // two for each warp, if the group has several
  Pack<T, W> a[OWNED][PACKS];
  u32 tag[OWNED];

  DEVICE int row(int r) const { return lane + r * GROUP; }
  DEVICE bool exists(int r) const { return (r + 1) * GROUP <= M || row(r) < M; }
  DEVICE bool waiting(int r, int k) const { return exists(r) && tag[r] >= u32(k) << POSITION; }

  DEVICE void run(Records records) {
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      tag[r] = row(r) << POSITION | row(r);
#pragma unroll
      for (int p = 0; p < PACKS; p++)
        a[r][p] = exists(r) ? tile.pack<W>(row(r), p * W) : Pack<T, W>{};
    }
    phase<0>();
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      if (exists(r)) records.data[tag[r] >> POSITION] = tag[r];
    }
  }

  template <int START>
  DEVICE void phase() {
    constexpr int END = START + PHASE < STEPS ? START + PHASE : STEPS;
#pragma unroll 1
    for (int first = START; first < END; first += W) {
#pragma unroll
      for (int s = 0; s < W; s++) {
        if (END % W == 0 || first + s < END) step<START, END>(first, s);
      }
    }
    if constexpr (END < STEPS) phase<END>();
  }

  // Eliminates column `first + s`, which is entry `s` of pack 0.
  template <int START, int END>
  DEVICE void step(int first, int s) {
    constexpr int HELD = PACKS - START / W, ALWAYS_LIVE = PACKS - (END - 1) / W;
    const auto live = [&](int p) { return p < ALWAYS_LIVE || first + p * W < N; };
    const int k = first + s;

    Bid bid = choose(k, s);
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      if (tag[r] != bid.tag()) continue;
      Pack<T, W>* const published = &tile.pack<W>(row(r), first);
#pragma unroll
      for (int p = 0; p < HELD; p++) {
        if (live(p)) published[p] = a[r][p];
      }
    }
    const u32 winner = agree(bid, s), from = winner >> POSITION;
    const int source = winner & Records::FIELD;
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      const u32 moved = tag[r] >> POSITION == k ? from << POSITION | row(r) : tag[r];
      tag[r] = tag[r] == winner ? k << POSITION | from << Records::BITS | source : moved;
    }

    // Finished rows are updated too: it is cheaper than a mask, and they are never read again.
    const Pack<T, W>* const upper = &tile.pack<W>(source, first);
    const Pack<T, W> head = upper[0];
    const Divisor divide = pivot_divisor(head.at[s]);
    T factor[OWNED];
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      T(&own)[W] = a[r][0].at;
      factor[r] = own[s] = divide(own[s]);
#pragma unroll
      for (int w = s + 1; w < W; w++) own[w] = eliminated(own[w], factor[r], head.at[w]);
      const bool last = s == W - 1 || (END % W != 0 && k == END - 1);
      if (last && waiting(r, k + 1)) tile.pack<W>(row(r), first) = a[r][0];
    }
    const int shift = s == W - 1;
#pragma unroll
    for (int p = 1; p < HELD; p++) {
      // A dead pack rereads the head, which keeps the loop free of branches.
      const Pack<T, W> u = upper[live(p) ? p : 0];
#pragma unroll
      for (int r = 0; r < OWNED; r++) {
#pragma unroll
        for (int w = 0; w < W; w++) a[r][p - shift].at[w] = fma(-factor[r], u.at[w], a[r][p].at[w]);
      }
    }
  }

  // The best row within this warp.
  DEVICE Bid choose(int k, int s) const {
    if constexpr (SOURCE == UNPIVOTED) return Bid::of(T(0), k << POSITION | k);
    Bid bid = Bid::none();
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      const Bid own = waiting(r, k) ? Bid::of(a[r][0].at[s], tag[r]) : Bid::none();
      bid = r == 0 ? own : Bid::best(bid, own);
    }
    return bid.best_across<LANES>();
  }

  // Waits for the rows and returns the winner's tag. Every warp has written its own best row, so
  // one barrier serves both the choice among warps and the broadcast.
  DEVICE u32 agree(Bid bid, int s) const {
    constexpr int WARPS = SOURCE == PIVOTED ? TEAM / WARP : 1;
    Bid* const round = bids + s % 2 * WARPS;
    if (WARPS > 1 && lane % WARP == 0) round[lane / WARP] = bid;
    team_sync();
    if constexpr (WARPS > 1) {
      bid = round[0];
#pragma unroll
      for (int warp = 1; warp < WARPS; warp++) bid = Bid::best(bid, round[warp]);
    }
    return bid.tag();
  }
};

// Moves the rows that `Elimination` left in place into pivoted order.
DEVICE void sort_rows(Matrix tile, Records records, int lane) {
  constexpr int OWNED = Elimination::OWNED, W = Elimination::W, PACKS = Elimination::PACKS;
  Pack<T, W> rows[OWNED][PACKS];
#pragma unroll
  for (int r = 0; r < OWNED; r++) {
    const int origin = records.origin(min(lane + r * GROUP, M - 1));
#pragma unroll
    for (int p = 0; p < PACKS; p++) rows[r][p] = tile.pack<W>(origin, p * W);
  }
  team_sync();
#pragma unroll
  for (int r = 0; r < OWNED; r++) {
    if (lane + r * GROUP >= M) continue;
#pragma unroll
    for (int p = 0; p < PACKS; p++) tile.pack<W>(lane + r * GROUP, p * W) = rows[r][p];
  }
  team_sync();
}
