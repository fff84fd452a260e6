// The threads that own one matrix. A lone thread keeps it in registers, so its loops are unrolled
// whole.
#pragma once
#include "orthogonal/job.cuh"

constexpr int M = MATRIX_ROWS, N = MATRIX_COLS, K = M < N ? M : N;
constexpr bool ALONE = TEAM == 1, HAS_V = TASK == SVD && VECTORS;
// The matrix has a column more. It ends as the eigenvectors, or from this column on as `Q` or `U`.
constexpr int SKIP = TASK == EIGH ? 0 : 1;

template <int DOWN, int ACROSS>
struct Matrix {
  T* at;
  DEVICE T& operator()(int i, int j) const { return at[i * DOWN + j * ACROSS]; }
  DEVICE Matrix<ACROSS, DOWN> transposed() const { return {at}; }
};

DEVICE int lane() { return threadIdx.x % TEAM; }

DEVICE void sync_team() {
  if constexpr (TEAM > WARP) {
    __syncthreads();
  } else if constexpr (!ALONE) {
    __syncwarp();
  }
}

// Calls `visit` with each number from `start` to before `end`.
template <int UNROLL = 1, class Visit>
DEVICE void each(int start, int end, Visit visit) {
  if constexpr (ALONE) {
#pragma unroll
    for (int i = 0; i <= (M > N ? M : N); i++) {
      if (i >= start && i < end) visit(i);
    }
  } else {
#pragma unroll UNROLL
    for (int i = start; i < end; i++) visit(i);
  }
}

// The same for this thread's share of them. The first threads take what is left, so warps idle
// whole.
template <class Visit>
DEVICE void share(int start, int end, Visit visit) {
  if constexpr (ALONE) {
    each(start, end, visit);
  } else {
#pragma unroll 1
    for (int i = start + lane(); i < end; i += TEAM) visit(i);
  }
}

// `x[at]`, for an index that the compiler does not know.
DEVICE T pick(const T* x, int at) {
  if constexpr (!ALONE) return x[at];
  T found = x[0];
  each(1, K, [&](int i) { found = i == at ? x[i] : found; });
  return found;
}

// The sum of `term` over those numbers, for every thread of the team. Each warp finds it by itself.
template <class Term>
DEVICE T total(int start, int end, Term term) {
  constexpr int SHARERS = TEAM < WARP ? TEAM : WARP;
  T sum = 0;
  if constexpr (ALONE) {
    each(start, end, [&](int i) { sum += term(i); });
  } else {
#pragma unroll 1
    for (int i = start + lane() % SHARERS; i < end; i += SHARERS) sum += term(i);
  }
  return across<SHARERS>(sum, plus);
}
