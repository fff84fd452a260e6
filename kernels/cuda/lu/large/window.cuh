// Rectangles of matrices in global memory.
#pragma once
#include "lu/scalar.cuh"
#include "tile/copy.cuh"

// With W > 1 its rows are contiguous, and it starts and ends at aligned packs of W entries.
template <class E, int W_>
struct Window {
  static constexpr int W = W_;
  E* data;
  i64 row_stride, col_stride;
  int rows, cols;

  DEVICE E& operator()(i64 i, i64 j) const {
    return data[i * row_stride + j * (W > 1 ? 1 : col_stride)];
  }
  DEVICE Pack<T, W> get(int i, int j) const {
    const auto stored = *reinterpret_cast<const Pack<E, W>*>(&(*this)(i, j));
    Pack<T, W> values;
#pragma unroll
    for (int w = 0; w < W; w++) values.at[w] = T(stored.at[w]);
    return values;
  }
  DEVICE void set(int i, int j, Pack<T, W> values) const {
    Pack<E, W> stored;
#pragma unroll
    for (int w = 0; w < W; w++) stored.at[w] = E(values.at[w]);
    *reinterpret_cast<Pack<E, W>*>(&(*this)(i, j)) = stored;
  }

  DEVICE bool has(int i, int j) const { return i < rows && j < cols; }
  DEVICE bool lies_by_columns() const { return W == 1 && row_stride < col_stride; }

  // As much of the rectangle as lies within this one.
  DEVICE Window part(int top, int left, int height, int width) const {
    return {&(*this)(top, left), row_stride, col_stride, min(height, rows - top),
            min(width, cols - left)};
  }
  DEVICE Window<E, 1> by_entries() const { return {data, row_stride, col_stride, rows, cols}; }
  DEVICE Window<E, 1> transposed() const { return {data, col_stride, row_stride, cols, rows}; }
};

// The columns `left .. left + cols` of an item of a strided operand.
template <int W, class E>
DEVICE Window<const E, W> input(const View<E>& view, u64 item, int rows, u64 left, int cols) {
  const i64 col_stride = W > 1 ? 1 : view.col_stride;
  return {view.data + view.batch.offset(item) + left * col_stride, i64(view.row_stride), col_stride,
          rows, cols};
}

// The same of a dense batch whose rows have `pitch` entries.
template <int W, class E>
DEVICE Window<E, W> output(E* batch, u64 pitch, u64 item, int rows, u64 left, int cols) {
  return {batch + item * rows * pitch + left, i64(pitch), 1, rows, cols};
}

struct Everywhere {
  DEVICE bool operator()(int, int) const { return true; }
};
