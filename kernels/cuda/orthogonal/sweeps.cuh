// Shifted QR sweeps on a tridiagonal or a bidiagonal matrix, by one thread. They are those of the
// CPU's `sweeps.rs`, and hand each step's rotations to `turn`.
#pragma once
#include "orthogonal/team.cuh"

// The cosine and the sine for `V`, and in an SVD those for `U`.
using Turn = Pack<T, TASK == SVD ? 4 : 2>;

// Whether the entry beside row `i` is not negligible. NaN is, so an item that holds it ends at
// once.
DEVICE bool counts(const T* d, const T* e, int i, T floor) {
  constexpr T LIMIT = TOLERANCE * EPSILON;
  return i >= 0 && i + 1 < N &&
         e[i] * e[i] > fma(fabs(d[i + 1]) * fmax(fabs(d[i]), TASK == SVD ? fabs(d[i + 1]) : T(0)),
                           LIMIT * LIMIT, floor * floor);
}

template <class Rotate>
DEVICE void tridiagonal_sweep(T* d, T* e, int start, int end, Rotate turn) {
  const T last = pick(d, end), corner = pick(e, end - 1), half = (pick(d, end - 1) - last) * T(0.5);
  const T shift = last - Divisor(fma(sign(half), root(fma(half, half, corner * corner)), half))(
                             corner * corner);
  T p = pick(d, start) - shift, beside = pick(e, start), c = 1, s = 0;
  each<4>(start, end, [&](int i) {
    if (i + 1 >= N) return;
    const T next = d[i + 1] - shift, ahead = e[i + 1], g = c * beside, h = c * p;
    const T square = fma(p, p, beside * beside), inverse = inverse_root(square);
    if (i > 0) e[i - 1] = s * (square * inverse);
    c = p * inverse, s = beside * inverse;
    p = fma(c, next, -s * g);
    d[i] = fma(s, fma(c, g, s * next), h) + shift;
    if (i + 1 == end) e[i] = s * p, e[i + 1] = 0, d[i + 1] = fma(c, p, shift);
    beside = ahead;
    turn(i, Turn{c, s});
  });
}

// The cosine and the sine that take (f, g) to (r, 0). A bulge may lie far below the floor.
DEVICE T givens(T f, T g, T& c, T& s) {
  T square = fma(f, f, g * g), back = 1;
  if (__builtin_expect(square < FLOOR * FLOOR, false)) {
    const T x = f * (1 / (FLOOR * FLOOR)), y = g * (1 / (FLOOR * FLOOR));
    square = fma(x, x, y * y);
    if (square < FLOOR * FLOOR) return c = 1, s = 0, f;
    f = x, g = y, back = FLOOR * FLOOR;
  }
  const T inverse = inverse_root(square);
  c = f * inverse, s = g * inverse;
  return square * inverse * back;
}

template <class Rotate>
DEVICE void bidiagonal_sweep(T* d, T* e, int start, int end, T floor, bool is_stalled,
                             Rotate turn) {
  // A zero on the diagonal would stop the shift.
  const auto raised = [&](T x) { return fabs(x) < floor ? floor : x; };
  const T before = fabs(raised(pick(d, end - 1))), last = fabs(pick(d, end)),
          corner = pick(e, end - 1);
  const T sum = before + last, gap = before - last, square = corner * corner;
  const T high = (root(fma(sum, sum, square)) + root(fma(gap, gap, square))) * T(0.5);
  const T shift = is_stalled                                  ? T(0)
                  : last * last > fma(before, before, square) ? high
                                                              : Divisor(high)(before * last);
  T own = raised(pick(d, start)), beside = pick(e, start);
  T f = (own - shift) * (own + shift) * (1 / TOP), g = own * beside * (1 / TOP);
  each<2>(start, end, [&](int i) {
    if (i + 1 >= N) return;
    const bool is_last = i + 1 == end;
    const T next = is_last ? d[i + 1] : raised(d[i + 1]), ahead = e[i + 1];
    Turn both;
    T *const right = both.at, *const left = both.at + (TASK == SVD ? 2 : 0);
    const T r = givens(f, g, right[0], right[1]);
    if (i > 0) e[i - 1] = i > start ? r : T(0);
    const T above = fma(right[0], beside, -right[1] * own), below = right[0] * next;
    d[i] = givens(fma(right[0], own, right[1] * beside), right[1] * next, left[0], left[1]);
    f = fma(left[0], above, left[1] * below), g = left[1] * ahead;
    own = fma(left[0], below, -left[1] * above), beside = left[0] * ahead;
    if (is_last) e[i] = f, e[i + 1] = 0, d[i + 1] = own;
    turn(i, both);
  });
}

// The sweeps of one matrix.
struct Sweeps {
  int last_end = 0, tries = 0;

  template <class Rotate>
  DEVICE void next(T* d, T* e, int start, int end, T floor, Rotate turn) {
    if constexpr (TASK == SVD) {
      tries = end == last_end && tries < STALL ? tries + 1 : 0, last_end = end;
      bidiagonal_sweep(d, e, start, end, floor, tries == STALL, turn);
    } else {
      tridiagonal_sweep(d, e, start, end, turn);
    }
  }
};

DEVICE void rotate(T& x, T& y, const T* turn) {
  const T own = x;
  x = fma(turn[1], y, turn[0] * own), y = fma(-turn[1], own, turn[0] * y);
}
