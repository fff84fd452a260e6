// QR of square and tall matrices that fit in registers. SPLIT neighbouring threads own a column,
// OWN rows each, and a team owns a matrix. Only the reflections go through shared memory, padded
// with zeros above, so that the loops over rows are unrolled whole and one loop body serves every
// step.
#include "orthogonal/job.cuh"
#include "tile/staged.cuh"

constexpr int M = SPLIT * OWN, N = TEAM / SPLIT, THREADS = TEAM * TEAM_COUNT;
// A team's reflections, and the `g` and the `β` of each. Teams in one warp read different banks.
constexpr int SLOT_LEN = N * (M + 2) + WIDEST;
// The rows that a step passes over at once if they lie above it.
constexpr int CHUNK = OWN < 16 ? OWN : 16;
static_assert(OWN % CHUNK == 0 && CHUNK % WIDEST == 0 && SLOT_LEN % WIDEST == 0);

struct Column {
  T a[OWN];
  int j, part;

  DEVICE int row(int at) const { return (at / WIDEST * SPLIT + part) * WIDEST + at % WIDEST; }

  // Calls `visit` with each of this thread's entries from about row `top`, and that of `v`.
  template <class Visit>
  DEVICE void beside(const T* v, int top, Visit visit) {
#pragma unroll
    for (int chunk = 0; chunk < OWN; chunk += CHUNK) {
      if ((chunk + CHUNK) * SPLIT <= top) continue;
#pragma unroll
      for (int at = chunk; at < chunk + CHUNK; at += WIDEST) {
        T pack[WIDEST];
        read_pack<WIDEST>(v + row(at), pack);
#pragma unroll
        for (int w = 0; w < WIDEST; w++) visit(a[at + w], pack[w], w);
      }
    }
  }

  // Reflects it, if it is column `start` or a later one.
  DEVICE void reflect(const T* v, int top, T gain, int start) {
    if (TEAM > WARP && (j | (WARP / SPLIT - 1)) < start) return;
    T sums[WIDEST] = {};
    beside(v, top, [&](T& x, T y, int w) { sums[w] = fma(x, y, sums[w]); });
#pragma unroll
    for (int w = 1; w < WIDEST; w++) sums[0] += sums[w];
    const T sum = across<SPLIT>(sums[0], plus), weight = j < start ? T(0) : -gain * sum;
    // Reading `v` again costs less than the registers to keep it.
    asm volatile("" ::: "memory");
    beside(v, top, [&](T& x, T y, int) { x = fma(weight, y, x); });
  }
};

DEVICE void sync_team() { TEAM > WARP ? __syncthreads() : __syncwarp(); }

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    orthogonal_columns(const __grid_constant__ Arguments job) {
  extern __shared__ __align__(16) unsigned char memory[];
  constexpr int SHARERS = TEAM < WARP ? TEAM : WARP;
  const int slot = threadIdx.x / TEAM, lane = threadIdx.x % TEAM, m = job.rows, n = job.cols;
  T *const vs = reinterpret_cast<T*>(memory) + slot * SLOT_LEN, *const gains = vs + N * M,
           *const betas = gains + N;
  const u64 item = u64(blockIdx.x) * TEAM_COUNT + slot;
  Column own{{}, lane / SPLIT, lane % SPLIT};
  const bool exists = item < job.count && own.j < n;

  const auto* from =
      job.a.data + (exists ? job.a.batch.offset(item) + u32(own.j) * job.a.col_stride : 0);
  T largest = 0;
#pragma unroll
  for (int at = 0; at < OWN; at++) {
    own.a[at] = exists && own.row(at) < m ? T(from[u32(own.row(at)) * job.a.row_stride]) : T(0);
  }
#pragma unroll
  for (int at = 0; at < OWN; at++) largest = fmax(largest, magnitude(own.a[at]));
  largest = across<SPLIT>(largest, [](T a, T b) { return fmax(a, b); });
  const T unit = unit_for(largest);
#pragma unroll
  for (int at = 0; at < OWN; at++) own.a[at] *= undoing(unit);
  const bool is_bad = TEAM > WARP ? __syncthreads_or(!is_finite(largest))
                                  : across<SHARERS>(largest - largest, plus) != 0;
  static_assert(TEAM <= WARP || TEAM_COUNT == 1);
  const T poison = is_bad ? not_a_number<T>() : T(0);

#pragma unroll 1
  for (int k = 0; k < n; k++) {
    T* const v = vs + k * M;
    if (own.j == k) {
#pragma unroll
      for (int at = 0; at < OWN; at += WIDEST) write_pack<WIDEST>(own.a + at, v + own.row(at));
    }
    // The warp that holds the column turns it into `v`.
    if (TEAM <= WARP || lane / WARP == k * SPLIT / WARP) {
      __syncwarp();
      T rest = 0;
      const T head = v[k];
#pragma unroll
      for (int i = lane % SHARERS; i < M; i += SHARERS) rest = i > k ? fma(v[i], v[i], rest) : rest;
      const T beta = reflected(head, across<SHARERS>(rest, plus));
      __syncwarp();
      for (int i = lane % SHARERS; i <= k; i += SHARERS) v[i] = i == k ? head - beta : T(0);
      if (lane % SHARERS == 0) gains[k] = gain_for(beta, head - beta), betas[k] = beta;
    }
    sync_team();
    own.reflect(v, k, gains[k], k + 1);
  }

  T* const r = job.right + item * n * n + own.j;
#pragma unroll
  for (int at = 0; at < OWN; at++) {
    const int i = own.row(at);
    if (exists && i < n)
      r[i * n] = i > own.j
                     ? poison
                     : fma((i == own.j ? betas[i] : own.a[at]) * sign(betas[i]), unit, poison);
    own.a[at] = i == own.j && exists ? sign(betas[i]) : T(0);
  }
#pragma unroll 1
  for (int k = n - 1; k >= 0; k--) own.reflect(vs + k * M, k, gains[k], k);
  T* const q = job.left + item * m * n + own.j;
#pragma unroll
  for (int at = 0; at < OWN; at++) {
    if (exists && own.row(at) < m) q[own.row(at) * n] = own.a[at] + poison;
  }
}
