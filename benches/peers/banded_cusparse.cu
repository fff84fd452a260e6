// cuSPARSE's pentadiagonal solver, in place and in its own layout. Its workspace is allocated
// outside the timed call.
#include "sparse.h"

template <class T>
void gpsv(cusparseHandle_t handle, int m, int batch) {
  const size_t count = size_t(m) * batch;
  const DeviceArray<T> all(6 * count);
  const auto at = [&](int line) { return all.data + line * count; };
  size_t bytes;
  SPARSE(gpsvInterleavedBatch_bufferSizeExt, handle, 0, m, at(0), at(1), at(2), at(3), at(4), at(5),
         batch, &bytes)
  const DeviceArray<char> workspace(bytes);
  report(
      "gpsv", [&] { randomize(all, 1); },
      [&] {
        SPARSE(gpsvInterleavedBatch, handle, 0, m, at(0), at(1), at(2), at(3), at(4), at(5), batch,
               workspace.data)
      });
}

int main() {
  cusparseHandle_t handle;
  OK(cusparseCreate(&handle));
  serve([&](auto zero, const std::string& op, int m, int batch) {
    if (op.rfind("band2", 0) == 0) gpsv<decltype(zero)>(handle, m, batch);
  });
}
