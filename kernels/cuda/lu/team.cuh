// The threads and the shared memory of the on-chip kernel, and copies to and from it.
//
// GROUP threads work on one matrix. A team is what synchronizes: a warp with one or more groups, or
// a block that is one group. A team's matrices are neighbours, so it copies them together.
#pragma once
#include "lu/scalar.cuh"
#include "tile/copy.cuh"

constexpr int M = A_ROWS, N = A_COLS;
constexpr int TEAM = GROUP > WARP ? GROUP : WARP;
constexpr int SLOTS = TEAM / GROUP;                 // matrices a team
constexpr int LANES = GROUP < WARP ? GROUP : WARP;  // the part of a group that can shuffle
constexpr int STEPS = M < N ? M : N;
static_assert(GROUP <= WARP || TEAMS == 1, "a team of several warps uses the block's barrier");

// The widest access that all these lengths are multiples of.
template <class... Lengths>
constexpr int width_for(Lengths... lengths) {
  const int all = (WIDEST | ... | lengths);
  return all & -all;
}

// Division of an index into a tile, in one instruction. The compiler's own takes several.
template <u32 DIVISOR>
DEVICE u32 quotient(u32 index) {
  if constexpr ((DIVISOR & (DIVISOR - 1)) == 0) {
    return index / DIVISOR;
  } else {
    return __umulhi(index, 0xffffffffu / DIVISOR + 1);
  }
}

DEVICE void team_sync() {
  if constexpr (GROUP > WARP) {
    __syncthreads();
  } else {
    __syncwarp();
  }
}

DEVICE bool group_any(bool value) {
  if constexpr (GROUP > WARP) {
    return __syncthreads_or(value);
  } else {
    const u32 group = ALL_LANES >> (WARP - LANES) << (threadIdx.x % WARP / LANES * LANES);
    return __ballot_sync(ALL_LANES, value) & group;
  }
}

// Matrices in shared memory. The host pads rows and slots against bank conflicts.
template <class E, int ROWS_, int COLS_, int PITCH_, int STRIDE_>
struct Tile {
  using Element = E;
  static constexpr int ROWS = ROWS_, COLS = COLS_, PITCH = PITCH_, STRIDE = STRIDE_;
  static constexpr int WIDTH = width_for(PITCH, STRIDE);
  // Without gaps between its rows, a matrix is copied as if it were one row.
  static constexpr int COPY_WIDTH =
      PITCH == COLS ? width_for(ROWS * COLS, STRIDE) : width_for(COLS, WIDTH);
  E* data;

  DEVICE Tile slot(int s) const { return {data + s * STRIDE}; }
  DEVICE E& operator()(int row, int col) const { return data[row * PITCH + col]; }
  template <int W = WIDTH>
  DEVICE Pack<E, W>& pack(int row, int col) const {
    return reinterpret_cast<Pack<E, W>&>((*this)(row, col));
  }
};

// Where a slot's part of a strided operand starts, and how many of the tile's columns it has.
struct Place {
  u64 offset;
  int cols;
};

struct Team {
  int thread;  // within the team
  u64 first;   // the team's first unit of work: a matrix, or a chunk of its right sides
  int filled;  // slots that have one; the others compute on leftovers and store nothing
  Place* places;

  // Calls `visit(slot, row, col, index)` on every W-th of the entries that the slots hold in a
  // dense batch, in the order that coalesces.
  template <int ROWS, int COLS, int W, class Visit>
  DEVICE void each_dense(Visit visit) const {
    constexpr u32 ITEM = ROWS * COLS, ROUNDS = (SLOTS * ITEM / W + TEAM - 1) / TEAM;
    // If a round is whole rows, a thread keeps its column, and its addresses differ by constants.
    // If not, unrolling many would keep the load's indices in registers until the store.
    constexpr bool WHOLE_ROWS = TEAM * W % COLS == 0;
    constexpr u32 MOST = WHOLE_ROWS || GROUP == 1 ? 32 : 10;
#pragma unroll(ROUNDS <= MOST ? ROUNDS : ROUNDS <= 32 ? 4 : 8)
    for (u32 round = 0; round < ROUNDS; round++) {
      const u32 index = (round * TEAM + thread) * W;
      const u32 part = WHOLE_ROWS ? thread * W : index, lines = quotient<COLS>(part);
      const u32 line = lines + (WHOLE_ROWS ? round * (TEAM * W / COLS) : 0);
      const u32 slot = SLOTS > 1 ? quotient<ROWS>(line) : 0;
      if (index < (SLOTS > 1 ? filled : 1) * ITEM)
        visit(slot, line - slot * ROWS, part - lines * COLS, index);
    }
  }

