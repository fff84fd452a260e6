// MKL's batched LU, and a threaded loop over its Cholesky, in place, on the dense rows of the grid.
#include <mkl.h>

#include "serve.h"

template <class T>
void lu(MKL_INT n, MKL_INT batch) {
  const MKL_INT stride = n * n;
  const auto source = uniform<T>(size_t(stride) * batch, 1);
  auto a = source;
  std::vector<MKL_INT> pivots(size_t(n) * batch), info(batch);
  report(
      "mkl", [&] { a = source; },
      [&] {
        if (batch == 1 && n > 64) {
          // The plain routine is the one that is tuned for threads within a matrix.
          if constexpr (sizeof(T) == 4) {
            sgetrf(&n, &n, a.data(), &n, pivots.data(), info.data());
          } else {
            dgetrf(&n, &n, a.data(), &n, pivots.data(), info.data());
          }
        } else if constexpr (sizeof(T) == 4) {
          sgetrf_batch_strided(&n, &n, a.data(), &n, &stride, pivots.data(), &n, &batch,
                               info.data());
        } else {
          dgetrf_batch_strided(&n, &n, a.data(), &n, &stride, pivots.data(), &n, &batch,
                               info.data());
        }
      });
}

template <class T>
void cholesky(MKL_INT n, MKL_INT batch) {
  const size_t stride = size_t(n) * n;
  auto source = uniform<T>(stride * batch, 1);
  for (size_t k = 0; k < size_t(n) * batch; k++) source[k * n + k % n] += n + 1;
  auto a = source;
  report(
      "mkl", [&] { a = source; },
      [&] {
#pragma omp parallel for if (batch > 1)
        for (MKL_INT item = 0; item < batch; item++) {
          MKL_INT info;
          if constexpr (sizeof(T) == 4) {
            spotrf("L", &n, a.data() + item * stride, &n, &info);
          } else {
            dpotrf("L", &n, a.data() + item * stride, &n, &info);
          }
        }
      });
}

int main() {
  serve([](auto zero, const std::string& op, int n, int batch) {
    if (op == "lu" || op == "one_lu" || op == "buffer_lu") lu<decltype(zero)>(n, batch);
    if (op == "cholesky" || op == "one_cholesky") cholesky<decltype(zero)>(n, batch);
  });
}
