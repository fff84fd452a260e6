// The arguments of the kernels for banded and block-tridiagonal systems. The method, and the
// meaning of the names, are those of core's `ops/banded/problem.rs`.
#pragma once
#include "tile/scalar.cuh"

enum Task { SOLVE, BACKWARD, LOG_DET, LOG_DET_GRADIENT };
constexpr Task TASK = Task(TASK_CODE);

struct Part {
  const T* data;
  u64 block, row, col, first;
  BatchMap starts;
};

struct Sides {
  T* data;
  u64 block, row;
  BatchMap firsts, members;

  DEVICE T* start(u64 item, u64 side) const {
    return data + firsts.offset(item) + members.offset(side);
  }
  // From there to row i.
  DEVICE u64 down(u32 i, u32 size) const {
    return HAS_BLOCKS ? i / size * block + i % size * row : i * block;
  }
};

// Mirrors `Arguments` on the host.
struct Arguments {
  u64 count, sides, run, blocks, size, lower, upper, stride, cols, left;
  // From one matrix to the next in the workspace, and from one of its numbers to the next.
  u64 between, within;
  T* workspace;
  u32* info;  // or null
  T* signs;
  Part parts[3];
  Sides input, saved, output;
};

// A matrix in its parts, transposed for a backward pass or if asked.
struct Given {
  const Arguments& job;
  const T *first, *second, *third;

  DEVICE Given(const Arguments& job, u64 item)
      : job(job), first(start(0, item)), second(start(1, item)), third(start(2, item)) {}

  // Zero outside the band and outside the matrix.
  DEVICE T operator()(i64 down, i64 across, u32 size) const {
    const u64 i = TRANSPOSED ? across : down, j = TRANSPOSED ? down : across, n = job.blocks * size;
    if (i >= n || j >= n) return 0;
    if constexpr (!HAS_BLOCKS) {
      const u64 c = j + job.left - i;
      return c < job.cols ? first[i * job.parts[0].block + c * job.parts[0].col] : T(0);
    } else {
      const u32 block = u32(i) / size, at = u32(j) / size + 1 - block;
      if (at > 2) return 0;
      const Part& part = job.parts[at];
      const T* data = at == 0 ? first : at == 1 ? second : third;
      return data[(block - part.first) * part.block + u32(i) % size * part.row +
                  u32(j) % size * part.col];
    }
  }

 private:
  DEVICE const T* start(int at, u64 item) const {
    return at == 0 || HAS_BLOCKS ? job.parts[at].data + job.parts[at].starts.offset(item) : nullptr;
  }
};

// What the pivots of a matrix tell.
struct Tally {
  u32 info = 0;
  double mantissa = 1;
  i64 exponent = 0;

  DEVICE void take(u32 k, T pivot, bool swapped) {
    if (info == 0 && pivot == 0) info = k + 1;
    if constexpr (TASK == LOG_DET) {
      int own, rest;
      mantissa = frexp(mantissa * frexp(swapped ? -pivot : pivot, &own), &rest);
      exponent += own + rest;
    }
  }

  // `poison` is 0, or NaN for a matrix that is not finite. Gives the same, with singular ones.
  DEVICE T report(const Arguments& job, u64 item, T poison) const {
    if (job.info) job.info[item] = info;
    if constexpr (TASK == LOG_DET) {
      // From 0.7 to 1.4, so that a logarithm near zero is no difference.
      const bool doubles = fabs(mantissa) < 0.7;
      const double rest = log(fabs(mantissa) * (doubles ? 2 : 1));
      job.output.data[item] = T(fma(double(exponent - doubles), 0.6931471805599453, rest)) + poison;
      job.signs[item] = (info ? 0 : mantissa < 0 ? -1 : 1) + poison;
    }
    return info ? not_a_number<T>() : poison;
  }
};

// What a side gets in place of the solution if its matrix has a `flaw`.
DEVICE T verdict(const Arguments& job, const T* side, u32 size, T flaw) {
  bool is_silent = TASK == BACKWARD && flaw != 0;
  for (u32 i = 0; is_silent && i < job.blocks * size; i++) {
    is_silent = side[job.input.down(i, size)] == 0;
  }
  return is_silent ? T(0) : flaw;
}
