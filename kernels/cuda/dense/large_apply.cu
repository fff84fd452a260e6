// Tasks on factors or triangles too large for shared memory, and on empty ones.
//
// A block owns a matrix and a CHUNK of its right sides, and solves them in place in the output, a
// warp's width of rows at a time: a warp substitutes each side through the diagonal block, and then
// all threads update the remaining rows.
#include "dense/diagonal.cuh"

constexpr int WARPS = THREADS / WARP;

struct Factors {
  const TypeOf<A_TYPE>* data;
  u64 row_stride, col_stride;
  DEVICE T operator()(i64 i, i64 j) const { return T(data[i * row_stride + j * col_stride]); }
};

struct Pivots {
  const u32* data;
  int n;
  DEVICE int operator()(int k) const { return data[k] < n ? data[k] : k; }
};

struct Chunk {
  T* data;
  u64 pitch;
  int n, cols;

  DEVICE T& operator()(i64 i, int c) const { return data[i * pitch + c]; }

  template <class Visit>
  DEVICE void each(int top, int bottom, Visit visit) const {
    for (i64 e = threadIdx.x; e < i64(bottom - top) * cols; e += THREADS)
      visit(top + int(e / cols), int(e % cols));
    __syncthreads();
  }

  DEVICE void swap(Pivots pivot, bool undo) const {
    for (int step = 0; threadIdx.x < cols && step < n; step++) {
      const int k = undo ? n - 1 - step : step;
      T &upper = (*this)(k, threadIdx.x), &lower = (*this)(pivot(k), threadIdx.x);
      const T old = upper;
      upper = lower, lower = old;
    }
    __syncthreads();
  }

  DEVICE void substitute(Factors t, bool lower, bool unit) const {
    const auto& x = *this;
    // An upper triangle is a lower one read backwards.
    const auto row = [&](int i) { return lower ? i : n - 1 - i; };
    const int lane = threadIdx.x % WARP;
    for (int top = 0; top < n; top += WARP) {
      const int height = min(WARP, n - top), own = row(top + min(lane, height - 1));
      const Divisor divide(unit ? T(1) : t(own, own));
      for (int c = threadIdx.x / WARP; c < cols; c += WARPS) {
        T value = x(own, c);
        for (int k = 0; k < height; k++) {
          const T solved = __shfl_sync(ALL_LANES, unit ? value : divide(value), k);
          if (lane == k) value = solved;
          if (lane > k && lane < height) value = fma(-t(own, row(top + k)), solved, value);
        }
        if (lane < height) x(own, c) = value;
      }
      __syncthreads();
      each(top + height, n, [&](int i, int c) {
        T sum = x(row(i), c);
#pragma unroll 8
        for (int k = top; k < top + WARP; k++) sum = fma(-t(row(i), row(k)), x(row(k), c), sum);
        x(row(i), c) = sum;
      });
    }
  }

  DEVICE void solve(Factors a, Pivots pivot, bool flipped) const {
    const Factors t = flipped ? Factors{a.data, a.col_stride, a.row_stride} : a;
    if (TRIANGULAR) return substitute(t, IS_LOWER != flipped, IS_UNIT);
    if (!flipped) swap(pivot, false);
    substitute(t, true, !flipped);
    substitute(t, false, flipped);
    if (flipped) swap(pivot, true);
  }

  DEVICE void set_identity(u64 first, T scale) const {
    each(0, n, [&](int i, int c) { (*this)(i, c) = i == first + c ? scale : T(0); });
  }

  DEVICE void scale(T gain) const {
    if (gain != 1)
      each(0, n, [&](int i, int c) { (*this)(i, c) = gain == 0 ? T(0) : gain * (*this)(i, c); });
  }
};

DEVICE T largest_in_block(T value) {
  __shared__ T values[WARPS];
  value = across<WARP>(value, larger);
  __syncthreads();
  if (threadIdx.x % WARP == 0) values[threadIdx.x / WARP] = value;
  __syncthreads();
  return across<WARPS>(values[threadIdx.x % WARPS], larger);
}

