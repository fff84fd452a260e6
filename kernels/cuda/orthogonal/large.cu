// Before and after cuSOLVER: scaling, signs, and NaN for the items that fail. A thread owns an
// entry, or in the stages that search a column, a part of that.
#include "orthogonal/job.cuh"

enum Stage { MEASURE, LOAD, ORIENT, STORE_LEFT, STORE_VALUES, STORE_RIGHT };
constexpr Stage STAGE = Stage(STAGE_CODE);

// Mirrors `Parts` on the host. Each holds a run for every item.
struct Parts {
  Arguments job;
  T* matrices;  // column-major; an SVD's are transposed, so that its factors come out row-major
  T* largest;   // of each column
  T* overall;   // of each matrix
  T* signs;
  T* found;     // the values as cuSOLVER leaves them, or the factors of its reflections
  u32* places;  // where each goes
  const int* info;
};

// Magnitudes are in the order of their bits.
DEVICE void raise(float* to, float x) { atomicMax(reinterpret_cast<u32*>(to), __float_as_uint(x)); }
DEVICE void raise(double* to, double x) {
  atomicMax(reinterpret_cast<u64*>(to), u64(__double_as_longlong(x)));
}

extern "C" __global__ void orthogonal_large(const __grid_constant__ Parts parts) {
  const Arguments& job = parts.job;
  const u64 m = job.rows, n = job.cols, k = min(m, n);
  const u64 rows = STAGE == MEASURE                       ? (m + RUN - 1) / RUN
                   : STAGE == STORE_RIGHT                 ? k
                   : STAGE == LOAD || STAGE == STORE_LEFT ? m
                                                          : 1;
  const u64 cols = STAGE == MEASURE || STAGE == LOAD || STAGE == STORE_RIGHT ? n : k;
  const u64 at = u64(blockIdx.x) * blockDim.x + threadIdx.x, item = at / (rows * cols);
  const u64 i = at / cols % rows, j = at % cols;
  if (item >= job.count) return;
  const auto* a = job.a.data + job.a.batch.offset(item);
  const auto entry = [&](u64 i, u64 j) {
    return T(a[i * job.a.row_stride + j * job.a.col_stride]);
  };
  T *const x = parts.matrices + item * m * n, *const signs = parts.signs + item * k;
  const T* const found = parts.found + item * k;
  u32* const places = parts.places + item * k;

  if constexpr (STAGE == MEASURE) {
    T largest = 0;
    for (u64 row = i * RUN; row < min(m, (i + 1) * RUN); row++)
      largest = fmax(largest, magnitude(entry(row, j)));
    raise(parts.largest + item * n + j, largest), raise(parts.overall + item, largest);
  } else {
    const T overall = parts.overall[item];
    const T largest = TASK == QR ? parts.largest[item * n + j] : overall, unit = unit_for(largest);
    const T poison = is_finite(overall) && parts.info[item] == 0 ? T(0) : not_a_number<T>();
    // The host leaves such an item out.
    const bool is_skipped = overall == 0 || !is_finite(overall);
    if constexpr (STAGE == LOAD) {
      T own = entry(i, j) * undoing(unit);
      if (TASK == EIGH) own = (own + entry(j, i) * undoing(unit)) * T(0.5);
      // cuSOLVER loses orthogonality where products of entries underflow.
      const T least = SINGLE ? FLOOR : T(largest * undoing(unit) * 0x1p-160);
      x[TASK == SVD ? i * n + j : j * m + i] = fabs(own) < least ? T(0) : own;
    } else if constexpr (STAGE == ORIENT) {
      const auto vector = [&](u64 row) {
        return TASK == SVD ? job.right[(item * n + j) * n + row] : Result(x[j * m + row]);
      };
      T leader = TASK == QR ? vector(j) : T(0);
      for (u64 row = 0; row < m && TASK != QR && job.left && !is_skipped; row++) {
        leader = fabs(T(vector(row))) > fabs(leader) ? vector(row) : leader;
      }
      signs[j] = sign(leader);
      // Eigenvalues that tie can come a rounding out of order.
      u32 place = j;
      if (TASK == EIGH && !is_skipped && poison == 0) {
        place = 0;
        for (u64 other = 0; other < k; other++)
          place += !(other < j ? found[other] > found[j] : found[other] >= found[j]);
      }
      places[j] = min(place, u32(k - 1));
    } else if constexpr (STAGE == STORE_LEFT) {
      job.left[at - j + places[j]] =
          (is_skipped ? T(i == j) : (TASK == SVD ? job.left[at] : x[j * m + i]) * signs[j]) +
          poison;
    } else if constexpr (STAGE == STORE_VALUES) {
      job.values[at - j + places[j]] = (is_skipped ? T(0) : found[j] * unit) + poison;
    } else if constexpr (TASK == QR) {
      job.right[at] = (j < i ? T(0) : x[j * m + i] * signs[i] * unit) + poison;
    } else {
      job.right[at] = (is_skipped ? T(i == j) : job.right[at] * signs[i]) + poison;
    }
  }
}
