// cuSPARSE's batched tridiagonal solvers, in place, on the tridiagonal rows of the grid. Their
// workspace is allocated outside the timed call.
#include "sparse.h"

template <class T>
void time_case(cusparseHandle_t handle, const std::string& op, int m, int batch) {
  const size_t count = size_t(m) * batch;
  const bool pivoting = op.rfind("tri_pivot", 0) == 0;
  const DeviceArray<T> lower(count), diag(count), upper(count), b(count);
  T *l = lower.data, *d = diag.data, *u = upper.data, *x = b.data;
  const auto reset = [&] {
    randomize(lower, 1);
    randomize(diag, 2, T(pivoting ? 0 : 4));
    randomize(upper, 3);
    randomize(b, 4);
  };
  size_t bytes;
  if (op == "tri_last") {
    SPARSE(gtsv2StridedBatch_bufferSizeExt, handle, m, l, d, u, x, batch, m, &bytes)
    const DeviceArray<char> workspace(bytes);
    report("strided", reset,
           [&] { SPARSE(gtsv2StridedBatch, handle, m, l, d, u, x, batch, m, workspace.data) });
  } else if (op == "tri_interleaved" || pivoting) {
    const char* names[] = {"thomas", "lu", "qr"};
    // Our LU and QR meet their namesakes, and Auto the best of those that are stable on the input.
    const int first = op == "tri_pivot_qr" ? 2 : pivoting, last = op == "tri_pivot_lu" ? 1 : 2;
    for (int method = first; method <= last; method++) {
      SPARSE(gtsvInterleavedBatch_bufferSizeExt, handle, method, m, l, d, u, x, batch, &bytes)
      const DeviceArray<char> workspace(bytes);
      report(names[method], reset, [&] {
        SPARSE(gtsvInterleavedBatch, handle, method, m, l, d, u, x, batch, workspace.data)
      });
    }
  }
}

int main() {
  cusparseHandle_t handle;
  OK(cusparseCreate(&handle));
  serve([&](auto zero, const std::string& op, int m, int batch) {
    time_case<decltype(zero)>(handle, op, m, batch);
  });
}