// The inverse passes through `scratch`, a chunk of columns at a time.
DEVICE Result condition(Factors a, Pivots pivot, T* scratch, Health health, bool breakdown) {
  const int n = pivot.n;
  const T norm = largest_in_block(product_norm(a, n, threadIdx.x, THREADS));
  T inverse_norm = 0;
  for (int first = 0; first < n; first += CHUNK) {
    const Chunk x{scratch, CHUNK, n, min(CHUNK, n - first)};
    x.set_identity(first, fmin(norm, T(1)));
    x.solve(a, pivot, false);
    T column = 0;
    for (int i = 0; threadIdx.x < x.cols && i < n; i++) column += fabs(x(i, threadIdx.x));
    inverse_norm = larger(inverse_norm, largest_in_block(column));
  }
  return n == 0 ? Result(T(1)) : reciprocal_condition(norm, inverse_norm, health, breakdown);
}

extern "C" __global__ void __launch_bounds__(THREADS)
    dense_large_apply(const __grid_constant__ Arguments job) {
  constexpr bool CHUNKED = TASK == SOLVE || TASK == INVERSE || TASK == DET_GRAD;
  const u64 chunks = CHUNKED ? (job.sides + CHUNK - 1) / CHUNK : 1;
  const u64 item = blockIdx.x / chunks, first = blockIdx.x % chunks * CHUNK;
  const int n = min(job.rows, job.cols), lane = threadIdx.x % WARP;
  const Factors a{job.a.data + job.a.batch.offset(item), job.a.row_stride, job.a.col_stride};
  const Pivots pivot{job.pivots.data + job.pivots.batch.offset(item), n};

  Health health = IS_UNIT ? Health{NONE, 0} : examine<WARP>(a, n, lane);
  if constexpr (SOURCE == FACTORS && TASK != INFO) {
    bool bad = false;
    for (int k = threadIdx.x; k < n; k += THREADS) bad |= pivot.data[k] >= n;
    health.broken |= __syncthreads_or(bad) != 0;
  }

  if constexpr (TASK == INFO) {
    if (threadIdx.x == 0) job.info[item] = health.info();
  } else if constexpr (TASK == DET) {
    const Product product = nonzero_determinant<WARP>(a, pivot, n, lane);
    if (threadIdx.x == 0) write_determinant(job, item, product, health);
  } else if constexpr (TASK == RCOND) {
    T* const scratch = reinterpret_cast<T*>(job.second) + item * n * CHUNK;
    const Result result = condition(a, pivot, scratch, health, job.breakdown);
    if (threadIdx.x == 0) job.result[item] = result;
  } else {
    static_assert(!CHUNKED || sizeof(Result) == sizeof(T), "the output is the working copy");
    T* const out = reinterpret_cast<T*>(job.result) + item * n * job.sides;
    const Chunk x{out + first, job.sides, n, int(min(u64(CHUNK), job.sides - first))};
    const auto* b = job.b.data + job.b.batch.offset(item);
    T gain = health.regular() ? T(1) : not_a_number<T>();
    if constexpr (TASK == DET_GRAD) {
      const Product product = nonzero_determinant<WARP>(a, pivot, n, lane);
      const Weight weight(T(*b), product, health, job.breakdown);
      if (weight.careful) {
        const int j = first + threadIdx.x;
        if (threadIdx.x >= x.cols) return;
        return cofactor_row(a, pivot, n, j, product * Product::of(T(*b)),
                            [&](int i) -> T& { return out[u64(j) * n + i]; });
      }
      gain = weight.gain;
    }
    if constexpr (TASK == SOLVE) {
      x.each(0, n, [&](int i, int c) {
        x(i, c) = T(b[i * job.b.row_stride + (first + c) * job.b.col_stride]);
      });
    } else {
      x.set_identity(first, 1);
    }
    x.solve(a, pivot, TASK == DET_GRAD || TRANSPOSED);
    x.scale(gain);
  }
}
