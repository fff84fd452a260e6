// What a launch of a factorization is asked to do. Mirrors `Task` in batchlin-core and `Arguments`
// in batchlin-cuda.
#pragma once
#include "tile/limits.cuh"
#include "tile/view.cuh"

enum Task { QR, EIGH, SVD };
constexpr Task TASK = Task(TASK_CODE);

using Result = TypeOf<RESULT_TYPE>;

struct Arguments {
  u64 count, rows, cols;
  Result *left, *values, *right;  // dense, and null where they are not wanted
  T* workspace;
  View<TypeOf<A_TYPE>> a;
};

constexpr T power(int exponent) {
  T x = 1;
  for (int i = 0; i < exponent; i++) x *= 2;
  for (int i = 0; i > exponent; i--) x /= 2;
  return x;
}

// The power of two at or below a normal magnitude, and 0 for a smaller one.
DEVICE float octave(float x) { return __int_as_float(__float_as_int(x) & 0x7f800000); }
DEVICE double octave(double x) { return __hiloint2double(__double2hiint(x) & 0x7ff00000, 0); }

// The magnitude, or infinity for NaN, which `fmax` would drop.
DEVICE T magnitude(T x) { return x == x ? fabs(x) : T(__int_as_float(0x7f800000)); }

DEVICE T sign(T x) { return x < 0 ? T(-1) : T(1); }

constexpr T FLOOR = power(FLOOR_EXPONENT), TOP = power(TOP_EXPONENT);

// The power of two that divides `largest` to the top of the range, or as near as a normal one can.
DEVICE T unit_for(T largest) { return fmax(octave(largest) * (1 / TOP), LEAST_NORMAL); }

// The reciprocal of that, by its bits.
DEVICE float undoing(float unit) { return __int_as_float(0x7f000000 - __float_as_int(unit)); }
DEVICE double undoing(double unit) {
  return __hiloint2double(0x7fe00000 - __double2hiint(unit), 0);
}

// Without the branches of a root and a quotient. `x` is normal.
DEVICE float inverse_root(float x) {
  float r;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x));
  return fma(fma(-x * r, r, 1.f), 0.5f * r, r);
}

DEVICE double inverse_root(double x) {
  double r;
  asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(x));
  const double miss = fma(-x * r, r, 1.0);
  return fma(fma(0.375, miss, 0.5), miss * r, r);
}

DEVICE T root(T x) { return x * inverse_root(x); }

// What a reflection takes a column to, from its `head` and the sum of the squares of the `rest`.
DEVICE T reflected(T head, T rest) {
  return rest > FLOOR * FLOOR ? -sign(head) * root(fma(head, head, rest)) : head;
}

// Its `g`, given the head of its `v`.
DEVICE T gain_for(T beta, T head) { return head == 0 ? T(0) : Divisor(beta * head)(T(-1)); }

DEVICE T plus(T a, T b) { return a + b; }
