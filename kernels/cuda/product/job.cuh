// What a product's launches are asked to do. Mirrors `Arguments` in batchlin-cuda.
#pragma once
#include "tile/scalar.cuh"
#include "tile/view.cuh"

using Result = TypeOf<RESULT_TYPE>;

struct Arguments {
  u64 count, members, rows, depth, cols;
  u64 parts;                    // of each sum, which lie one after another, each as a dense batch
  u64 item_stride, row_stride;  // of the result
  double scale;
  Result* result;
  T* sums;
  View<TypeOf<A_TYPE>> a;  // with the strides of its tile's rows and columns
  View<TypeOf<B_TYPE>> b;
  View<TypeOf<C_TYPE>> c;
  BatchMap a_members, b_members;

  // An entry of the result, from its sum. The addend's item begins at `start`.
  DEVICE T finished(T sum, u64 start, u64 row, u64 col) const {
    // KEPT has a bit each for the entries above, on and below the diagonal.
    if (KEPT != 7 && !(KEPT & (row < col ? 4 : row == col ? 2 : 1))) return 0;
    return fma(sum, T(scale),
               ADDS ? T(c.data[start + row * c.row_stride + col * c.col_stride]) : 0);
  }
};
