// Clusters: CLUSTER consecutive blocks that run together and reach each other's shared memory.
// With CLUSTER == 1 nothing here needs a GPU that has them.
#pragma once
#include "common.cuh"

#if CLUSTER > 1

#define CLUSTERED __cluster_dims__(CLUSTER, 1, 1)

DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive;\n barrier.cluster.wait;" ::: "memory");
}

// The same place in the shared memory of block `rank` of the cluster.
template <class T>
DEVICE T* in_block(T* own, u32 rank) {
  u64 address;
  asm("mapa.u64 %0, %1, %2;" : "=l"(address) : "l"(own), "r"(rank));
  return reinterpret_cast<T*>(address);
}

// Whether `vote`, which is the same throughout a block, holds in any. Call it once, and follow it
// with a `sync_cluster` before the block ends.
DEVICE bool any_block(bool vote) {
  __shared__ u32 ballot;
  if (threadIdx.x == 0) ballot = vote;
  sync_cluster();
  return __any_sync(ALL_LANES,
                    threadIdx.x % WARP < CLUSTER && *in_block(&ballot, threadIdx.x % CLUSTER));
}

#else

#define CLUSTERED

DEVICE void sync_cluster() { __syncthreads(); }
template <class T>
DEVICE T* in_block(T* own, u32) {
  return own;
}
DEVICE bool any_block(bool vote) { return vote; }

#endif
