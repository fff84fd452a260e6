// What the diagonal of the factors tells: info, the determinant, and the slow but safe routes to
// the cofactors and the norm. `a(i, j)` gives an entry of the factors, and `pivot(k)` a pivot.
#pragma once
#include "dense/scalar.cuh"

struct Health {
  u32 first_zero;  // or NONE
  u32 broken;      // whether the diagonal holds an infinity or NaN, as it does if any entry did

  DEVICE u32 info() const { return first_zero + 1; }
  DEVICE bool singular() const { return first_zero != NONE; }
  DEVICE bool regular() const { return !singular() && !broken; }
};

// LANES lanes share the work, and all get the result.
template <int LANES, class Factors, class Index>
DEVICE Health examine(Factors a, Index steps, int lane) {
  Health health{NONE, 0};
#pragma unroll 8
  for (Index i = lane; i < steps; i += LANES) {
    const T d = a(i, i);
    health.first_zero = min(health.first_zero, d == 0 ? u32(i) : NONE);
    health.broken |= !is_finite(d);
  }
  return across<LANES>(health, [](Health x, Health y) {
    return Health{min(x.first_zero, y.first_zero), x.broken | y.broken};
  });
}

// A product that cannot overflow or underflow on the way.
struct Product {
  double mantissa;
  i64 exponent;

  static DEVICE Product of(double x) {
    int exponent = 0;
    const double mantissa = frexp(x, &exponent);
    return {mantissa, exponent};
  }
  DEVICE Product operator*(Product other) const {
    const double product = mantissa * other.mantissa;
    const bool low = fabs(product) < 0.5;
    return {low ? 2 * product : product, exponent + other.exponent - low};
  }
  DEVICE double times(double x) const {
    return ldexp(mantissa * x, int(max(-5000ll, min(5000ll, exponent))));
  }
};

// The determinant with each zero pivot taken as one.
template <int LANES, class Factors, class Pivot>
DEVICE Product nonzero_determinant(Factors a, Pivot pivot, int n, int lane) {
  Product product{0.5, 1};
#pragma unroll 4
  for (int i = lane; i < n; i += LANES) {
    const T d = a(i, i), factor = d == 0 ? T(1) : d;
    product = product * Product::of(pivot(i) == i ? factor : -factor);
  }
  return across<LANES>(product, [](Product x, Product y) { return x * y; });
}

// Writes the determinant, or its logarithm and sign.
DEVICE void write_determinant(const Arguments& job, u64 item, Product product, Health health) {
  if (health.singular()) {
    product.mantissa = health.broken || job.breakdown ? not_a_number<double>() : 0.0;
  }
  const double m = product.mantissa;
  if constexpr (LOG) {
    job.result[item] = Result(T(log(fabs(m)) + double(product.exponent) * 0.6931471805599453));
    job.second[item] = Second(T(m > 0 ? 1.0 : m < 0 ? -1.0 : m));
  } else {
    job.result[item] = Result(T(product.times(1.0)));
  }
}

// What multiplies the transposed inverse in a determinant's gradient.
struct Weight {
  T gain;        // zero, NaN, or the factor
  bool careful;  // whether `cofactor_row` must supply the entries instead, with a gain of one

  DEVICE Weight(T grad, Product product, Health health, bool breakdown) {
    constexpr T TINY = SINGLE ? 0x1p-126 : 0x1p-1022;
    const bool unknown = health.broken || (health.singular() && (LOG || breakdown));
    const T factor = LOG ? grad : T(product.times(grad));
    careful = !LOG && grad != 0 && !unknown &&
              (health.singular() || !is_finite(factor) || fabs(factor) < TINY);
    gain = grad == 0 ? T(0) : unknown ? not_a_number<T>() : careful ? T(1) : factor;
  }
};

// Row `j` of the cofactor matrix, times `scale`, into `line(0..n)`. `cofactor_row` in batchlin-cpu
// derives it.
template <class Factors, class Pivot, class Line>
DEVICE void cofactor_row(Factors a, Pivot pivot, int n, int j, Product scale, Line line) {
  for (int k = 0; k < n; k++) j = j == k ? pivot(k) : j == pivot(k) ? k : j;
#pragma unroll 1
  for (int i = 0; i < n; i++) {
    T sum = i == j;
#pragma unroll 1
    for (int k = j; k < i; k++) sum = fma(-a(i, k), line(k), sum);
    line(i) = sum;
  }
  int end = n;
  bool restarted = false;
#pragma unroll 1
  for (int i = n - 1; i >= 0; i--) {
    T sum = restarted ? T(0) : line(i);
#pragma unroll 1
    for (int k = i + 1; k < end; k++) sum = fma(-a(i, k), line(k), sum);
    if (a(i, i) == 0) end = i + 1, restarted = true;
    line(i) = pivot_divisor(a(i, i))(sum);
  }
#pragma unroll 1
  for (int i = 0; i < n; i++) line(i) = i < end ? T(scale.times(line(i))) : T(0);
}

// The largest 1-norm among columns `first`, `first + step`, ... of L U.
template <class Factors>
DEVICE T product_norm(Factors a, int n, int first, int step) {
  T norm = 0;
#pragma unroll 1
  for (int j = first; j < n; j += step) {
    T column = 0;
#pragma unroll 1
    for (int i = 0; i < n; i++) {
      T entry = i <= j ? a(i, j) : T(0);
      for (int k = 0; k < min(i, j + 1); k++) entry = fma(a(i, k), a(k, j), entry);
      column += fabs(entry);
    }
    norm = larger(norm, column);
  }
  return norm;
}

// `inverse_norm` is the norm of the inverse times `min(norm, 1)`, which keeps it in range.
DEVICE Result reciprocal_condition(T norm, T inverse_norm, Health health, bool breakdown) {
  if (health.broken || (health.singular() && breakdown)) return Result(not_a_number<T>());
  if (health.singular() || !is_finite(inverse_norm)) return Result(T(0));
  return Result(fmin(norm, T(1)) / norm / inverse_norm);
}
