// A threaded loop over MKL's gbsv, in place and in its own layout, on the banded rows of the grid.
#include <mkl.h>

#include "serve.h"

template <class T>
void gbsv(MKL_INT m, MKL_INT width, size_t batch) {
  const MKL_INT lead = 3 * width + 1, one = 1;
  const std::vector<T> bands = uniform<T>(batch * m * lead, 1), sides = uniform<T>(batch * m, 2);
  std::vector<T> a, b;
  std::vector<MKL_INT> pivots(batch * m);
  report(
      "mkl", [&] { a = bands, b = sides; },
      [&] {
#pragma omp parallel for
        for (size_t at = 0; at < batch * m; at += m) {
          MKL_INT info;
          if constexpr (sizeof(T) == 4) {
            sgbsv(&m, &width, &width, &one, &a[at * lead], &lead, &pivots[at], &b[at], &m, &info);
          } else {
            dgbsv(&m, &width, &width, &one, &a[at * lead], &lead, &pivots[at], &b[at], &m, &info);
          }
        }
      });
}

int main() {
  serve([](auto zero, const std::string& op, int m, int batch) {
    if (op.rfind("band", 0) == 0) gbsv<decltype(zero)>(m, std::stoi(op.substr(4)), batch);
  });
}
