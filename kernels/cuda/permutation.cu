// Pivots and permutations.
//
// Swaps are sequential, so one thread owns a permutation. Where they are short, a block stages HELD
// of them in shared memory, which makes the swaps cheap and the global accesses coalesced. Where
// they are long, a block owns one, fills it together, and leaves the swaps to its first thread.
#include "common.cuh"

using In = TypeOf<IN_TYPE>;
using Out = TypeOf<OUT_TYPE>;

enum Mode { STAGED, IN_PLACE, IDENTITY, CONVERT };
constexpr Mode MODE = Mode(MODE_CODE);

struct Arguments {
  u64 count, steps;
  u64 size;      // of a permutation; pivots lie in `base .. base + size`
  i64 base;      // what the pivots count from
  i64 new_base;  // what CONVERT makes them count from
  Out* out;      // null if CONVERT only checks
  u32* alarm;    // set if a pivot is outside the range; or null
  u64* bad;      // the least index of such a pivot; or null
  const In* pivots;
  u64 step_stride;
  BatchMap batch;
};

// The 0-based pivot. One outside the range is reported and taken as no swap.
DEVICE u64 checked(const Arguments& job, In value, u64 index, u64 step) {
  const u64 pivot = u64(i64(value)) - job.base;
  if (pivot < job.size) return pivot;
  if (job.alarm) *job.alarm = 1;
  if (job.bad) atomicMin(job.bad, index);
  return step;
}

DEVICE u64 read(const Arguments& job, u64 item, u64 step) {
  const In value = job.pivots[job.batch.offset(item) + step * job.step_stride];
  return checked(job, value, item * job.steps + step, step);
}

DEVICE void staged(const Arguments& job) {
  // A row has an odd number of words, so that the lanes start in different banks.
  constexpr u32 PITCH = SIZE | 1;
  // The low half of a word is the permutation's entry, and the high half the step's pivot.
  __shared__ u32 words[HELD * PITCH];
  const u64 first = u64(blockIdx.x) * HELD;
  const u32 filled = min(u64(HELD), job.count - first);

  constexpr u32 ROUNDS = (HELD * STEPS + THREADS - 1) / THREADS;
  constexpr u32 BATCH = ROUNDS < 16 ? ROUNDS : 16;  // loads in flight
  for (u32 start = 0; start < ROUNDS; start += BATCH) {
    In values[BATCH];
#pragma unroll
    for (u32 b = 0; b < BATCH; b++) {
      const u32 e = min((start + b) * THREADS + threadIdx.x, filled * STEPS - 1);
      values[b] =
          job.pivots[DENSE ? first * STEPS + e
                           : job.batch.offset(first + e / STEPS) + e % STEPS * job.step_stride];
    }
#pragma unroll
    for (u32 b = 0; b < BATCH; b++) {
      const u32 e = (start + b) * THREADS + threadIdx.x, step = e % STEPS;
      if (e >= filled * STEPS) continue;
      words[e / STEPS * PITCH + step] =
          checked(job, values[b], first * STEPS + e, step) << 16 | step;
    }
  }
  __syncthreads();
  if (threadIdx.x < filled) {
    u16* const own = reinterpret_cast<u16*>(words + threadIdx.x * PITCH);
    for (u32 i = STEPS; i < SIZE; i++) own[2 * i] = i;
#pragma unroll 8
    for (u32 step = 0; step < STEPS; step++) {
      const u16 old = own[2 * step], pivot = own[2 * step + 1];
      own[2 * step] = own[2 * pivot], own[2 * pivot] = old;
    }
  }
  __syncthreads();
#pragma unroll 8
  for (u32 e = threadIdx.x; e < filled * SIZE; e += THREADS) {
    job.out[first * SIZE + e] = words[e / SIZE * PITCH + e % SIZE] & 0xffff;
  }
}

DEVICE void in_place(const Arguments& job) {
  Out* const out = job.out + blockIdx.x * job.size;
  for (u64 i = threadIdx.x; i < job.size; i += THREADS) out[i] = i;
  __syncthreads();
  for (u64 step = 0; threadIdx.x == 0 && step < job.steps; step++) {
    const u64 pivot = read(job, blockIdx.x, step);
    const Out old = out[step];
    out[step] = out[pivot], out[pivot] = old;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    permutation(const __grid_constant__ Arguments job) {
  const u64 index = u64(blockIdx.x) * THREADS + threadIdx.x;
  if constexpr (MODE == STAGED) {
    staged(job);
  } else if constexpr (MODE == IN_PLACE) {
    in_place(job);
  } else if constexpr (MODE == IDENTITY) {
    if (index < job.count * job.size) job.out[index] = job.count == 1 ? index : index % job.size;
  } else if (index < job.count * job.steps) {
    const u64 pivot = read(job, index / job.steps, index % job.steps);
    if (job.out) job.out[index] = pivot + job.new_base;
  }
}
