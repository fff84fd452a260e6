// cuBLAS's batched LU and triangular solve, in place, on the dense rows of the grid.
#include <cublas_v2.h>

#include "serve.h"

// Matrices, and the array of pointers to them that cuBLAS takes.
template <class T>
struct Batch {
  DeviceArray<T> values;
  DeviceArray<T*> pointers;
  Batch(size_t entries, int batch) : values(entries * batch), pointers(batch) {
    std::vector<T*> host(batch);
    for (int i = 0; i < batch; i++) host[i] = values.data + i * entries;
    OK(cudaMemcpy(pointers.data, host.data(), batch * sizeof(T*), cudaMemcpyHostToDevice));
  }
};

template <class T>
void lu(cublasHandle_t blas, int n, int batch) {
  const Batch<T> a(size_t(n) * n, batch);
  const DeviceArray<int> pivots(size_t(n) * batch), info(batch);
  report(
      "cublas", [&] { randomize(a.values, 1); },
      [&] {
        if constexpr (sizeof(T) == 4) {
          OK(cublasSgetrfBatched(blas, n, a.pointers.data, n, pivots.data, info.data, batch));
        } else {
          OK(cublasDgetrfBatched(blas, n, a.pointers.data, n, pivots.data, info.data, batch));
        }
      });
}

// A row-major solve is one from the right for cuBLAS. Both sides are timed, and the better counts.
void triangular(cublasHandle_t blas, int n, int sides, int batch) {
  const Batch<float> a(size_t(n) * n, batch), b(size_t(n) * sides, batch);
  const float one = 1;
  randomize(a.values, 1, 0.0f, 1.0f / n);
  for (const bool left : {true, false}) {
    const int rows = left ? n : sides, cols = left ? sides : n;
    report(
        left ? "cublas-left" : "cublas-right", [&] { randomize(b.values, 2); },
        [&] {
          OK(cublasStrsmBatched(blas, left ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT,
                                left ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N,
                                CUBLAS_DIAG_UNIT, rows, cols, &one, a.pointers.data, n,
                                b.pointers.data, rows, batch));
        });
  }
}

int main() {
  cublasHandle_t blas;
  OK(cublasCreate(&blas));
  serve([&](auto zero, const std::string& op, int n, int batch) {
    if (op == "lu") lu<decltype(zero)>(blas, n, batch);
    if (op == "triangular_64") triangular(blas, n, 64, batch);
    if (op == "triangular_128") triangular(blas, n, 128, batch);
  });
}
