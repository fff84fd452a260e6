// Row swaps and substitution on a strip of right sides, in place in global memory.
//
// A block owns the strip, so blocks never wait for each other. A strip of TILE columns goes down a
// tile at a time; a single column takes dot products, since its time is that of reading the
// factors.
#pragma once
#include "lu/large/tile.cuh"
#include "lu/triangles.cuh"

// The pivots of the rows from `base` on. One outside the `rows` after it is taken as no swap.
struct Pivots {
  const u32* data;
  int count, base, rows;
  DEVICE int operator()(int k) const {
    const u32 pivot = data[k] - base;
    return pivot < rows ? pivot : k;
  }
};

// The first of the HEIGHT rows that substitution takes after `done` such runs of the n.
template <class P, int HEIGHT>
DEVICE int nth_top(int done, int n) {
  return (P::LOWER ? done : (n - 1) / HEIGHT - done) * HEIGHT;
}

template <int COLS, class Factors, class Sides>
struct Strip {
  static_assert(COLS == 1 || (COLS == TILE && THREADS == TILE_THREADS));
  Factors factors;
  Sides x;

  // A warp's width of swaps moves at most twice as many rows, which can all be in flight at once.
  template <bool UNDO>
  DEVICE void swap(Pivots pivots) const {
    constexpr int W = Sides::W, PACKS = COLS / W, MOVES = 2 * WARP;
    constexpr int STEP = THREADS / PACKS, OWNED = (MOVES + STEP - 1) / STEP;
    __shared__ int from[MOVES], to[MOVES];
    const int runs = (pivots.count + WARP - 1) / WARP, col = threadIdx.x % PACKS * W;
#pragma unroll 1
    for (int run = 0; run < runs; run++) {
      if (threadIdx.x < MOVES) {
        const int first = (UNDO ? runs - 1 - run : run) * WARP, own = first + threadIdx.x % WARP;
        const int pivot = own < pivots.count ? pivots(own) : own;
        int row = to[threadIdx.x] = threadIdx.x < WARP ? own : pivot;
#pragma unroll
        for (int step = 0; step < WARP; step++) {
          const int s = UNDO ? step : WARP - 1 - step, p = __shfl_sync(ALL_LANES, pivot, s);
          row = row == first + s ? p : row == p ? first + s : row;
        }
        from[threadIdx.x] = row;
      }
      __syncthreads();
      const auto each_move = [&](auto visit) {
#pragma unroll
        for (int r = 0; r < OWNED; r++) {
          const int move = threadIdx.x / PACKS + r * STEP;
          if (move < MOVES && col < x.cols && from[move] != to[move]) visit(r, move);
        }
        __syncthreads();
      };
      Pack<T, W> held[OWNED];
      each_move([&](int r, int move) { held[r] = x.get(from[move], col); });
      each_move([&](int r, int move) { x.set(to[move], col, held[r]); });
    }
  }

  template <class P>
  DEVICE void solve() const {
    if constexpr (P::FLIPPED) {
      substitute<P>(factors.transposed());
    } else {
      substitute<P>(factors);
    }
  }

 private:
  template <class P, class Triangle>
  DEVICE void substitute(Triangle t) const {
    constexpr int HEIGHT = COLS == 1 ? WARP : TILE;
    const int n = t.rows, blocks = (n + HEIGHT - 1) / HEIGHT;
#pragma unroll 1
    for (int block = 0; block < blocks; block++) {
      const int top = nth_top<P, HEIGHT>(block, n);
      const int first = P::LOWER ? 0 : min(top + HEIGHT, n), known = P::LOWER ? top : n - first;
      const auto beside = t.part(top, first, HEIGHT, known);
      const auto diagonal = t.part(top, top, HEIGHT, HEIGHT);
      const Sides solved = x.part(first, 0, known, COLS), own = x.part(top, 0, HEIGHT, COLS);
      if constexpr (COLS == 1) {
        substitute_column<P>(beside, diagonal, solved, own);
      } else {
        Tile<4, Sides::W> tile;
        tile.load(own);
        tile.template subtract<!P::LOWER>(beside, solved);
        tile.template solve<P>(diagonal, x.cols);
        tile.store(own);
      }
      __syncthreads();
    }
  }

  // Each row has a warp's width of partial sums. Lanes lie along whichever way is contiguous.
  template <class P, class Triangle>
  static DEVICE void substitute_column(Triangle beside, Triangle diagonal, Sides solved,
                                       Sides own) {
    constexpr int WARPS = THREADS / WARP, OWNED = WARP / WARPS, AHEAD = 64 / sizeof(T) / OWNED;
    __shared__ T sums[WARP][WARP + 1], corner[WARP][WARP + 1];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const bool by_columns = beside.lies_by_columns();
    const auto row = [&](int r) { return by_columns ? lane : warp + r * WARPS; };
    const auto col = [&](int r) { return by_columns ? warp + r * WARPS : lane; };
    T value = threadIdx.x < own.rows ? own(lane, 0) : T(0), sum[OWNED] = {};
#pragma unroll
    for (int r = 0; r < OWNED; r++) {
      if (diagonal.has(row(r), col(r)))
        start_copy<1>(&corner[row(r)][col(r)], &diagonal(row(r), col(r)));
    }
#pragma unroll 1
    for (int left = 0; left < beside.cols; left += AHEAD * WARP) {
      T entries[AHEAD][OWNED];
#pragma unroll
      for (int a = 0; a < AHEAD; a++) {
#pragma unroll
        for (int r = 0; r < OWNED; r++) {
          const int k = left + a * WARP + col(r);
          entries[a][r] = beside.has(row(r), k) ? T(beside(row(r), k)) : T(0);
        }
      }
#pragma unroll
      for (int a = 0; a < AHEAD; a++) {
#pragma unroll
        for (int r = 0; r < OWNED; r++) {
          const int k = left + a * WARP + col(r);
          sum[r] = fma(entries[a][r], k < solved.rows ? solved(k, 0) : T(0), sum[r]);
        }
      }
    }
#pragma unroll
    for (int r = 0; r < OWNED; r++) sums[row(r)][col(r)] = sum[r];
    finish_copies();
    __syncthreads();
    if (warp > 0) return;

    const int i = min(lane, own.rows - 1);
    T total = 0;
#pragma unroll
    for (int part = 0; part < WARP; part++) total += sums[lane][part];
    value -= total;
    const Divisor divide(P::UNIT ? T(1) : corner[i][i]);
#pragma unroll 8
    for (int step = 0; step < own.rows; step++) {
      const int k = P::LOWER ? step : own.rows - 1 - step;
      const T entry = corner[i][k];
      const T result = __shfl_sync(ALL_LANES, P::UNIT ? value : divide(value), k);
      if (lane == k) value = result;
      if (P::LOWER ? lane > k : lane < k) value = fma(-entry, result, value);
    }
    if (lane < own.rows) own(lane, 0) = value;
  }
};

template <int COLS, class Factors, class Sides>
DEVICE Strip<COLS, Factors, Sides> strip(Factors factors, Sides x) {
  return {factors, x};
}
