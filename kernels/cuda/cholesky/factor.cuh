// L of a matrix on chip, in place, by panels of columns from the left. In a team a thread owns a
// row. Each thread factors a panel's corner for itself, so that a panel takes three barriers.
#pragma once
#include "cholesky/job.cuh"
#include "tile/staged.cuh"

// The corners' work grows with a panel's width, and a team within a warp has cheap barriers.
constexpr int PANEL = TEAM <= WARP ? 4 : 8;

DEVICE void sync_team() {
  if constexpr (TEAM > WARP) {
    __syncthreads();
  } else if constexpr (TEAM > 1) {
    __syncwarp();
  }
}

// A pivot's square root, and division by it. Each takes one correction, and is then exact whenever
// it can be. A root and its reciprocal are both normal, so neither needs `Divisor`'s scaling.
struct Root {
  T value, inverse;

  Root() = default;
  DEVICE explicit Root(T pivot) : inverse(rsqrt(pivot)) {
    const T guess = pivot * inverse;
    value = fma(fma(-guess, guess, pivot), T(0.5) * inverse, guess);
  }

  DEVICE T operator()(T x) const {
    const T q = x * inverse;
    return fma(fma(-q, value, x), inverse, q);
  }
};

template <class Tile>
struct Factoring {
  static constexpr int N = Tile::ROWS, PITCH = Tile::PITCH, PACK = Tile::PACK;
  T* l;
  int row;
  u32 info = 0;  // known to the last row's thread

  template <int W>
  DEVICE void read(int i, int j, T (&to)[W]) const {
#pragma unroll
    for (int w = 0; w < W; w += PACK) read_pack<PACK>(l + i * PITCH + j + w, to + w);
  }

  template <int W>
  DEVICE void write(int i, int j, const T (&from)[W]) const {
#pragma unroll
    for (int w = 0; w < W; w += PACK) write_pack<PACK>(from + w, l + i * PITCH + j + w);
  }

  // Factors the lower triangle of a corner that begins at row `start`.
  template <int W>
  DEVICE void factor_corner(T (&corner)[W][W], Root (&by)[W], int start) {
#pragma unroll
    for (int j = 0; j < W; j++) {
      const T pivot = corner[j][j];
      if (info == 0 && !(pivot > 0 && is_finite(pivot))) info = start + j + 1;
      by[j] = Root(pivot);
      corner[j][j] = by[j].value;
#pragma unroll
      for (int i = j + 1; i < W; i++) {
        corner[i][j] = by[j](corner[i][j]);
#pragma unroll
        for (int k = j + 1; k <= i; k++)
          corner[i][k] = fma(-corner[i][j], corner[k][j], corner[i][k]);
      }
    }
  }

  DEVICE void alone() {
    T corner[N][N];
    Root by[N];
#pragma unroll
    for (int i = 0; i < N; i++) read(i, 0, corner[i]);
#pragma unroll
    for (int i = 0; i < N; i++) {
#pragma unroll
      for (int j = 0; j < i; j++) {
        if (BOTH_TRIANGLES) corner[i][j] = mean(corner[i][j], corner[j][i]);
        corner[j][i] = 0;
      }
    }
    factor_corner(corner, by, 0);
#pragma unroll
    for (int i = 0; i < N; i++) write(i, 0, corner[i]);
  }

  template <int W>
  DEVICE void panel(int start) {
    const bool active = row >= start && row < N;
    T own[W] = {};
    if (active) {
      read(row, start, own);
#pragma unroll
      for (int j = 0; j < W && BOTH_TRIANGLES; j++) {
        own[j] = mean(own[j], l[min(start + j, row) * PITCH + row]);
      }
#pragma unroll 1
      for (int k = 0; k < start; k += PANEL) {
        T mine[PANEL];
        read(row, k, mine);
#pragma unroll
        for (int j = 0; j < W; j++) {
          T theirs[PANEL];
          read(start + j, k, theirs);
#pragma unroll
          for (int p = 0; p < PANEL; p++) own[j] = fma(-mine[p], theirs[p], own[j]);
        }
      }
      // Only the lower triangle: other threads are reading the upper.
#pragma unroll
      for (int j = 0; j < W; j++) {
        if (row < start + W && start + j <= row) l[row * PITCH + start + j] = own[j];
      }
    }
    sync_team();
    if (active) {
      T corner[W][W];
      Root by[W];
#pragma unroll
      for (int i = 0; i < W; i++) read(start + i, start, corner[i]);
      factor_corner(corner, by, start);
#pragma unroll
      for (int j = 0; j < W; j++) {
        own[j] = start + j < row ? by[j](own[j]) : start + j == row ? corner[j][j] : 0;
#pragma unroll
        for (int k = j + 1; k < W; k++) own[k] = fma(-own[j], corner[k][j], own[k]);
      }
    }
    sync_team();
    if (row < N) write(row, start, own);
    sync_team();
  }

  // Returns info to all the team, through `board`. A matrix that fails becomes NaN.
  DEVICE u32 run(u32& board) {
    if constexpr (TEAM == 1) {
      alone();
    } else {
#pragma unroll 1
      for (int start = 0; start + PANEL <= N; start += PANEL) panel<PANEL>(start);
      if constexpr (N % PANEL > 0) panel<N % PANEL>(N - N % PANEL);
      if (row == N - 1) board = info;
      sync_team();
      info = board;
    }
#pragma unroll 1
    for (int at = row; info != 0 && at < N * PITCH; at += TEAM) l[at] = not_a_number<T>();
    sync_team();
    return info;
  }
};
