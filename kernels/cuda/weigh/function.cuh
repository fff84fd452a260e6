// A function of eigenvalues, and its divided differences. They are those of the CPU's
// `function.rs`.
#pragma once
#include "tile/limits.cuh"

// Mirrors `map_code` on the host.
enum Map { LOG, EXP, ROOT, INVERSE_ROOT, WHOLE_POWER, POWER };
constexpr Map MAP = Map(MAP_CODE);

struct Applied {
  T p;
  T noise;  // eigenvalues from this to 0 count as 0

  DEVICE Applied(T p, u64 n, T least, T most) : p(p) {
    noise = p > 0 ? -T(n) * EPSILON * fmax(fabs(least), fabs(most)) : T(0);
  }

  // The eigenvalue as it counts, or NaN outside the domain.
  DEVICE T admitted(T x) const {
    if (x < 0 && x >= noise) x = 0;
    const bool is_outside =
        x < 0 ? MAP != EXP && MAP != WHOLE_POWER : x == 0 && (MAP == LOG || p < 0);
    return is_outside ? not_a_number<T>() : x;
  }

  DEVICE T value(T x) const {
    x = admitted(x);
    return MAP == LOG            ? log(x)
           : MAP == EXP          ? exp(x)
           : MAP == ROOT         ? sqrt(x)
           : MAP == INVERSE_ROOT ? 1 / sqrt(x)
                                 : pow(x, p);
  }

  // Not finite if the slope is not at either.
  DEVICE T divided(T a, T b) const {
    a = admitted(a), b = admitted(b);
    if (a != a || b != b || (a == 0 || b == 0) && p > 0 && p < 1) return not_a_number<T>();
    if (MAP == ROOT) return 1 / (sqrt(a) + sqrt(b));
    if (MAP == INVERSE_ROOT) return -1 / (sqrt(a) + sqrt(b)) / (sqrt(a) * sqrt(b));
    const bool is_first = MAP == EXP ? a > b : (fabs(a) > fabs(b)) == (p >= 0);
    const T base = is_first ? a : b, other = is_first ? b : a, gap = other - base;
    if (MAP == EXP) return exp(base) * (gap == 0 ? T(1) : expm1(gap) / gap);
    const T ratio = other / base, step = gap / base;
    const T logarithm = fabs(step) < T(0.5) ? log1p(step)
                        : ratio > LEAST_NORMAL && is_finite(ratio)
                            ? log(ratio)
                            : log(fabs(other)) - log(fabs(base));
    if (MAP == LOG) return gap == 0 ? 1 / a : logarithm / gap;
    if (p == 0) return 0;
    return pow(base, p - 1) *
           (gap == 0 ? p : (ratio > 0 ? expm1(p * logarithm) : pow(ratio, p) - 1) / step);
  }
};
