// QR, eigendecompositions and SVDs of tiny matrices, by the method in core's `problem.rs`. A thread
// owns one in registers, and a block moves them through shared memory.
#include "orthogonal/householder.cuh"
#include "orthogonal/spectrum.cuh"
#include "orthogonal/sweeps.cuh"
#include "tile/staged.cuh"

using X = Matrix<N + 1, 1>;
extern __shared__ __align__(16) unsigned char memory[];

// Writes an output, of which `fill` makes this thread's item.
template <u64 LAYOUT, class Fill>
DEVICE void emit(T* output, u64 first, int slots, Fill fill) {
  using Out = Staged<LAYOUT, THREADS>;
  constexpr int LEN = Out::ROWS * Out::COLS;
  T* const tiles = reinterpret_cast<T*>(memory);
  __syncthreads();
  fill(Matrix<Out::PITCH, 1>{tiles + threadIdx.x * Out::STRIDE});
  __syncthreads();
  Out::store(tiles, output + first * LEN, LEN, {slots, Out::ROWS, Out::COLS, Out::COLS, 1});
}

DEVICE void diagonalize(X u, X v, T* d, T* e, T largest, T& poison) {
  Sweeps sweeps;
  for (int count = 0;; count++) {
    const T floor = floor_for(count, largest);
    int start = 0, end = 0;
    each(0, N, [&](int i) {
      if (counts(d, e, i, floor)) start = end == i ? start : i, end = i + 1;
    });
    if (end == 0) return;
    if (count == MOST_SWEEPS) return spoil(poison);
    sweeps.next(d, e, start, end, floor, [&](int i, Turn turn) {
      each(0, VECTORS ? N : 0, [&](int row) {
        rotate(v(row, i), v(row, i + 1), turn.at);
        if constexpr (HAS_V) rotate(u(row, i), u(row, i + 1), turn.at + 2);
      });
    });
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, SINGLE ? 384 / THREADS : 1)
    orthogonal_alone(const __grid_constant__ Arguments job) {
  using Tile = Staged<A_LAYOUT, THREADS>;
  __shared__ u64 starts[THREADS];
  T* const tiles = reinterpret_cast<T*>(memory);
  const u64 first = u64(blockIdx.x) * THREADS;
  const int slots = min(u64(THREADS), job.count - first);
  if (threadIdx.x < slots) starts[threadIdx.x] = job.a.batch.offset(first + threadIdx.x);
  __syncthreads();
  Tile::load(tiles, job.a.data, starts, {slots, M, N, job.a.row_stride, job.a.col_stride});
  finish_copies();
  __syncthreads();

  T own[2][M * (N + 1)], d[K], e[K] = {}, units[N], poison = 0;
  const X x{own[0]}, u{own[0] + SKIP}, v{own[HAS_V]};
  each(0, M, [&](int i) {
#pragma unroll
    for (int j = 0; j < N; j += Tile::PACK)
      read_pack<Tile::PACK>(tiles + threadIdx.x * Tile::STRIDE + i * Tile::PITCH + j, &x(i, j));
  });
  const T largest = scale(x, units, poison);
  reduce(x, v, d, e, units);
  if constexpr (TASK == QR) {
    emit<RIGHT_LAYOUT>(job.right, first, slots, [&](auto r) {
      each(0, K, [&](int i) {
        each(0, N, [&](int j) {
          r(i, j) = j < i ? poison : fma((j == i ? d[i] : x(i, j)) * sign(d[i]), units[j], poison);
        });
      });
    });
    expand<0>(x, d);
    emit<LEFT_LAYOUT>(job.left, first, slots, [&](auto q) {
      each(0, M,
           [&](int i) { each(0, K, [&](int j) { q(i, j) = fma(u(i, j), sign(d[j]), poison); }); });
    });
  } else {
    if (VECTORS) expand<1 - SKIP>(x, TASK == SVD ? d : e);
    diagonalize(u, v, d, e, largest, poison);
    int places[N];
    each(0, N,
         [&](int j) { places[j] = place_of(j, d, poison), e[j] = VECTORS ? sign_of(v, j) : T(0); });
    emit<VALUES_LAYOUT>(job.values, first, slots, [&](auto values) {
      each(0, N, [&](int j) {
        values(0, places[j]) = fma(TASK == SVD ? fabs(d[j]) : d[j], unit_for(largest), poison);
      });
    });
    if (!VECTORS) return;
    emit<LEFT_LAYOUT>(job.left, first, slots, [&](auto left) {
      each(0, N, [&](int j) {
        const T turn = TASK == SVD ? e[j] * sign(d[j]) : e[j];
        each(0, N, [&](int i) { left(i, places[j]) = fma(u(i, j), turn, poison); });
      });
    });
    if (!HAS_V) return;
    emit<RIGHT_LAYOUT>(job.right, first, slots, [&](auto right) {
      each(0, N, [&](int j) {
        each(0, N, [&](int i) { right(places[j], i) = fma(v(i, j), e[j], poison); });
      });
    });
  }
}
