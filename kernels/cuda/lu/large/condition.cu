// The reciprocal condition number from factors too large for shared memory, or empty.
//
// A few blocks share a matrix. Each takes strips of columns through its own part of the workspace
// and leaves their largest norm there: in PASS 0 of L U, and in PASS 1 of the inverse. PASS 2, with
// a block a matrix, combines them.
#include "lu/large/factored.cuh"
#include "lu/norms.cuh"

struct Condition {
  Arguments job;
  u64 workers;  // blocks a matrix
};

DEVICE T largest_in_block(T value) {
  constexpr int WARPS = THREADS / WARP;
  __shared__ T values[WARPS];
  value = across<WARP>(value, larger);
  if (threadIdx.x % WARP == 0) values[threadIdx.x / WARP] = value;
  __syncthreads();
  return across<WARPS>(values[threadIdx.x % WARPS], larger);
}

// The columns from `left` of L U, negated.
template <class Factors, class Sides>
DEVICE void multiply_out(Factors a, int left, Sides x) {
#pragma unroll 1
  for (int top = 0; top < a.rows; top += TILE) {
    const int terms = min(top, left) + TILE;
    Tile<16, 1> tile;
    tile.load(a.part(top, left, TILE, TILE), [&](int i, int j) { return top + i <= left + j; });
    tile.negate();
    tile.subtract(
        a.part(top, 0, TILE, terms), a.part(0, left, terms, TILE),
        [&](int i, int k) { return k < top + i; }, [&](int k, int j) { return k <= left + j; });
    tile.store(x.part(top, 0, TILE, TILE));
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    dense_condition(const __grid_constant__ Condition task) {
  const Arguments& job = task.job;
  const u32 workers = task.workers, item = PASS == 2 ? blockIdx.x : blockIdx.x / workers;
  const Factored f(job, item);
  const int n = f.n;
  const T shrink = shrinkage(f.entries(), n);
  // The workspace has a strip for each block, and then two norms for each.
  T* const norms = job.workspace + (job.count * n * TILE + 2 * u64(item)) * workers;
  const auto norm_of = [&](int pass) {
    T norm = 0;
    for (u32 worker = 0; worker < workers; worker++) norm = larger(norm, norms[2 * worker + pass]);
    return norm;
  };
  if constexpr (PASS == 2) {
    const Result result =
        reciprocal_condition(norm_of(0), shrink, norm_of(1), f.health, job.breakdown);
    if (threadIdx.x == 0) job.result[item] = n == 0 ? Result(T(1)) : result;
  } else {
    const u32 worker = blockIdx.x % workers;
    const T scale = PASS == 1 ? inverse_scale(norm_of(0), shrink) : T(1);
    T largest = 0;
    for (int left = worker * TILE; left < n; left += workers * TILE) {
      const auto x = output<X_PACK>(job.workspace, TILE, blockIdx.x, n, 0, min(TILE, n - left));
      if constexpr (PASS == 0) {
        multiply_out(f.a.by_entries(), left, x.by_entries());
      } else {
        fill<TILE>(x, [&](int i, int j) { return i == left + j ? scale : T(0); });
        solve_with_swaps<false>(strip<TILE>(f.a, x), f.pivots);
      }
      T column = 0;
#pragma unroll 8
      for (int i = 0; i < (threadIdx.x < x.cols ? n : 0); i++)
        column += fabs(x(i, threadIdx.x)) * (PASS == 0 ? shrink : T(1));
      largest = larger(largest, column);
      __syncthreads();
    }
    largest = largest_in_block(largest);
    if (threadIdx.x == 0) norms[2 * worker + PASS] = largest;
  }
}
