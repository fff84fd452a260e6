// A square of a matrix product in the registers of a block.
//
// Each entry takes its terms one after another, by fused multiply-adds onto its old value. So the
// bits of a factorization do not depend on how it is cut into panels and tiles.
#pragma once
#include "lu/large/window.cuh"

constexpr int TILE = 64, TILE_THREADS = 128;

// Rows of an odd number of packs, so that neighbouring rows start in different banks.
template <int ROWS, int COLS>
struct alignas(16) Staged {
  T at[ROWS][COLS + WIDEST];

  template <int W>
  DEVICE Pack<T, W>& pack(int i, int j) {
    return reinterpret_cast<Pack<T, W>&>(at[i][j]);
  }

  // Starts copying the entries for which `keep(row, col)` holds, and zeroes the others.
  template <class From, class Keep>
  DEVICE void load(From from, Keep keep) {
    constexpr int W = From::W, PACKS = COLS / W;
    // Eight lanes down a column fill a sector, and avoid bank conflicts.
    constexpr int DOWN = TILE_THREADS / PACKS, ACROSS = TILE_THREADS / 8;
    const auto column = [&](int i, int j, int step) {
      const auto* source = &from(i, j);
#pragma unroll 4
      for (int round = 0; round < ROWS / step; round++, i += step) {
        if (from.has(i, j) && keep(i, j)) {
          start_copy<W>(&at[i][j], source);
        } else {
          pack<W>(i, j) = {};
        }
        source += step * from.row_stride;
      }
    };
    if (from.lies_by_columns()) {
#pragma unroll 1
      for (int j = 0; j < COLS; j += ACROSS) column(threadIdx.x % 8, j + threadIdx.x / 8, 8);
    } else {
      column(threadIdx.x / PACKS, threadIdx.x % PACKS * W, DOWN);
    }
  }
};

// The terms that one round of a product takes.
constexpr int DEPTH = 128 / sizeof(T);

union Operands {
  struct {
    Staged<TILE, DEPTH> left;
    Staged<DEPTH, TILE> right;
  } rounds[2];
  Staged<TILE, TILE> triangle;
};

DEVICE Operands& operands() {
  __shared__ Operands memory;
  return memory;
}

// A thread owns eight rows and four columns, in packs of W, and ACROSS threads lie side by side.
// With four, a warp owns whole columns, as substitution needs; more coalesce better.
template <int ACROSS, int W>
struct Tile {
  static constexpr int HEIGHT = 8, WIDTH = 4, DOWN = TILE / HEIGHT;
  static_assert(DOWN * TILE / WIDTH == TILE_THREADS && WIDTH % W == 0);

  T at[HEIGHT][WIDTH];

  static DEVICE int down() { return threadIdx.x / ACROSS % DOWN; }
  static DEVICE int first_col() { return threadIdx.x / (ACROSS * DOWN) * (ACROSS * WIDTH); }
  static DEVICE int row(int i) { return down() + i * DOWN; }
  static DEVICE int col(int j) {
    return first_col() + (j / W * ACROSS + threadIdx.x % ACROSS) * W + j % W;
  }

  // Calls `visit(row, col, pack)` on this thread's packs.
  template <class Visit>
  DEVICE void each(Visit visit) {
#pragma unroll
    for (int i = 0; i < HEIGHT; i++) {
#pragma unroll
      for (int j = 0; j < WIDTH; j += W) {
        Pack<T, W> pack;
#pragma unroll
        for (int w = 0; w < W; w++) pack.at[w] = at[i][j + w];
        visit(row(i), col(j), pack);
#pragma unroll
        for (int w = 0; w < W; w++) at[i][j + w] = pack.at[w];
      }
    }
  }

  template <class From, class Keep = Everywhere>
  DEVICE void load(From from, Keep keep = {}) {
    each([&](int i, int j, Pack<T, W>& pack) {
      pack = from.has(i, j) && keep(i, j) ? from.get(i, j) : Pack<T, W>{};
    });
  }

  template <class To, class Keep = Everywhere>
  DEVICE void store(To to, Keep keep = {}) {
    each([&](int i, int j, Pack<T, W>& pack) {
      if (to.has(i, j) && keep(i, j)) to.set(i, j, pack);
    });
  }

