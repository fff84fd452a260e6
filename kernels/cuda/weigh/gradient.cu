// The whole gradient `U K Vᵀ` of small square matrices. A block holds a few in shared memory, and a
// thread owns one entry in each of the products, so neighbouring threads load and store
// neighbouring entries.
#include "weigh/middle.cuh"

constexpr int N = SIZE, PITCH = N | 1, THREADS = SLOTS * N * N;
using Tile = T[N][PITCH];

template <class A, class B>
DEVICE T dot(A a, B b) {
  T sum = 0;
#pragma unroll
  for (int k = 0; k < N; k++) sum = fma(a(k), b(k), sum);
  return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS)
    weigh_gradient(const __grid_constant__ Arguments job) {
  __shared__ Tile tiles[SLOTS][4];
  __shared__ T all_values[SLOTS][N][2];
  __shared__ u32 heard[SLOTS];
  const int slot = threadIdx.x / (N * N), i = threadIdx.x / N % N, j = threadIdx.x % N;
  const u64 own = u64(blockIdx.x) * SLOTS + slot, item = min(own, job.count - 1);
  const auto read = [&](const View<T>& view, bool exists) {
    return exists ? view.data[view.batch.offset(item) + u32(i) * view.row_stride +
                              u32(j) * view.col_stride]
                  : T(0);
  };
  Tile &u = tiles[slot][0], &vt = tiles[slot][1], &p = tiles[slot][2], &q = tiles[slot][3];
  const auto row = [](const Tile& x, int i) { return [&x, i](int k) { return x[i][k]; }; };
  const auto column = [](const Tile& x, int j) { return [&x, j](int k) { return x[k][j]; }; };
  // Overwrites this thread's entries of `p` and `q`, which others may still be reading.
  const auto replace = [&](T of_p, T of_q) {
    __syncthreads();
    p[i][j] = of_p;
    if (HAS_SECOND) q[i][j] = of_q;
    __syncthreads();
  };

  const T left = read(job.left, true), right = read(job.right, HAS_RIGHT);
  const T first = read(job.first, HAS_FIRST), second = read(job.second, HAS_SECOND);
  const T* const values =
      job.values.data +
      (WIDTH > 0 && j == 0 ? job.values.batch.offset(item) + u32(i) * job.values.row_stride : 0);
  const T value = WIDTH > 0 && j == 0 ? values[0] : T(0);
  const T of_value = WIDTH == 2 && j == 0 ? values[job.values.col_stride] : T(0);
  u[i][j] = left, p[i][j] = first, q[i][j] = second;
  (HAS_RIGHT ? vt[i][j] : vt[j][i]) = HAS_RIGHT ? right : left;
  if (j == 0) all_values[slot][i][0] = value, all_values[slot][i][1] = of_value;
  if (i + j == 0) heard[slot] = 0;
  __syncthreads();
  if (first != 0 || second != 0 || of_value != 0) atomicOr(heard + slot, 1);
  if (TASK == POLAR || TASK == FUNCTION) replace(dot(row(p, i), row(vt, j)), 0);
  replace(HAS_FIRST ? dot(column(u, i), column(p, j)) : T(0),
          HAS_SECOND ? dot(row(vt, i), row(q, j)) : T(0));
  replace(middle(
              i, j, N, job.power, [&](int i, int j) { return p[i][j]; },
              [&](int i, int j) { return HAS_SECOND ? q[i][j] : T(0); },
              [&](int i, int j) { return all_values[slot][i][j]; }),
          0);
  T result = dot(row(u, i), column(p, j));
  replace(result, 0);
  if constexpr (TASK == QR) {
    // Each row is solved by its first thread.
    if (j == 0) {
      T x[N];
#pragma unroll
      for (int c = N - 1; c >= 0; c--) {
        x[c] = p[i][c];
#pragma unroll
        for (int k = c + 1; k < N; k++) x[c] = fma(-x[k], vt[c][k], x[c]);
        p[i][c] = x[c] = Divisor(vt[c][c])(x[c]);
      }
    }
    __syncthreads();
    result = p[i][j];
  } else {
    result = dot(row(p, i), column(vt, j));
  }
  if (own < job.count) job.result[own * (N * N) + i * N + j] = heard[slot] ? result : T(0);
}
