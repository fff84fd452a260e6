// What the diagonal of the factors tells: info and the determinant.
// `a(i, j)` gives an entry of the factors, and `pivot(k)` a pivot.
#pragma once
#include "lu/scalar.cuh"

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
