// The later rounds of systems that are too long for one launch, or shared their first round.
//
// Threads own what they do in solve.cu and segments.cu. Those kernels' launches are *steps* of this
// one, so that it is the only cost if no system needs it. Each step is shared out in as many
// tickets as there are blocks. A block waits only for earlier tickets, whose holders are running,
// so the blocks need not all be resident.
//
// Solutions stay in the workspace until a closing step, since the output may be the right side.
//
// Defines: those of solve.cu.
#include "tridiagonal/rounds.cuh"

struct Later {
  Problem problem;
  Backlog* backlog;
  Number* drafts;
  u64 levels;
  Tiling tilings[8];
};

struct Draft {
  Solution solution;
  Number findings;
};

DEVICE Record draft_of(const Later& later, const Tile& tile) {
  return tile.record(later.drafts, tile.tiling.leaves, tile.system(),
                     tile.first_leaf + tile.own_leaf);
}

template <int WAY>
DEVICE void on_rows(const Later& later, const Tile& tile, int round, bool pending) {
  const Record own = draft_of(later, tile);
  Chunk chunk{};
  Draft draft;
  if (pending) chunk.load(tile.problem, tile.family(), tile.span(), WAY == LU);
  if (pending && WAY == QR) draft = gather<Draft>(own.at, own.stride);
  draft.findings = number(take_round<WAY>(tile, chunk, round, pending, draft.solution));
  if (!pending || tile.phase == REDUCE) return;
  scatter(own.at, own.stride, draft);
  chunk.load(tile.problem, tile.family(), tile.span(), WAY == LU);
  if (round < LAST && !is_satisfied(chunk, draft.solution)) {
    later.backlog->round(tile.system()) = round + 1;
    later.backlog->needed[round + 1] = true;
  }
}

// The next ticket, once all steps before its own are finished.
DEVICE u32 take_ticket(Backlog* backlog, bool after_another) {
  __shared__ u32 ticket;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    if (after_another) atomicAdd(&backlog->finished, 1);
    const u32 own = atomicAdd(&backlog->tickets, 1);
    while (atomicAdd(&backlog->finished, 0) < own - own % gridDim.x) __nanosleep(100);
    __threadfence();
    ticket = own;
  }
  __syncthreads();
  return ticket;
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    tridiagonal_later(const __grid_constant__ Later later) {
  volatile Backlog* const backlog = later.backlog;
  if (!backlog->needed[PIVOTED]) return;
  const u32 steps = 2 * later.levels - 1, top = later.levels - 1;
  for (bool closing = false, begun = false; !closing; begun = true) {
    const u32 ticket = take_ticket(later.backlog, begun), step = ticket / gridDim.x % steps;
    const u32 round = PIVOTED + ticket / gridDim.x / steps, level = min(step, steps - 1 - step);
    const u32 phase = step < top ? REDUCE : step == top ? WHOLE : FINISH;
    const Tiling& tiling = later.tilings[level];
    // Each block takes one ticket of the closing step, and ends.
    closing = round > LAST || !backlog->needed[round];
    for (u32 at = ticket % gridDim.x; at < tiling.groups * tiling.tiles; at += gridDim.x) {
      const Tile tile(later.problem, tiling, phase, at);
      const u32 least = closing ? PIVOTED : round;
      const bool pending = tile.has_leaf() && backlog->round(tile.system()) >= least;
      if (!__syncthreads_or(pending)) continue;
      if (closing) {
        if (!pending) continue;
        const Record own = draft_of(later, tile);
        const Draft draft = gather<Draft>(own.at, own.stride);
        store(tile, draft.solution, u32(part_of(draft.findings, 0)));
      } else if (level > 0) {
        round == PIVOTED ? tile.climb_from_records<Careful<LU>>(pending)
                         : tile.climb_from_records<Careful<QR>>(pending);
      } else {
        round == PIVOTED ? on_rows<LU>(later, tile, round, pending)
                         : on_rows<QR>(later, tile, round, pending);
      }
    }
  }
}
