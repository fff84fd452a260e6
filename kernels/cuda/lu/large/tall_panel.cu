// LU of a narrow panel with more rows than fit on chip.
//
// A block owns the panel, and passes over it once for each column. A thread owns rows, and in
// eliminating one column from them finds their bid for the next.
#include "lu/large/stage.cuh"

constexpr int WARPS = THREADS / WARP;

extern "C" __global__ void __launch_bounds__(THREADS)
    dense_tall_panel(const __grid_constant__ Stage stage) {
  __shared__ Bid bids[WARPS];
  __shared__ T upper[WIDTH];
  const u32 item = blockIdx.x;
  const auto a = stage.columns(item, stage.start, stage.width());
  const auto bid_of = [](T entry, u32 row) { return Bid::of(SOURCE == PIVOTED ? entry : 0, row); };
  Bid bid = Bid::none();
  for (u32 i = threadIdx.x; i < a.rows; i += THREADS) bid = Bid::best(bid, bid_of(a(i, 0), i));

  for (int k = 0; k < a.cols; k++) {
    bid = bid.best_across<WARP>();
    if (threadIdx.x % WARP == 0) bids[threadIdx.x / WARP] = bid;
    __syncthreads();
    const u32 pivot = bids[threadIdx.x % WARPS].best_across<WARPS>().tag();
    if (const int j = threadIdx.x; j < a.cols) {
      upper[j] = a(pivot, j);
      a(pivot, j) = a(k, j), a(k, j) = upper[j];
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      stage.pivots(item)[k] = stage.start + pivot;
      if (upper[k] == 0) stage.report_zero(item, k);
    }
    const Divisor divide = pivot_divisor(upper[k]);
    bid = Bid::none();
    for (u32 i = k + 1 + threadIdx.x; i < a.rows; i += THREADS) {
      T row[WIDTH];
#pragma unroll
      for (int j = 0; j < WIDTH; j++) row[j] = k + j < a.cols ? a(i, k + j) : T(0);
      const T factor = a(i, k) = divide(row[0]);
#pragma unroll
      for (int j = 1; j < WIDTH; j++) {
        if (k + j < a.cols) a(i, k + j) = row[j] = fma(-factor, upper[k + j], row[j]);
      }
      bid = Bid::best(bid, bid_of(row[1], i));
    }
  }
}
