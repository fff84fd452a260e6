// A chunk's part of the solution: from its ends, and to the outputs.
#pragma once
#include "tridiagonal/tile.cuh"

// The unknown before the chunk, its own, and in all further places the one after it.
struct Solution {
  Sides x[ROWS + 2];
};

template <class Way>
DEVICE Solution substitute(const typename Way::Solved (&solved)[ROWS - 2], const Ends& ends,
                           int count) {
  Solution found;
  Sides next = ends.last, after_next = ends.after;
  found.x[0] = ends.before;
  found.x[1] = ends.first;
  found.x[ROWS + 1] = ends.after;
#pragma unroll
  for (int i = ROWS - 1; i > 0; i--) {
    if (i < ROWS - 1 && i + 1 < count) {
      const Sides value = Way::substitute(solved[i < ROWS - 1 ? i - 1 : 0], ends, next, after_next);
      after_next = next;
      next = value;
    }
    found.x[i + 1] = each_side([&](int k) { return i < count ? next.at[k] : ends.after.at[k]; });
  }
  return found;
}

// Each band's gradient is minus the adjoint solution times the conjugate of what it multiplies.
DEVICE void store_band_gradients(const Problem& p, i64 system, Span span, bool reached,
                                 const Number (&adjoint)[ROWS]) {
  const i64 stride = p.output.row, offset = system + span.start * stride;
  const i64 end = span.start + span.count;
  const bool opens = span.opens, closes = span.closes;
  const Stored* solution = p.extra + system;
  Number x[ROWS], products[ROWS];
  load_rows(p.output, p.extra + offset, 0, span.count, span.count == ROWS, x);
  const Number before = load_number(solution + ((opens ? p.rows : span.start) - 1) * stride, 1);
  const Number after = load_number(solution + (closes ? 0 : end) * stride, 1);
  const auto store = [&](Stored* band, int unused_row, auto factor) {
    if (!band) return;
#pragma unroll
    for (int i = 0; i < ROWS; i++)
      products[i] = reached && i != unused_row ? -(adjoint[i] * conjugate(factor(i))) : number(0);
    store_rows(band + offset, stride, span.count, products);
  };
  store(p.more_outputs[0], opens && !p.periodic ? 0 : -1,
        [&](int i) { return i ? x[i - 1] : before; });
  store(p.more_outputs[1], -1, [&](int i) { return x[i]; });
  store(p.more_outputs[2], closes && !p.periodic ? span.count - 1 : -1,
        [&](int i) { return i + 1 < ROWS && i + 1 < span.count ? x[i + 1] : after; });
}

DEVICE void store(const Tile& tile, const Solution& solution, u32 findings) {
  const Problem& p = tile.problem;
  const Span span = tile.span();
  // A system that no gradient reaches gets zeros, even if it is singular.
  const bool reached = !GRADIENT || findings & REACHED;
  const Family family = tile.family();
#pragma unroll
  for (int k = 0; k < SIDES; k++) {
    if (!family.has(k)) return;
    const u64 system = p.output.offset(family.system(k));
    Number rows[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; i++) rows[i] = reached ? solution.x[i + 1].at[k] : number(0);
    if (GRADIENT) store_band_gradients(p, system, span, reached, rows);
    store_rows(p.output.data + system + span.start * p.output.row, p.output.row, span.count, rows);
  }
}
