// A determinant's gradient, which is in range even where the determinant or the inverse is not.
// `a(i, j)` gives an entry of the factors, and `pivot(k)` a pivot.
#pragma once
#include "lu/diagonal.cuh"

DEVICE int clamped(i64 exponent, int least, int most) {
  return max(i64(least), min(i64(most), exponent));
}

// The gradient is the transposed inverse of the identity times `start`, after `finish` and `alpha`.
struct Weight {
  T start = 1, alpha;
  // The incoming gradient times the determinant, with each zero pivot taken as one.
  Product whole;
  int octaves = 0;
  bool singular;

  DEVICE Weight(T grad, Product product, Health health, bool breakdown)
      : whole(product * Product::of(grad)), singular(health.singular()) {
    const bool unknown = health.broken || (singular && (LOG || breakdown));
    alpha = grad == 0 ? T(0) : unknown ? not_a_number<T>() : LOG ? grad : T(1);
    if (LOG) return;
    const int taken = clamped(whole.exponent, -90, 60);
    start = T(ldexp(whole.mantissa, taken));
    octaves = clamped(whole.exponent - taken, -5000, 5000);
  }

  // Completes column `j`, which is `line(0..n)`. If the inverse is of no use, it starts again.
  template <class Factors, class Pivot, class Line>
  DEVICE void finish(Factors a, Pivot pivot, int n, int j, Line line) const {
    if (LOG || alpha != 1) return;
    bool usable = !singular;
#pragma unroll 8
    for (int i = 0; i < n; i++) usable &= is_finite(line(i));
    if (!usable) return from_factors(a, pivot, n, j, line);
#pragma unroll 4
    for (int i = 0; i < (octaves == 0 ? 0 : n); i++) line(i) = ldexp(line(i), octaves);
  }

 private:
  // The column is `P L^-T adj(U)^T e_j`, and `adj(U)` is `det U` times the inverse. As a pivot goes
  // to zero, only the terms that substitution divides by it survive. So a zero pivot divides by
  // one, drops the earlier entries, and ends the right side. The line is scaled down whenever an
  // entry would pass 2^TOP.
  template <class Factors, class Pivot, class Line>
  DEVICE void from_factors(Factors a, Pivot pivot, int n, int j, Line line) const {
    constexpr int TOP = SINGLE ? 96 : -32;
    Product scale = whole;
    int begin = 0;
    bool ended = false;
#pragma unroll 1
    for (int i = 0; i < n; i++) {
      double sum = i == j && !ended;
#pragma unroll 4
      for (int k = max(begin, j); k < i; k++) sum = fma(-double(a(k, i)), double(line(k)), sum);
      const Product top = Product::of(sum), bottom = Product::of(a(i, i) == 0 ? T(1) : a(i, i));
      if (a(i, i) == 0) begin = i, ended = true;
      const int octave = top.exponent - bottom.exponent;
      // The first entry sets the scale.
      const int excess = sum == 0 ? 0 : i == max(begin, j) ? octave - TOP : max(octave - TOP, 0);
      for (int k = begin; k < (excess == 0 ? 0 : i); k++) line(k) = ldexp(line(k), -excess);
      scale.exponent += excess;
      line(i) = T(ldexp(top.mantissa / bottom.mantissa, octave - excess));
    }
#pragma unroll 1
    for (int i = n - 1; i >= 0; i--) {
      T sum = i < begin ? T(0) : line(i);
#pragma unroll 4
      for (int k = i + 1; k < n; k++) sum = fma(-a(k, i), line(k), sum);
      line(i) = sum;
    }
#pragma unroll 1
    for (int i = 0; i < n; i++) line(i) = T(scale.times(line(i)));
#pragma unroll 1
    for (int k = n - 1; k >= 0; k--) {
      const T own = line(k);
      line(k) = line(pivot(k));
      line(pivot(k)) = own;
    }
  }
};
