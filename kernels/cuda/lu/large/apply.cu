// Tasks on factors or triangles too large for shared memory, and on empty ones.
//
// A block owns a matrix and a strip of STRIP right sides, which it solves in place in the output.
// A gradient that works on both sides of a matrix takes a second launch, with PASS 1: there a block
// owns a strip of rows, or a tile of an outer product. The rules are derived in batchlin-core.
#include "lu/cofactors.cuh"
#include "lu/large/factored.cuh"

// Where wave.cu does the substitutions, this kernel runs once BEFORE them and once AFTER.
enum Portion { WHOLE, BEFORE, AFTER };
constexpr Portion PORTION = Portion(PORTION_CODE);

// What this launch does of a strip's work.
template <class Strip>
struct Share {
  Strip strip;

  template <class Value>
  DEVICE void start(Value value) const {
    if constexpr (PORTION != AFTER) fill<STRIP>(strip.x, value);
  }
  template <bool UNDO>
  DEVICE void swap(Pivots pivots) const {
    if constexpr (PORTION != (UNDO ? BEFORE : AFTER)) strip.template swap<UNDO>(pivots);
  }
  template <class P>
  DEVICE void solve() const {
    if constexpr (PORTION == WHOLE) strip.template solve<P>();
  }
};

// Whether the item's incoming gradient is all zero, which makes its result zero. The first round
// nearly always tells.
DEVICE bool is_silent(const Arguments& job, u64 item, int n) {
  const auto* grad = job.b.data + job.b.batch.offset(item);
  const u64 entries = n * job.sides;
  for (u64 first = 0; first < entries; first += THREADS) {
    const u64 e = min(first + threadIdx.x, entries - 1);
    const T value = T(grad[e / job.sides * job.b.row_stride + e % job.sides * job.b.col_stride]);
    if (__syncthreads_or(value != 0)) return false;
  }
  return true;
}

// The matrix's gradient in a solve: minus the right sides' gradient times the solution.
DEVICE void outer_product(const Arguments& job) {
  const int n = job.rows, sides = job.sides;
  const u32 across = (n + TILE - 1) / TILE, item = blockIdx.x / (across * across);
  const int top = blockIdx.x / across % across * TILE, left = blockIdx.x % across * TILE;
  const auto grad = output<1>(job.result, sides, item, n, 0, sides);
  const auto x = input<1>(job.x, item, n, 0, sides);
  Tile<16, 1> tile{};
  const auto subtract = [&](auto a, auto b) {
    tile.subtract(a.part(top, 0, TILE, sides), b.part(left, 0, TILE, sides).transposed());
  };
  if (!is_silent(job, item, n)) TRANSPOSED ? subtract(x, grad) : subtract(grad, x);
  tile.each([&](int i, int j, Pack<T, 1>& entry) {
    if (TRIANGULAR && !in_triangle(top + i, left + j)) entry = {};
  });
  tile.store(output<1>(job.second, n, item, n, 0, n).part(top, left, TILE, TILE));
}

// The columns from `left` of lower(L^T G) + upper(G U^T).
template <class Factors, class Grad, class Sides>
DEVICE void triangle_products(Factors flipped, Grad grad, int left, Sides x) {
  const int n = x.rows;
#pragma unroll 1
  for (int top = 0; top < n; top += TILE) {
    const auto own = x.part(top, 0, TILE, TILE);
    if (top >= left) {
      Tile<16, 1> tile;
      tile.load(grad.part(top, left, TILE, TILE));
      tile.negate();
      tile.subtract(flipped.part(top, top, TILE, n), grad.part(top, left, n, TILE),
                    [](int i, int k) { return k > i; });
      tile.negate();
      tile.store(own, [&](int i, int j) { return top + i > left + j; });
    }
    if (top <= left) {
      Tile<16, 1> tile{};
      tile.subtract(grad.part(top, left, TILE, n), flipped.part(left, left, n, TILE), Everywhere{},
                    [](int k, int j) { return k >= j; });
      tile.negate();
      tile.store(own, [&](int i, int j) { return top + i <= left + j; });
    }
  }
  __syncthreads();
}

