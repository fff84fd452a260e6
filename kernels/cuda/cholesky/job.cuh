// What a Cholesky launch is asked to do. Mirrors `Task` in batchlin-core and `Arguments` in
// batchlin-cuda.
#pragma once
#include "tile/scalar.cuh"
#include "tile/view.cuh"

enum Task {
  FACTOR,
  ADOPT,
  LOG_DET,
  SOLVE,
  SOLVE_GRAD,
  INVERSE,
  GAUSSIAN,
  FACTOR_GRAD,
  LOG_DET_GRAD,
  GAUSSIAN_GRAD
};
constexpr Task TASK = Task(TASK_CODE);

using Result = TypeOf<RESULT_TYPE>;
using Second = TypeOf<SECOND_TYPE>;

struct Arguments {
  u64 count, size, sides;  // `size` is that of the whole matrix, of which `a` may be a block
  u64 start;               // that block's first row
  Result* result;          // outputs are dense, and null where they are not wanted
  Second* second;
  u32* info;
  View<TypeOf<A_TYPE>> a;
  View<TypeOf<B_TYPE>> b;
  View<TypeOf<GRAD_TYPE>> grad;
};

// (a + b) / 2, without overflow, and exactly if they are equal.
DEVICE T mean(T a, T b) { return a == b ? a : T(0.5) * a + T(0.5) * b; }
