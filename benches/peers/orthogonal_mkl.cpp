// A threaded loop over MKL's QR, eigendecomposition and SVD, in place.
#include <mkl.h>

#include "serve.h"

template <class Single, class Double>
auto in(float, Single single, Double) {
  return single;
}
template <class Single, class Double>
auto in(double, Single, Double twice) {
  return twice;
}

template <class T>
void factor(const std::string& op, MKL_INT n, int batch) {
  const auto source = uniform<T>(size_t(n) * n * batch, 1);
  auto a = source;
  const MKL_INT room = 8 * n * n + 80 * n + 64, whole_room = 8 * n + 8;
  const bool is_qr = op == "qr", is_svd = op == "svd";
  report(
      "mkl", [&] { a = source; },
      [&] {
#pragma omp parallel
        {
          std::vector<T> values(n), u(n * n), vt(n * n), work(room);
          std::vector<MKL_INT> wholes(whole_room);
          MKL_INT info;
#pragma omp for
          for (int item = 0; item < batch; item++) {
            T* const x = a.data() + size_t(item) * n * n;
            if (is_qr) {
              in(T(), sgeqrf, dgeqrf)(&n, &n, x, &n, values.data(), work.data(), &room, &info);
              in(T(), sorgqr, dorgqr)(&n, &n, &n, x, &n, values.data(), work.data(), &room, &info);
            } else if (is_svd) {
              in(T(), sgesdd, dgesdd)("S", &n, &n, x, &n, values.data(), u.data(), &n, vt.data(),
                                      &n, work.data(), &room, wholes.data(), &info);
            } else {
              in(T(), ssyevd, dsyevd)("V", "L", &n, x, &n, values.data(), work.data(), &room,
                                      wholes.data(), &whole_room, &info);
            }
            OK(info);
          }
        }
      });
}

int main() {
  serve([](auto zero, const std::string& op, int n, int batch) {
    if (op == "qr" || op == "eigh" || op == "svd") factor<decltype(zero)>(op, n, batch);
  });
}
