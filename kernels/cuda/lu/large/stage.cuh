// One launch of a blocked factorization. Mirrors `Stage` in batchlin-cuda.
#pragma once
#include "lu/large/window.cuh"

struct Stage {
  Arguments job;
  u64 start, end;   // the columns that are being, or have just been, factored
  u64 left, right;  // the columns around them that are kept up to date

  DEVICE int width() const { return end - start; }
  DEVICE u32* pivots(u64 item) const {
    return job.pivots_out + item * min(job.rows, job.cols) + start;
  }

  // Columns of the working copy, from row `start` down.
  DEVICE Window<T, PACK> columns(u64 item, u64 first, int count) const {
    const int rows = job.rows;
    return output<PACK>(job.packed, job.cols, item, rows, first, count).part(start, 0, rows, count);
  }

  // Keeps the first zero pivot, which `step` may be.
  DEVICE void report_zero(u64 item, int step) const {
    if (job.info[item] == 0) job.info[item] = start + step + 1;
  }
};
