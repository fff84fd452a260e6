// The triangles of packed factors, and the order in which a solve takes them.
#pragma once
#include "lu/job.cuh"

// A triangle of the matrix or, if FLIPPED, of its transpose.
template <bool LOWER_, bool UNIT_, bool FLIPPED_>
struct Part {
  static constexpr bool LOWER = LOWER_, UNIT = UNIT_, FLIPPED = FLIPPED_;
};
using L = Part<true, true, false>;
using U = Part<false, false, false>;
using LTransposed = Part<false, true, true>;
using UTransposed = Part<true, false, true>;

constexpr bool SWAPS = SOURCE == PIVOTED || SOURCE == FACTORS;

// The triangular solves that make up one with the source matrix, or with its transpose.
template <bool FLIPPED, class Solver>
DEVICE void solve_triangles(Solver& solver) {
  if constexpr (TRIANGULAR) {
    solver.template solve<Part<IS_LOWER != FLIPPED, IS_UNIT, FLIPPED>>();
  } else if constexpr (FLIPPED) {
    solver.template solve<UTransposed>();
    solver.template solve<LTransposed>();
  } else {
    solver.template solve<L>();
    solver.template solve<U>();
  }
}

// A whole solve, by a solver that can also apply the pivots' swaps, or undo them.
template <bool FLIPPED, class Solver, class Pivots>
DEVICE void solve_with_swaps(Solver solver, Pivots pivots) {
  if constexpr (SWAPS && !FLIPPED) solver.template swap<false>(pivots);
  solve_triangles<FLIPPED>(solver);
  if constexpr (SWAPS && FLIPPED) solver.template swap<true>(pivots);
}
