// Adds the parts of each entry's sum, with the rounding errors kept. OWNERS threads own an entry.
#include "product/job.cuh"

extern "C" __global__ void product_parts(const __grid_constant__ Arguments job) {
  const u64 thread = u64(blockIdx.x) * blockDim.x + threadIdx.x, entry = thread / OWNERS;
  const u64 len = job.count * job.rows * job.cols;
  T total = 0, error = 0;
  for (u64 part = thread % OWNERS; part < job.parts && entry < len; part += OWNERS) {
    const T term = job.sums[part * len + entry], sum = total + term, seen = sum - total;
    error += (total - (sum - seen)) + (term - seen);
    total = sum;
  }
  // An infinite total has NaN for its error.
  const T sum =
      across<OWNERS>(error == error ? total + error : total, [](T a, T b) { return a + b; });
  if (entry >= len || thread % OWNERS != 0) return;
  const u64 line = entry / job.cols, item = line / job.rows;
  const u64 start = ADDS ? job.c.batch.offset(item) : 0;
  job.result[entry] = Result(job.finished(sum, start, line % job.rows, entry % job.cols));
}