  DEVICE void negate() {
    each([](int, int, Pack<T, W>& pack) {
      for (T& value : pack.at) value = -value;
    });
  }

  // Subtracts the product of the entries that `in_left(row, k)` and `in_right(k, col)` keep. Going
  // BACKWARD, it takes the last round of terms first, as back substitution comes to know them.
  template <bool BACKWARD = false, class Left, class Right, class InLeft = Everywhere,
            class InRight = Everywhere>
  DEVICE void subtract(Left left, Right right, InLeft in_left = {}, InRight in_right = {}) {
    const int terms = left.cols;
    const auto first = [&](int k) { return BACKWARD ? (terms - 1) / DEPTH * DEPTH - k : k; };
    // Each round fetches the next one's operands; the first does nothing else.
#pragma unroll 1
    for (int k = -DEPTH, side = 0; k < terms; k += DEPTH, side ^= 1) {
      if (k + DEPTH < terms) {
        const int next = first(k + DEPTH);
        auto& [a, b] = operands().rounds[side ^ 1];
        a.load(left.part(0, next, TILE, DEPTH), [&](int i, int j) { return in_left(i, next + j); });
        b.load(right.part(next, 0, DEPTH, TILE),
               [&](int i, int j) { return in_right(next + i, j); });
      }
      if (k >= 0 && first_col() < right.cols) {
        const int count = min(DEPTH, terms - first(k));
        left.rows <= DOWN ? subtract_round<1>(side, count) : subtract_round<HEIGHT>(side, count);
      }
      finish_copies();
      __syncthreads();
    }
  }

  // Replaces the tile by its solution with a triangle P of `t`.
  template <class P, class Triangle>
  DEVICE void solve(Triangle t, int cols) {
    static_assert(ACROSS * DOWN == WARP);
    auto& staged = operands().triangle;
    staged.load(t, Everywhere{});
    finish_copies();
    __syncthreads();
#pragma unroll
    for (int group = 0; group < HEIGHT; group++) {
      const int i = P::LOWER ? group : HEIGHT - 1 - group;
      const int count = first_col() < cols ? min(DOWN, t.rows - i * DOWN) : 0;
      const Divisor divide(P::UNIT ? T(1) : staged.at[row(i)][row(i)]);
#pragma unroll 1
      for (int step = 0; step < count; step++) {
        const int owner = P::LOWER ? step : count - 1 - step;
        T solved[WIDTH];
#pragma unroll
        for (int j = 0; j < WIDTH; j++) {
          solved[j] = __shfl_sync(ALL_LANES, P::UNIT ? at[i][j] : divide(at[i][j]),
                                  owner * ACROSS + threadIdx.x % ACROSS);
          if (!P::UNIT && down() == owner) at[i][j] = solved[j];
        }
#pragma unroll
        for (int r = P::LOWER ? i : 0; r < (P::LOWER ? HEIGHT : i + 1); r++) {
          const T entry = staged.at[row(r)][i * DOWN + owner];
          if (r == i && (P::LOWER ? down() <= owner : down() >= owner)) continue;
#pragma unroll
          for (int j = 0; j < WIDTH; j++) at[r][j] = fma(-entry, solved[j], at[r][j]);
        }
      }
    }
  }

 private:
  template <int ROWS>
  DEVICE void subtract_round(int side, int terms) {
    auto& [a, b] = operands().rounds[side];
#pragma unroll 1
    for (int k = 0; k < terms; k += WIDEST) {
      Pack<T, WIDEST> factors[ROWS];
#pragma unroll
      for (int i = 0; i < ROWS; i++) factors[i] = a.pack<WIDEST>(row(i), k);
#pragma unroll
      for (int s = 0; s < WIDEST; s++) {
#pragma unroll
        for (int j = 0; j < WIDTH; j += W) {
          const Pack<T, W> terms = b.pack<W>(k + s, col(j));
#pragma unroll
          for (int i = 0; i < ROWS; i++) {
#pragma unroll
            for (int w = 0; w < W; w++)
              at[i][j + w] = fma(-factors[i].at[s], terms.at[w], at[i][j + w]);
          }
        }
      }
    }
  }
};
