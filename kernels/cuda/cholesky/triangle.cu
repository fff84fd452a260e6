// A pass over factors in global memory. A thread owns EACH entries, a block's width apart.
//
// If COPIES it writes the lower triangle of `a`, or for FACTOR of its symmetric part, with zeros
// above. If SPOILS the items with an info become NaN.
#include "cholesky/job.cuh"

extern "C" __global__ void cholesky_triangle(const __grid_constant__ Arguments job) {
  const u64 n = job.size, first = u64(blockIdx.x) * EACH * blockDim.x + threadIdx.x;
  const u32 rows_on = blockDim.x / u32(n), cols_on = blockDim.x % u32(n);
  u64 item = first / (n * n);
  u32 row = first / n % n, col = first % n;
#pragma unroll 4
  for (int step = 0; step < EACH && item < job.count; step++) {
    Result* const to = job.result + first + step * blockDim.x;
    if (SPOILS && job.info[item] != 0) {
      *to = not_a_number<T>();
    } else if (COPIES) {
      const auto* from = job.a.data + job.a.batch.offset(item);
      const auto at = [&](u32 i, u32 j) {
        return T(from[i * job.a.row_stride + j * job.a.col_stride]);
      };
      *to = col > row ? T(0) : TASK == FACTOR ? mean(at(row, col), at(col, row)) : at(row, col);
    }
    col += cols_on;
    row += rows_on + (col >= n);
    col -= col >= n ? n : 0;
    if (row >= n) item += row / u32(n), row %= u32(n);
  }
}
