// A batch of matrices in global memory. Mirrors `View` on the host.
#pragma once
#include "common.cuh"

template <class E>
struct View {
  const E* data;
  u64 row_stride, col_stride;
  BatchMap batch;
};
