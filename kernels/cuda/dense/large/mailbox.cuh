// How the CLUSTER blocks of a panel agree on a pivot: each sends all its best row, with the bid.
//
// A message is stored straight into the receiver's shared memory and counted there, which takes one
// trip, where a barrier of the cluster and a read take three. Two boxes alternate. Nobody can send
// round r + 2 before receiving round r + 1 from all, which they send only after reading round r.
#pragma once
#include "dense/scalar.cuh"

template <int PACKS>
struct Mailbox {
  struct Message {
    Bid bid;
    uint4 row[PACKS];
  };
  Message boxes[2][CLUSTER];
  u64 arrivals[2];

  DEVICE void open() {
    if (threadIdx.x < 2) {
      asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address(&arrivals[threadIdx.x])));
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
  }

  // Sends this block's bid and the first LIVE packs of its row, and returns the best message.
  template <int LIVE>
  DEVICE const Message& exchange(int round, u32 rank, Bid bid, const void* row) {
    const int side = round % 2;
    const u32 counter = address(&arrivals[side]);
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(counter),
                   "n"(CLUSTER * (1 + LIVE) * 16)
                   : "memory");
    }
    if (const u32 part = threadIdx.x; part <= LIVE) {
      const uint4 words = part == 0 ? uint4{bid.high, bid.low, bid.rank, 0}
                                    : static_cast<const uint4*>(row)[part - 1];
#pragma unroll
      for (u32 to = 0; to < CLUSTER; to++)
        send(in_block(address(&boxes[side][rank]) + 16 * part, to), in_block(counter, to), words);
    }
    for (u32 done = 0; !done;) {
      asm volatile(
          "{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
          : "=r"(done)
          : "r"(counter), "r"(round / 2 % 2)
          : "memory");
    }
    const Bid own = boxes[side][threadIdx.x % CLUSTER].bid, best = own.best_across<WARP>();
    return boxes[side][__ffs(__ballot_sync(ALL_LANES, own.rank == best.rank)) - 1];
  }

 private:
  static DEVICE u32 address(const void* own) { return __cvta_generic_to_shared(own); }
  static DEVICE u32 in_block(u32 own, u32 rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(own) : "r"(rank));
    return own;
  }
  static DEVICE void send(u32 to, u32 counter, uint4 words) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32"
        " [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
        "r"(counter), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w)
        : "memory");
  }
};