  // Calls `visit(slot, row, col, offset)` on every entry of a strided batch, where `place(unit)`
  // locates a unit.
  template <int ROWS, int COLS, class Locate, class Visit>
  DEVICE void each_strided(u64 row_stride, u64 col_stride, Locate place, Visit visit) const {
    team_sync();
    if (thread < filled) places[thread] = place(first + thread);
    team_sync();
    const bool by_columns = row_stride < col_stride;
#pragma unroll 4
    for (u32 index = thread; index < filled * ROWS * COLS; index += TEAM) {
      const u32 slot = index / (ROWS * COLS), entry = index % (ROWS * COLS);
      const int row = by_columns ? entry % ROWS : entry / COLS;
      const int col = by_columns ? entry / ROWS : entry % COLS;
      const Place at = places[slot];
      if (col < at.cols) visit(slot, row, col, at.offset + row * row_stride + col * col_stride);
    }
  }

  // Starts copying the entries for which `wanted(row, col, width)` holds. `finish_loads` ends it.
  template <bool DENSE, class Tile, class E, class Locate, class Wanted>
  DEVICE void load(Tile tile, const View<E>& view, Locate place, Wanted wanted) const {
    constexpr int ROWS = Tile::ROWS, COLS = Tile::COLS, W = DENSE ? Tile::COPY_WIDTH : 1;
    const E* from = view.data + (DENSE ? first * (ROWS * COLS) : 0);
    const auto visit = [&](int slot, int row, int col, auto offset) {
      if (COLS % W != 0 || wanted(row, col, W))
        start_copy<W>(&tile.slot(slot)(row, col), from + offset);
    };
    if constexpr (DENSE) {
      each_dense<ROWS, COLS, W>(visit);
    } else {
      each_strided<ROWS, COLS>(view.row_stride, view.col_stride, place, visit);
    }
  }

  DEVICE void finish_loads() const {
    finish_copies();
    team_sync();
  }

  // Writes a dense batch, of which `get(slot, row, col)` gives W entries.
  template <int ROWS, int COLS, int W, class E, class Get>
  DEVICE void store(E* out, Get get) const {
    out += first * (ROWS * COLS);
    each_dense<ROWS, COLS, W>([&](int slot, int row, int col, u32 index) {
      const auto values = get(slot, row, col);
      Pack<E, W> stored;
#pragma unroll
      for (int w = 0; w < W; w++) stored.at[w] = E(values.at[w]);
      if constexpr (OUTPUTS_ALIGNED) {
        *reinterpret_cast<Pack<E, W>*>(out + index) = stored;
      } else {
#pragma unroll
        for (int w = 0; w < W; w++) out[index + w] = stored.at[w];
      }
    });
  }
};

using Matrix = Tile<T, M, N, A_PITCH, A_STRIDE>;
using Sides = Tile<T, N, SIDES, X_PITCH, X_STRIDE>;

// One word for each row of the factors: its pivot, and which row of the input it came from.
struct Records : Tile<u32, 1, M, M, (M | 1)> {
  static constexpr int BITS = 10;
  static constexpr u32 FIELD = (1 << BITS) - 1;
  static constexpr u32 BAD_PIVOT = 1u << 31;
  static_assert(M <= FIELD);

  DEVICE Records slot(int s) const { return {{data + s * STRIDE}}; }
  DEVICE int pivot(int k) const { return data[k] >> BITS & FIELD; }
  DEVICE int origin(int k) const { return data[k] & FIELD; }
};
