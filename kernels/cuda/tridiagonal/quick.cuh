// Elimination without pivoting, which reports UNSAFE unless it was as stable as pivoting.
//
// A pivot that is the largest entry of its row, or of its column, creates no off-diagonal entry
// larger than those it removes. That depends on the scales of the rows and columns, so no diagonal
// entry may grow much either, which does not. Matrices that are diagonally dominant by rows or by
// columns pass, in any order of elimination.
#pragma once
#include "tridiagonal/careful.cuh"

struct Quick {
  // `lower x[i-1] + diag x[i] + upper x[i+1] = rhs`, where eliminated unknowns are skipped.
  struct Row {
    Number lower, diag, upper;
    Sides rhs;
  };
  struct Reduced {
    Row top, bottom;
  };
  // `x[k] = rhs - first x[i] - next x[k+1]`, in the run that starts at row i.
  struct Solved {
    Number first, next;
    Sides rhs;

    DEVICE Sides evaluate(Sides x_first, Sides x_next) const {
      return minus_product(minus_product(rhs, first, x_first), next, x_next);
    }
  };
  struct Joint {
    Solved left, right;
  };

  // Rounding must not fail a matrix that is only just dominant.
  static constexpr Real SLACK = 0.97;
  // A pivot that has lost this much to cancellation might be an exact zero under careful rounding.
  static constexpr Real CANCELLED = COMPLEX ? 0x1p-32 : 0x1p-16;
  static constexpr Real SMALLEST = DOUBLE ? Real(0x1p-1000) : Real(0x1p-120);

  static constexpr Real GROWTH = COMPLEX ? 16 : 4;

  DEVICE static bool has_cancelled(Number now, Number before) {
    return !(weight(now) >= CANCELLED * weight(before));
  }
  DEVICE static bool has_grown(Number now, Number before) {
    return METHOD == AUTO && weight(now) > GROWTH * weight(before);
  }
  DEVICE static bool is_moderate(Number pivot) {
    return weight(pivot) >= SMALLEST && weight(pivot) <= 1 / SMALLEST;
  }

  // Whether some diagonal entry leads neither its row nor its column, so that trying is a waste.
  DEVICE static bool is_hopeless(const Chunk& c) {
    bool hopeless = false;
#pragma unroll
    for (int i = 1; i < ROWS - 1; i++) {
      const auto below = [&](Number entry) { return weight(c.diag[i]) < weight(entry); };
      const bool in_row = below(c.lower[i]) | below(c.upper[i]);
      const bool in_column = below(c.upper[i - 1]) | below(c.lower[i + 1]);
      hopeless |= in_row & in_column;
    }
    return hopeless;
  }

  // Adds `row` below the run and eliminates the unknown that was its last.
  DEVICE static Solved append(Reduced& run, Row row, bool& unsafe) {
    Row& top = run.top;
    const Row pivot = run.bottom;
    const Real size = weight(pivot.diag);
    unsafe |= !is_moderate(pivot.diag);
    const Number inverse = inverse_of_normal(pivot.diag);
    const Solved solved{pivot.lower * inverse, pivot.upper * inverse, pivot.rhs * inverse};
    run.bottom = {-(row.lower * solved.first), minus_product(row.diag, row.lower, solved.next),
                  row.upper, minus_product(row.rhs, row.lower, solved.rhs)};
    if (METHOD == AUTO) {
      const Real bound = size * (1 / SLACK);
      const bool leads_row = weight(pivot.lower) <= bound && weight(pivot.upper) <= bound;
      const bool leads_column = weight(top.upper) <= bound && weight(row.lower) <= bound;
      unsafe |= !(leads_row || leads_column);
    }
    unsafe |= has_cancelled(run.bottom.diag, row.diag) | has_grown(run.bottom.diag, row.diag);
    top = {top.lower, minus_product(top.diag, top.upper, solved.first), -(top.upper * solved.next),
           minus_product(top.rhs, top.upper, solved.rhs)};
    return solved;
  }

  DEVICE static u32 verdict(bool unsafe, const Reduced& run, Number top_diag) {
    const Number now = run.top.diag;
    return unsafe | has_cancelled(now, top_diag) | has_grown(now, top_diag) ? UNSAFE : 0;
  }

  DEVICE static Reduced reduce(const Chunk& c, Solved (&solved)[ROWS - 2], u32& findings) {
    const auto row = [&](int i) { return Row{c.lower[i], c.diag[i], c.upper[i], c.side(i)}; };
    Reduced run{row(0), row(1)};
    bool unsafe = false;
#pragma unroll
    for (int i = 2; i < ROWS; i++)
      if (i < c.count) solved[i - 2] = append(run, row(i), unsafe);
    findings |= verdict(unsafe, run, c.diag[0]);
    return run;
  }

  DEVICE static Joint merge(Reduced& left, const Reduced& right, u32& findings) {
    const Number top_diag = left.top.diag;
    bool unsafe = false;
    const Solved left_last = append(left, right.top, unsafe);
    const Solved right_first = append(left, right.bottom, unsafe);
    findings |= verdict(unsafe, left, top_diag);
    return {left_last, right_first};
  }

  DEVICE static Segment segment(const Reduced& run) {
    const Number zero = number(0);
    return {{{run.top.lower, run.top.diag, run.top.upper, zero}, run.top.rhs},
            {{zero, run.bottom.lower, run.bottom.diag, run.bottom.upper}, run.bottom.rhs}};
  }

  DEVICE static Reduced reduced(const Segment& run) {
    return {{run.top.at[0], run.top.at[1], run.top.at[2], run.top.rhs},
            {run.bottom.at[1], run.bottom.at[2], run.bottom.at[3], run.bottom.rhs}};
  }

  DEVICE static Ends close(const Segment& whole, u32& findings) {
    const auto [top, bottom] = reduced(whole);
    const Number beside = top.lower + top.upper, below = bottom.lower + bottom.upper;
    const Number last = minus_product(bottom.diag, below, beside * inverse_of_normal(top.diag));
    const bool leads = fmin(weight(beside), weight(below)) <= weight(top.diag) * (1 / SLACK);
    if (METHOD == AUTO && (!is_moderate(top.diag) || !leads || has_grown(last, bottom.diag)))
      findings |= UNSAFE;
    return ::close<THOMAS>(whole, findings);
  }

  DEVICE static void split(const Joint& joint, const Ends& ends, Sides& left_last,
                           Sides& right_first) {
    right_first = joint.right.evaluate(ends.first, ends.last);
    left_last = joint.left.evaluate(ends.first, right_first);
  }

  DEVICE static Sides substitute(const Solved& solved, const Ends& ends, Sides next, Sides) {
    return solved.evaluate(ends.first, next);
  }
};
