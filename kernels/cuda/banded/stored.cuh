// A matrix in the workspace: its places, its flaw, a pivot a row, and a spare column.
#pragma once
#include "banded/job.cuh"

struct Stored {
  const Arguments& job;
  T* data;
  u32 size, n;

  DEVICE Stored(const Arguments& job, u64 item)
      : job(job),
        data(job.workspace + item * job.between),
        size(HAS_BLOCKS ? job.size : 1),
        n(job.blocks * size) {}

  DEVICE T& operator()(u32 i, u32 j) const { return data[(i * job.stride + j) * job.within]; }
  DEVICE T& flaw() const { return data[n * (job.stride + 1) * job.within]; }
  DEVICE T& pivot(u64 k) const { return (&flaw())[(1 + k) * job.within]; }
  DEVICE T& spare(u32 i) const { return pivot(u64(n) + i); }

  // The row and the column before which step k's window ends.
  DEVICE u32 bottom(u32 k) const { return min(job.blocks, k / size + job.lower + 1) * size; }
  DEVICE u32 right(u32 k) const {
    return min(job.blocks, k / size + job.lower + job.upper + 1) * size;
  }
};

// The threads that own one matrix or one side: a part of a warp, or a whole block.
struct Team {
  u64 number = (u64(blockIdx.x) * blockDim.x + threadIdx.x) / TEAM;
  u32 lane = threadIdx.x % TEAM;

  DEVICE u32 mask() const {
    return ALL_LANES >> (TEAM < WARP ? WARP - TEAM : 0) << (threadIdx.x - lane) % WARP;
  }

  DEVICE void sync() const {
    if constexpr (TEAM > WARP) {
      __syncthreads();
    } else if constexpr (TEAM > 1) {
      __syncwarp(mask());
    }
  }

  DEVICE bool any(bool own) const {
    return TEAM > WARP ? __syncthreads_or(own) : TEAM > 1 ? __any_sync(mask(), own) : own;
  }
};
