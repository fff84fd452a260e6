// Elimination that chooses among all the equations that hold an unknown, or rotates them. It is
// Gaussian elimination, or QR, of the matrix with its columns reordered, so a singular block does
// no harm. Or it keeps the diagonal pivots, as WAY says.
#pragma once
#include "tridiagonal/chunk.cuh"

// An equation starts with the two unknowns at the top end of its run; the next is eliminated.
constexpr int TARGET = 2;

template <int N>
DEVICE int log_size(const Equation<N>& e) {
  int size = log_size(e.at[0]);
#pragma unroll
  for (int k = 1; k < N; k++) size = max(size, log_size(e.at[k]));
  return size;
}

template <int N>
DEVICE void swap_if(bool swap, Equation<N>& a, Equation<N>& b) {
  const Equation<N> old_a = a;
#pragma unroll
  for (int k = 0; k < N; k++) {
    a.at[k] = swap ? b.at[k] : a.at[k];
    b.at[k] = swap ? old_a.at[k] : b.at[k];
  }
  a.rhs = each_side([&](int k) { return swap ? b.rhs.at[k] : a.rhs.at[k]; });
  b.rhs = each_side([&](int k) { return swap ? old_a.rhs.at[k] : b.rhs.at[k]; });
}

// Makes `pivot` the equation whose target is largest beside its other entries. By size alone, the
// first two columns can grow like the Fibonacci numbers, as for the bands (-0.9, 0.9, 1).
template <int N, int OTHERS>
DEVICE void choose_pivot(Equation<N>& pivot, Equation<N> (&others)[OTHERS]) {
  int sizes[OTHERS], largest = log_size(pivot);
#pragma unroll
  for (int r = 0; r < OTHERS; r++) largest = max(largest, sizes[r] = log_size(others[r]));
  // The floor keeps the multipliers far from overflow.
  const int floor = largest - 40 * ONE_OCTAVE;
  const auto merit = [&](const Equation<N>& e, int size) {
    return is_zero(e.at[TARGET]) ? -0x7fffffff - 1 : log_size(e.at[TARGET]) - max(size, floor);
  };
  int best = merit(pivot, log_size(pivot));
#pragma unroll
  for (int r = 0; r < OTHERS; r++) {
    const int rival = merit(others[r], sizes[r]);
    swap_if(r == 0 ? rival >= best : rival > best, pivot, others[r]);
    best = max(best, rival);
  }
}

// A Givens rotation that moves the target of `other` into `pivot`.
template <int N>
DEVICE void rotate(Equation<N>& pivot, Equation<N>& other) {
  const Real size = fmax(size_of(pivot.at[TARGET]), size_of(other.at[TARGET]));
  const Real scale = power_of_two_near_inverse(size);
  const bool idle = is_zero(other.at[TARGET]);
  const Number a = idle ? number(1) : pivot.at[TARGET] * scale, b = other.at[TARGET] * scale;
  const Real inverse_length = rsqrt(squared(a) + squared(b));
  const Number cosine = a * inverse_length, sine = b * inverse_length;
  const auto turn = [&](Number& p, Number& o) {
    const Number old_p = p;
    p = minus_product(conjugate(cosine) * p, -conjugate(sine), o);
    o = rounded_product(cosine, o) + -rounded_product(sine, old_p);
  };
#pragma unroll
  for (int k = 0; k < N; k++) turn(pivot.at[k], other.at[k]);
#pragma unroll
  for (int k = 0; k < SIDES; k++) turn(pivot.rhs.at[k], other.rhs.at[k]);
}

// Maps each number of an equation but the target, which is dropped.
template <int N, class F>
DEVICE Equation<N - 1> without_target(const Equation<N>& a, const Equation<N>& b, F f) {
  Equation<N - 1> result;
#pragma unroll
  for (int k = 0; k < N - 1; k++)
    result.at[k] = f(a.at[k + (k >= TARGET)], b.at[k + (k >= TARGET)]);
  result.rhs = each_side([&](int k) { return f(a.rhs.at[k], b.rhs.at[k]); });
  return result;
}

DEVICE u32 judge_pivot(Number pivot) {
  return is_zero(pivot) ? SINGULAR : is_finite(pivot) ? 0 : NOT_FINITE;
}

// Removes the target from `others`, giving `rest`, and returns the equation that defines it, with
// an implied coefficient of one.
template <int WAY, int N, int OTHERS>
DEVICE Equation<N - 1> eliminate(Equation<N> pivot, Equation<N> (&others)[OTHERS],
                                 Equation<N - 1> (&rest)[OTHERS], u32& findings) {
  if (WAY == QR) {
#pragma unroll
    for (int r = 0; r < OTHERS; r++) rotate(pivot, others[r]);
  } else if (WAY == LU) {
    choose_pivot(pivot, others);
  }
  findings |= judge_pivot(pivot.at[TARGET]);
  const Divisor divisor(pivot.at[TARGET]);
#pragma unroll
  for (int r = 0; r < OTHERS; r++) {
    const Number multiplier = divisor.divide_exactly(others[r].at[TARGET]);
    rest[r] = without_target(others[r], pivot, [&](Number own, Number pivots) {
      return WAY == QR ? own : minus_product(own, multiplier, pivots);
    });
  }
  return without_target(pivot, pivot, [&](Number own, Number) { return divisor.divide(own); });
}

