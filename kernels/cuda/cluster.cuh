// Clusters: CLUSTER consecutive blocks that run together and read each other's shared memory.
// With CLUSTER == 1 nothing here needs a GPU that has them.
#pragma once
#include "common.cuh"

#if CLUSTER > 1

#define CLUSTERED __cluster_dims__(CLUSTER, 1, 1)

// Tells the other blocks that this one has got here, and shows them its shared memory. The plain
// barrier would order device memory too, which is slow.
DEVICE void arrive_in_cluster() {
#if __CUDACC_VER_MAJOR__ >= 13
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#else
  asm volatile("barrier.cluster.arrive;" ::: "memory");
#endif
}

DEVICE void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// The same place in the shared memory of block `rank` of the cluster.
template <class T>
DEVICE const T* in_block(const T* own, u32 rank) {
  u64 address;
  asm("mapa.u64 %0, %1, %2;" : "=l"(address) : "l"(own), "r"(rank));
  return reinterpret_cast<const T*>(address);
}

// Whether `vote`, which is the same throughout a block, holds in any. Call it once, and wait for
// the cluster again before the block ends.
DEVICE bool any_block(bool vote) {
  __shared__ u32 ballot;
  if (threadIdx.x == 0) ballot = vote;
  arrive_in_cluster();
  wait_for_cluster();
  const u32 lane = threadIdx.x % WARP;
  return __any_sync(ALL_LANES, lane < CLUSTER && *in_block(&ballot, lane));
}

#else

#define CLUSTERED

DEVICE void arrive_in_cluster() {}
DEVICE void wait_for_cluster() {}
template <class T>
DEVICE const T* in_block(const T* own, u32) {
  return own;
}
DEVICE bool any_block(bool vote) { return vote; }

#endif
