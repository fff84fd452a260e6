// The reciprocal condition number, from norms that are scaled to stay in range for a huge matrix
// and for a tiny one. `a(i, j)` gives an entry of the factors.
#pragma once
#include "lu/diagonal.cuh"

constexpr T HEADROOM = 0x1p24;

// What the matrix is multiplied by before its norm is taken.
template <class Factors>
DEVICE T shrinkage(Factors a, int n) {
  bool large = false;
  for (int k = 0; k < n; k++) large |= fabs(a(k, k)) > 1;
  return large ? 1 / HEADROOM : T(1);
}

// What the inverse is multiplied by, given that shrunk `norm`.
DEVICE T inverse_scale(T norm, T shrink) { return fmin(norm / shrink, HEADROOM); }

// The largest 1-norm among columns `first`, `first + step`, ... of L U times `shrink`.
template <class Factors>
DEVICE T product_norm(Factors a, T shrink, int n, int first, int step) {
  T norm = 0;
#pragma unroll 1
  for (int j = first; j < n; j += step) {
    T column = 0;
#pragma unroll 1
    for (int i = 0; i < n; i++) {
      T entry = i <= j ? a(i, j) : T(0);
      for (int k = 0; k < min(i, j + 1); k++) entry = fma(a(i, k), a(k, j), entry);
      column += fabs(entry) * shrink;
    }
    norm = larger(norm, column);
  }
  return norm;
}

DEVICE Result reciprocal_condition(T norm, T shrink, T inverse_norm, Health health,
                                   bool breakdown) {
  if (health.broken || (health.singular() && breakdown)) return Result(not_a_number<T>());
  if (health.singular() || !is_finite(inverse_norm)) return Result(T(0));
  return Result(inverse_scale(norm, shrink) * shrink / norm / inverse_norm);
}