template <class Sides>
DEVICE void scale(Sides x, T alpha) {
  if (alpha != 1) fill<STRIP>(x, [&](int i, int j) { return alpha == 0 ? T(0) : alpha * x(i, j); });
}

template <class Out>
DEVICE void solve_strip(const Arguments& job, Out* out) {
  static_assert(sizeof(Out) == sizeof(T), "the output is the working copy");
  const u32 strips = (job.sides + STRIP - 1) / STRIP, item = blockIdx.x / strips;
  const u64 first = u64(blockIdx.x % strips) * STRIP;
  const Factored f(job, item);
  const int n = f.n, cols = min(u64(STRIP), job.sides - first);
  const auto x = output<X_PACK>(out, job.sides, item, n, first, cols);
  const auto b = input<1>(job.b, item, n, first, cols);
  const Share<decltype(strip<STRIP>(f.a, x))> columns{{f.a, x}};
  const auto identity = [&](int i, int j) { return T(i == first + j); };
  const auto given = [&](int i, int j) { return T(b(i, j)); };
  T alpha = f.health.regular() ? T(1) : not_a_number<T>();

  if constexpr (TASK == SOLVE) {
    columns.start(given);
    solve_with_swaps<TRANSPOSED>(columns, f.pivots);
  } else if constexpr (TASK == INVERSE) {
    columns.start(identity);
    solve_with_swaps<false>(columns, f.pivots);
  } else if constexpr (TASK == DET_GRAD) {
    const T grad = T(job.b.data[job.b.batch.offset(item)]);
    const Weight weight(grad, f.determinant(), f.health, job.breakdown);
    alpha = weight.alpha;
    columns.start([&](int i, int j) { return identity(i, j) * weight.start; });
    solve_with_swaps<true>(columns, f.pivots);
    __syncthreads();
    const int j = first + threadIdx.x;
    const auto line = [&](int i) -> T& { return out[(u64(item) * n + i) * n + j]; };
    if (PORTION != BEFORE && threadIdx.x < cols) weight.finish(f.entries(), f.pivots, n, j, line);
    __syncthreads();
  } else if constexpr (TASK == SOLVE_GRAD) {
    if (is_silent(job, item, n)) alpha = 0;
    columns.start(given);
    solve_with_swaps<!TRANSPOSED>(columns, f.pivots);
  } else if constexpr (PASS == 1) {
    if (is_silent(job, item, n)) alpha = 0;
    const auto own = output<1>(out, n, item, n, 0, n).part(first, 0, STRIP, n);
    const auto rows = strip<STRIP>(f.a, own.transposed());
    TASK == INVERSE_GRAD ? solve_with_swaps<false>(rows, f.pivots) : rows.template solve<U>();
    return scale(rows.x, alpha);
  } else if constexpr (TASK == INVERSE_GRAD) {
    columns.start([&](int i, int j) { return -given(i, j); });
    return solve_with_swaps<true>(columns, f.pivots);
  } else {
    triangle_products(f.a.transposed(), input<1>(job.b, item, n, 0, n), first, x.by_entries());
    columns.template solve<LTransposed>();
    return columns.template swap<true>(f.pivots);
  }
  if constexpr (PORTION != BEFORE) scale(x, alpha);
}

template <class Job>
DEVICE void run(const Job& job) {
  if constexpr (TASK == INFO) {
    const Factored f(job, blockIdx.x);
    if (threadIdx.x == 0) job.info[blockIdx.x] = f.health.info();
  } else if constexpr (TASK == DET) {
    const Factored f(job, blockIdx.x);
    const Product product = f.determinant();
    if (threadIdx.x == 0) write_determinant(job, blockIdx.x, product, f.health);
  } else if constexpr (TASK == SOLVE_GRAD && PASS == 1) {
    outer_product(job);
  } else {
    solve_strip(job, job.result);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    dense_apply(const __grid_constant__ Arguments job) {
  run(job);
}
