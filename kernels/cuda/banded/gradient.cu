// The gradient of one part. A thread owns an entry, and sums it over a run of sides.
#include "banded/stored.cuh"

// Mirrors `Gradient` on the host.
struct Gradient {
  Arguments job;
  T* result;
  // Its entries, the part's first row and its rows, and the columns in the parts before it.
  u64 len, top, rows, before;
};

extern "C" __global__ void banded_gradient(const __grid_constant__ Gradient part) {
  using Index = TypeOf<INDEX_TYPE>;
  const Arguments& job = part.job;
  const u64 at = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (at >= part.len) return;
  const Index line = Index(at) / Index(job.cols), sum = line / Index(part.rows);
  const Index run = sum / Index(job.count), item = sum - run * job.count;
  const Stored a(job, item);
  const u32 i = part.top + (line - sum * part.rows);
  const u64 j = i - i % a.size + part.before + (at - line * job.cols) - job.left;
  T entry = 0;
  if (j < a.n && TASK == LOG_DET_GRADIENT) {
    const T weight = *job.input.start(item, 0);
    if (weight != 0) entry = a(i, j) * weight + a.flaw();
  } else if (j < a.n) {
    const T *h = job.output.start(item, 0) + job.output.down(i, a.size),
            *x = job.saved.start(item, 0) + job.saved.down(j, a.size);
    for (u64 side = run * job.run; side < min(job.sides, (run + 1) * job.run); side++) {
      const T own = h[job.output.members.offset(side)], other = x[job.saved.members.offset(side)];
      if (own != 0) entry = fma(-own, other, entry);
    }
  }
  part.result[at] = entry;
}
