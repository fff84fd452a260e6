// The entries of a system: `Number` is `Real`, or a pair of them when COMPLEX is set.
#pragma once
#include "common.cuh"

using Stored = TypeOf<STORED>;
using Real = TypeOf<REAL>;
constexpr bool DOUBLE = sizeof(Real) == 8;

DEVICE float power_of_two_near_inverse(float size) {
  return __int_as_float(max(0x7f000000 - (__float_as_int(size) & 0x7f800000), 0x00800000));
}
DEVICE double power_of_two_near_inverse(double size) {
  return __hiloint2double(max(0x7fe00000 - (__double2hiint(size) & 0x7ff00000), 0x00100000), 0);
}

// 1 / x to the last bit or so, for an x whose inverse is a normal number. The compiler's division
// does the same, then tests the range again and calls a subroutine.
DEVICE float inverse_of_normal(float x) {
  float r;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x));
  return fma(r, fma(-x, r, 1.0f), r);
}
DEVICE double inverse_of_normal(double x) {
  double r;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(x));
  const double error = fma(-x, r, 1.0);
  r = fma(r, fma(error, error, error), r);
  return fma(r, fma(-x, r, 1.0), r);
}

// The leading bits of |x|. They grow like its logarithm, by ONE_OCTAVE for each factor of two.
constexpr int ONE_OCTAVE = DOUBLE ? 1 << 20 : 1 << 23;
DEVICE int log_size(float x) { return __float_as_int(x) & 0x7fffffff; }
DEVICE int log_size(double x) { return __double2hiint(x) & 0x7fffffff; }

// A product that is rounded by itself and never fused into a sum.
DEVICE float rounded_product(float a, float b) { return __fmul_rn(a, b); }
DEVICE double rounded_product(double a, double b) { return __dmul_rn(a, b); }

#if COMPLEX

constexpr int PARTS = 2;
struct Number {
  Real re, im;
};
DEVICE Number number(Real re) { return {re, 0}; }
DEVICE Number from_parts(const Real* parts) { return {parts[0], parts[1]}; }
DEVICE Real part_of(Number z, int part) { return part ? z.im : z.re; }
DEVICE Number operator-(Number z) { return {-z.re, -z.im}; }
DEVICE Number operator+(Number a, Number b) { return {a.re + b.re, a.im + b.im}; }
DEVICE Number operator*(Number z, Real r) { return {z.re * r, z.im * r}; }
DEVICE Number operator*(Number a, Number b) {
  return {fma(a.re, b.re, -a.im * b.im), fma(a.re, b.im, a.im * b.re)};
}
DEVICE Number rounded_product(Number a, Number b) { return a * b; }
DEVICE Number minus_product(Number c, Number a, Number b) {
  return {fma(a.im, b.im, fma(-a.re, b.re, c.re)), fma(-a.im, b.re, fma(-a.re, b.im, c.im))};
}
DEVICE Number conjugate(Number z) { return {z.re, -z.im}; }
DEVICE bool is_zero(Number z) { return z.re == 0 && z.im == 0; }
DEVICE bool is_finite(Number z) { return isfinite(z.re) && isfinite(z.im); }
DEVICE Real size_of(Number z) { return fmax(fabs(z.re), fabs(z.im)); }
DEVICE int log_size(Number z) { return max(log_size(z.re), log_size(z.im)); }
DEVICE Real squared(Number z) { return fma(z.re, z.re, z.im * z.im); }
DEVICE Real weight(Number z) { return squared(z); }
DEVICE Number inverse_of_normal(Number z) { return conjugate(z) * inverse_of_normal(squared(z)); }

#else

constexpr int PARTS = 1;
using Number = Real;
DEVICE Number number(Real re) { return re; }
DEVICE Number from_parts(const Real* parts) { return parts[0]; }
DEVICE Real part_of(Number z, int) { return z; }
DEVICE Number minus_product(Number c, Number a, Number b) { return fma(-a, b, c); }
DEVICE Number conjugate(Number z) { return z; }
DEVICE bool is_zero(Number z) { return z == 0; }
DEVICE bool is_finite(Number z) { return isfinite(z); }
DEVICE Real size_of(Number z) { return fabs(z); }
DEVICE Real squared(Number z) { return z * z; }
// The cheapest measure that orders numbers exactly as their moduli do.
DEVICE Real weight(Number z) { return fabs(z); }

#endif

DEVICE Number undefined() {
  const Real parts[2] = {not_a_number<Real>(), not_a_number<Real>()};
  return from_parts(parts);
}

// Divides several numbers by one, which may be subnormal or huge.
struct Divisor {
  Real scale;
  Number scaled, inverse;

  DEVICE explicit Divisor(Number by)
      : scale(power_of_two_near_inverse(size_of(by))),
        scaled(by * scale),
        inverse(inverse_of_normal(scaled)) {}

  DEVICE Number divide(Number a) const { return a * scale * inverse; }

  // Exact whenever the quotient can be represented, so that equal rows cancel to zero.
  DEVICE Number divide_exactly(Number a) const {
    const Number quotient = divide(a);
    return minus_product(quotient, -minus_product(a * scale, quotient, scaled), inverse);
  }
};