template <int N>
DEVICE Sides evaluate(const Equation<N>& e, const Sides (&x)[N]) {
  Sides value = e.rhs;
#pragma unroll
  for (int k = 0; k < N; k++) value = minus_product(value, e.at[k], x[k]);
  return value;
}

// The same equation over more unknowns, its own starting at `SHIFT`.
template <int N, int SHIFT>
DEVICE Equation<N> widened(const Equation<4>& e) {
  Equation<N> wide{};
#pragma unroll
  for (int k = 0; k < 4; k++) wide.at[k + SHIFT] = e.at[k];
  wide.rhs = e.rhs;
  return wide;
}

// Solves the segment of a whole system, whose ends meet: x[-1] is x[m-1], and x[m] is x[0]. The
// coefficients of those two are zero unless the system is periodic.
template <int WAY>
DEVICE Ends close(const Segment& whole, u32& findings) {
  const auto wrapped = [](const Equation<4>& e) {
    return Equation<4>{{number(0), number(0), e.at[1] + e.at[3], e.at[2] + e.at[0]}, e.rhs};
  };
  Equation<4> other[1] = {wrapped(whole.bottom)};
  Equation<3> rest[1];
  const Equation<3> top = eliminate<WAY>(wrapped(whole.top), other, rest, findings);
  findings |= judge_pivot(rest[0].at[TARGET]);
  const Divisor divisor(rest[0].at[TARGET]);
  const bool broken = findings & (SINGULAR | NOT_FINITE);
  const Sides last = each_side(
      [&](int k) { return broken ? undefined() : divisor.divide_exactly(rest[0].rhs.at[k]); });
  const Sides first = minus_product(top.rhs, top.at[TARGET], last);
  return {last, first, last, first};
}

// WAY is THOMAS, LU or QR.
template <int WAY>
struct Careful {
  using Reduced = Segment;
  // x[k] from x[i-1], x[i], x[k+1] and x[k+2], in the run that starts at row i.
  using Solved = Equation<4>;
  struct Joint {
    Equation<5> left;
    Equation<4> right;
  };

  DEVICE static Segment reduce(const Chunk& c, Solved (&solved)[ROWS - 2], u32& findings) {
    const Number zero = number(0);
    Equation<4> run[2] = {{{c.lower[0], c.diag[0], c.upper[0], zero}, c.side(0)},
                          {{zero, c.lower[1], c.diag[1], c.upper[1]}, c.side(1)}};
#pragma unroll
    for (int i = 2; i < ROWS; i++) {
      if (i < c.count) {
        Equation<5> others[2] = {widened<5, 0>(run[0]),
                                 {{zero, zero, c.lower[i], c.diag[i], c.upper[i]}, c.side(i)}};
        solved[i - 2] = eliminate<WAY>(widened<5, 0>(run[1]), others, run, findings);
      }
    }
    return {run[0], run[1]};
  }

  DEVICE static Joint merge(Segment& left, const Segment& right, u32& findings) {
    Equation<6> three[3] = {widened<6, 0>(left.top), widened<6, 2>(right.top),
                            widened<6, 2>(right.bottom)};
    Equation<5> rest[3];
    Equation<4> run[2];
    Joint joint;
    joint.left = eliminate<WAY>(widened<6, 0>(left.bottom), three, rest, findings);
    Equation<5> two[2] = {rest[0], rest[2]};
    joint.right = eliminate<WAY>(rest[1], two, run, findings);
    left = {run[0], run[1]};
    return joint;
  }

  DEVICE static Segment segment(const Segment& run) { return run; }
  DEVICE static Segment reduced(const Segment& run) { return run; }
  DEVICE static Ends close(const Segment& whole, u32& findings) {
    return ::close<WAY>(whole, findings);
  }

  DEVICE static void split(const Joint& joint, const Ends& ends, Sides& left_last,
                           Sides& right_first) {
    right_first = evaluate(joint.right, {ends.before, ends.first, ends.last, ends.after});
    left_last = evaluate(joint.left, {ends.before, ends.first, right_first, ends.last, ends.after});
  }

  DEVICE static Sides substitute(const Solved& solved, const Ends& ends, Sides next,
                                 Sides after_next) {
    return evaluate(solved, {ends.before, ends.first, next, after_next});
  }
};
