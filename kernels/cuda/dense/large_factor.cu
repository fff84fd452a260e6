// LU of matrices too large for shared memory.
//
// A block owns a matrix, and factors it in place in the output, a PANEL of columns at a time. A
// thread owns rows of the panel while it is factored, and a column of the rest while that is
// updated.
#include "dense/diagonal.cuh"

constexpr int PANEL = 16, WARPS = THREADS / WARP;

struct Factorization {
  T* data;
  i64 m, n;
  u32* pivots;

  DEVICE T& operator()(i64 i, i64 j) const { return data[i * n + j]; }

  DEVICE i64 choose_pivot(i64 k) const {
    __shared__ Bid bids[WARPS];
    Bid bid = Bid::none();
    for (i64 i = k + threadIdx.x; i < m; i += THREADS)
      bid = Bid::best(bid, Bid::of((*this)(i, k), i));
    bid = bid.best_across<WARP>();
    if (threadIdx.x % WARP == 0) bids[threadIdx.x / WARP] = bid;
    __syncthreads();
    return bids[threadIdx.x % WARPS].best_across<WARPS>().tag();
  }

  DEVICE void factor_panel(i64 start, i64 end) const {
    const auto& a = *this;
    for (i64 k = start; k < end; k++) {
      const i64 p = SOURCE == PIVOTED ? choose_pivot(k) : k;
      if (threadIdx.x == 0) pivots[k] = p;
      for (i64 j = threadIdx.x; p != k && j < n; j += THREADS) {
        const T upper = a(k, j), lower = a(p, j);
        a(k, j) = lower, a(p, j) = upper;
      }
      __syncthreads();
      const Divisor divide = pivot_divisor(a(k, k));
      for (i64 i = k + 1 + threadIdx.x; i < m; i += THREADS) {
        const T factor = a(i, k) = divide(a(i, k));
        for (i64 j = k + 1; j < end; j++) a(i, j) = fma(-factor, a(k, j), a(i, j));
      }
      __syncthreads();
    }
  }

  // U01 = L00^-1 A01.
  DEVICE void solve_beside(i64 start, i64 end) const {
    const auto& a = *this;
    for (i64 j = end + threadIdx.x; j < n; j += THREADS) {
      for (i64 i = start + 1; i < end; i++) {
        T sum = a(i, j);
        for (i64 k = start; k < i; k++) sum = fma(-a(i, k), a(k, j), sum);
        a(i, j) = sum;
      }
    }
    __syncthreads();
  }

  // A11 -= L10 U01. Only the last panel can be narrower, and nothing lies beyond its corner.
  DEVICE void update_rest(i64 start, i64 end) const {
    const auto& a = *this;
    for (i64 j = end + threadIdx.x % WARP; end < m && j < n; j += WARP) {
      T u[PANEL];
#pragma unroll
      for (int k = 0; k < PANEL; k++) u[k] = a(start + k, j);
      for (i64 i = end + threadIdx.x / WARP; i < m; i += WARPS) {
        T sum = a(i, j);
#pragma unroll
        for (int k = 0; k < PANEL; k++) sum = fma(-a(i, start + k), u[k], sum);
        a(i, j) = sum;
      }
    }
    __syncthreads();
  }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    dense_large_factor(const __grid_constant__ Arguments job) {
  const i64 m = job.rows, n = job.cols, steps = min(m, n), item = blockIdx.x;
  const Factorization a{job.packed + item * m * n, m, n, job.pivots_out + item * steps};
  const auto* input = job.a.data + job.a.batch.offset(item);
  for (i64 e = threadIdx.x; e < m * n; e += THREADS) {
    a.data[e] = T(input[e / n * job.a.row_stride + e % n * job.a.col_stride]);
  }
  __syncthreads();
  for (i64 start = 0; start < steps; start += PANEL) {
    const i64 end = min(start + PANEL, steps);
    a.factor_panel(start, end);
    a.solve_beside(start, end);
    a.update_rest(start, end);
  }
  const Health health = examine<WARP>(a, steps, threadIdx.x % WARP);
  if (threadIdx.x == 0) job.info[item] = health.info();
}
