// What a launch is asked to do. Mirrors `Job` in batchlin-core and `Arguments` in batchlin-cuda.
#pragma once
#include "tile/scalar.cuh"
#include "tile/view.cuh"

enum Source { PIVOTED, UNPIVOTED, FACTORS, LOWER, UPPER, UNIT_LOWER, UNIT_UPPER };
enum Task {
  FACTOR,
  INFO,
  SOLVE,
  INVERSE,
  DET,
  RCOND,
  DET_GRAD,
  SOLVE_GRAD,
  INVERSE_GRAD,
  FACTOR_GRAD
};

constexpr Source SOURCE = Source(SOURCE_CODE);
constexpr Task TASK = Task(TASK_CODE);
constexpr bool TRANSPOSED = TASK_FLAG, LOG = TASK_FLAG;  // for solves, and for determinants
constexpr bool FACTORING = SOURCE == PIVOTED || SOURCE == UNPIVOTED;
constexpr bool TRIANGULAR = SOURCE >= LOWER;
constexpr bool IS_LOWER = SOURCE == LOWER || SOURCE == UNIT_LOWER;
constexpr bool IS_UNIT = SOURCE >= UNIT_LOWER;

using Result = TypeOf<RESULT_TYPE>;
using Second = TypeOf<SECOND_TYPE>;

// Whether a triangular source stores this entry.
constexpr bool in_triangle(int row, int col) {
  return row == col ? !IS_UNIT : (row > col) == IS_LOWER;
}

struct Arguments {
  u64 count, rows, cols;  // of `a`
  u64 sides;              // the columns of `b`
  u64 breakdown;          // whether a zero pivot leaves the determinant unknown
  T* packed;              // outputs are dense, and null where they are not wanted
  u32 *pivots_out, *info;
  Result* result;
  Second* second;
  T* workspace;
  View<TypeOf<A_TYPE>> a;
  View<u32> pivots;
  View<TypeOf<B_TYPE>> b;
  View<TypeOf<X_TYPE>> x;
};
