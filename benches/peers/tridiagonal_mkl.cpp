// A threaded loop over MKL's gtsv, in place, on the tridiagonal rows of the grid. It has no
// interleaved layout, so it gets the same systems one after another.
#include <mkl.h>

#include "serve.h"

template <class T>
void gtsv(MKL_INT m, size_t batch, bool dominant) {
  const size_t count = m * batch;
  const std::vector<std::vector<T>> source = {uniform<T>(count, 1),
                                              uniform<T>(count, 2, dominant ? 4 : 0),
                                              uniform<T>(count, 3), uniform<T>(count, 4)};
  auto operands = source;
  report(
      "mkl", [&] { operands = source; },
      [&] {
#pragma omp parallel for
        for (size_t at = 0; at < count; at += m) {
          T *l = &operands[0][at], *d = &operands[1][at], *u = &operands[2][at],
            *b = &operands[3][at];
          MKL_INT one = 1, info;
          if constexpr (sizeof(T) == 4) {
            sgtsv(&m, &one, l, d, u, b, &m, &info);
          } else {
            dgtsv(&m, &one, l, d, u, b, &m, &info);
          }
        }
      });
}

int main() {
  serve([](auto zero, const std::string& op, int m, int batch) {
    const bool dominant = op == "tri_interleaved" || op == "tri_last";
    if (dominant || op.rfind("tri_pivot", 0) == 0) gtsv<decltype(zero)>(m, batch, dominant);
  });
}
