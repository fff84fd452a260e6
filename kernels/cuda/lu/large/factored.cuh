// One item's stored factors or triangle, as the kernels that apply them see it.
#pragma once
#include "lu/diagonal.cuh"
#include "lu/large/strip.cuh"

struct Factored {
  int n;
  Window<const TypeOf<A_TYPE>, A_PACK> a;
  Pivots pivots;
  Health health{NONE, 0};

  // Every thread of the block must take part.
  DEVICE Factored(const Arguments& job, u64 item)
      : n(min(job.rows, job.cols)),
        a(input<A_PACK>(job.a, item, n, 0, n)),
        pivots{job.pivots.data + job.pivots.batch.offset(item), n, 0, n} {
    if constexpr (!IS_UNIT) health = examine<WARP>(entries(), n, threadIdx.x % WARP);
    if constexpr (SOURCE == FACTORS && TASK != INFO) {
      bool bad = false;
      for (int k = threadIdx.x; k < n; k += THREADS) bad |= pivots.data[k] >= n;
      health.broken |= __syncthreads_or(bad) != 0;
    }
  }

  struct Entries {
    decltype(Factored::a) a;
    DEVICE T operator()(int i, int j) const { return T(a(i, j)); }
  };
  DEVICE Entries entries() const { return {a}; }

  DEVICE Product determinant() const {
    return nonzero_determinant<WARP>(entries(), pivots, n, threadIdx.x % WARP);
  }
};

// Sets each entry of a strip of COLS columns to `value(row, col)`.
template <int COLS, class Sides, class Value>
DEVICE void fill(Sides x, Value value) {
  constexpr int STEP = THREADS / COLS, AHEAD = 8;
  const int col = threadIdx.x % COLS;
  for (int top = threadIdx.x / COLS; col < x.cols && top < x.rows; top += AHEAD * STEP) {
    T values[AHEAD];
#pragma unroll
    for (int a = 0; a < AHEAD; a++) values[a] = value(min(top + a * STEP, x.rows - 1), col);
#pragma unroll
    for (int a = 0; a < AHEAD; a++) {
      if (top + a * STEP < x.rows) x(top + a * STEP, col) = values[a];
    }
  }
  __syncthreads();
}
