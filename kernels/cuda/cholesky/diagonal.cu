// The log determinant of a factor, or the info of a given one. OWNERS threads own a diagonal.
#include "cholesky/job.cuh"

extern "C" __global__ void cholesky_diagonal(const __grid_constant__ Arguments job) {
  const u64 thread = u64(blockIdx.x) * blockDim.x + threadIdx.x, item = thread / OWNERS;
  const u64 size = item < job.count ? job.size : 0;
  const auto* from = job.a.data + (size > 0 ? job.a.batch.offset(item) : 0);
  T logs = 0;
  u32 failed = ~0u;
  for (u64 k = thread % OWNERS; k < size; k += OWNERS) {
    const T x = T(from[k * (job.a.row_stride + job.a.col_stride)]);
    if (TASK == LOG_DET) logs += log(fabs(x));
    if (x == 0 || !is_finite(x)) failed = min(failed, u32(k));
  }
  if constexpr (TASK == LOG_DET) {
    logs = across<OWNERS>(logs, [](T a, T b) { return a + b; });
    if (item < job.count && thread % OWNERS == 0) job.result[item] = Result(2 * logs);
  } else {
    failed = across<OWNERS>(failed, [](u32 a, u32 b) { return min(a, b); });
    if (item < job.count && thread % OWNERS == 0) job.info[item] = failed + 1;
  }
}
