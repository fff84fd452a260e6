// How the CLUSTER blocks of a panel agree on a pivot: each posts its best row with the bid, and
// fetches those of all, so that the winner's row needs no second trip.
//
// Two boxes alternate. A block posts round r + 2 only after the barrier of round r + 1, which the
// others reach only after they have fetched round r.
#pragma once
#include "cluster.cuh"
#include "lu/scalar.cuh"

template <int PACKS>
struct Mailbox {
  struct Message {
    Bid bid;
    Pack<T, WIDEST> row[PACKS];
  };
  Message posted[2], fetched[CLUSTER];

  // Posts this block's bid and the first LIVE packs of its row, and returns the best message.
  template <int LIVE>
  DEVICE const Message& exchange(int side, Bid bid, const Pack<T, WIDEST>* row) {
    if (threadIdx.x == 0) posted[side].bid = bid;
    if (threadIdx.x < LIVE) posted[side].row[threadIdx.x] = row[threadIdx.x];
    arrive_in_cluster();
    wait_for_cluster();
    for (u32 index = threadIdx.x; index < CLUSTER * (1 + LIVE); index += blockDim.x) {
      const u32 from = index / (1 + LIVE), part = index % (1 + LIVE);
      const auto* words = reinterpret_cast<const uint4*>(in_block(&posted[side], from));
      reinterpret_cast<uint4*>(&fetched[from])[part] = words[part];
    }
    __syncthreads();
    const Bid own = fetched[threadIdx.x % CLUSTER].bid, best = own.best_across<WARP>();
    return fetched[__ffs(__ballot_sync(ALL_LANES, own.rank == best.rank)) - 1];
  }
};
