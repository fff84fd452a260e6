// Narrow bands and small blocks. A thread owns a matrix, and keeps the window in registers, with
// its few sides as further columns. Only U and the eliminated sides go to the workspace,
// interleaved. Blocks count as a band with zeros. Rows are read several at a time, to hide the
// memory's latency.
#include "banded/job.cuh"

constexpr int WIDTH = BELOW + ABOVE + 1, LINE = WIDTH + SIDE_COUNT;
constexpr int WORDS = LINE * sizeof(T) / 4, AHEAD = WORDS <= 8 ? 8 : WORDS <= 14 ? 4 : 2;

extern "C" __global__ void __launch_bounds__(THREADS)
    banded_narrow(const __grid_constant__ Arguments job) {
  const u64 item = u64(blockIdx.x) * THREADS + threadIdx.x;
  if (item >= job.count) return;
  const Given given(job, item);
  const i64 n = job.blocks * BLOCK_SIZE;
  const T* b[SIDE_COUNT + 1];
#pragma unroll
  for (int s = 0; s < SIDE_COUNT; s++) b[s] = job.input.start(item, s);
  const auto stored = [&](i64 k, int j) -> T& {
    return job.workspace[(k * LINE + j) * job.count + item];
  };
  T poison = 0;
  // Row i, from column k on.
  const auto read = [&](i64 i, i64 k, T(&row)[LINE]) {
#pragma unroll
    for (int j = 0; j < WIDTH; j++) row[j] = given(i, k + j, BLOCK_SIZE);
#pragma unroll
    for (int s = 0; s < SIDE_COUNT; s++) {
      row[WIDTH + s] = i < n ? b[s][job.input.down(i, BLOCK_SIZE)] : T(0);
    }
  };

  T window[BELOW + 1][LINE];
#pragma unroll
  for (int i = 0; i < BELOW; i++) {
    read(i, 0, window[i]);
#pragma unroll
    for (int j = 0; j < WIDTH; j++) poison = fma(window[i][j], T(0), poison);
  }
  Tally tally;
  for (i64 first = 0; first < n; first += AHEAD) {
    T next[AHEAD][LINE];
#pragma unroll
    for (int step = 0; step < AHEAD; step++) read(first + step + BELOW, first + step, next[step]);
#pragma unroll
    for (int step = 0; step < AHEAD; step++) {
      if (first + step >= n) break;
#pragma unroll
      for (int j = 0; j < LINE; j++) {
        window[BELOW][j] = next[step][j];
        if (j < WIDTH) poison = fma(next[step][j], T(0), poison);
      }
      int chosen = 0;
      T best = window[0][0], top[LINE];
#pragma unroll
      for (int i = 1; i <= BELOW; i++) {
        if (fabs(window[i][0]) > fabs(best)) best = window[i][0], chosen = i;
      }
      tally.take(first + step, best, chosen > 0);
      poison = fma(best, T(0), poison);
#pragma unroll
      for (int j = 0; j < LINE; j++) {
        top[j] = window[0][j];
#pragma unroll
        for (int i = 1; i <= BELOW; i++) {
          top[j] = i == chosen ? window[i][j] : top[j];
          window[i][j] = i == chosen ? window[0][j] : window[i][j];
        }
        if (SIDE_COUNT > 0) stored(first + step, j) = top[j];
      }
      // The window moves up and to the left as it is updated.
#pragma unroll
      for (int i = 1; i <= BELOW; i++) {
        const T multiplier = window[i][0] / (best == 0 ? T(1) : best);
#pragma unroll
        for (int j = 1; j < LINE; j++) {
          window[i - 1][j < WIDTH ? j - 1 : j] = fma(-multiplier, top[j], window[i][j]);
        }
        window[i - 1][WIDTH - 1] = 0;
      }
    }
  }
  const T flaw = tally.report(job, item, poison);

  if constexpr (SIDE_COUNT > 0) {
    // `later` holds the solutions in the rows after this one, from its second place.
    T *x[SIDE_COUNT + 1], instead[SIDE_COUNT + 1], later[SIDE_COUNT + 1][WIDTH + 1] = {};
#pragma unroll
    for (int s = 0; s < SIDE_COUNT; s++) {
      x[s] = job.output.start(item, s);
      instead[s] = verdict(job, b[s], BLOCK_SIZE, flaw);
    }
    for (i64 last = n - 1; last >= 0; last -= AHEAD) {
      T rows[AHEAD][LINE];
#pragma unroll
      for (int step = 0; step < AHEAD; step++) {
#pragma unroll
        for (int j = 0; j < LINE; j++) rows[step][j] = stored(max(last - step, i64(0)), j);
      }
#pragma unroll
      for (int step = 0; step < AHEAD; step++) {
        if (step > last) break;
#pragma unroll
        for (int s = 0; s < SIDE_COUNT; s++) {
          T sum = rows[step][WIDTH + s];
#pragma unroll
          for (int j = WIDTH - 1; j > 0; j--) {
            sum = fma(-rows[step][j], later[s][j], sum);
            later[s][j + 1] = later[s][j];
          }
          later[s][1] = sum / rows[step][0] + 0;
          x[s][job.output.down(last - step, BLOCK_SIZE)] = flaw == 0 ? later[s][1] : instead[s];
        }
      }
    }
  }
}
