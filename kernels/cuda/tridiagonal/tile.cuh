// The tree that a block builds in shared memory over the runs of rows that its threads have
// reduced.
//
// Each run has a slot. Going up, neighbours merge in pairs: the merged run takes the left slot, and
// the right slot keeps the equations of the joint between them. Going down, each joint's slot
// receives the two unknowns on its sides. Merges are packed into the lowest threads, so that the
// upper levels occupy few warps.
#pragma once
#include "tridiagonal/careful.cuh"

enum Phase : int { WHOLE, REDUCE, FINISH };

// A record is a `Segment` on the way up and `Ends` on the way down, then the findings.
constexpr int RECORD = 11;

struct Tiling {
  // One record for each leaf when leaves are segments, and for each tile unless the phase is WHOLE.
  Number *leaf_records, *tile_records;
  // The leaves and the tiles of each system, and the blocks that cover one tile of all systems.
  u32 leaves, tiles, groups;
  u32 leaves_per_tile, log_systems, phase;
  // 2^20 / leaves_per_tile, rounded up: it divides thread numbers exactly.
  u32 inverse;
  // How many systems ahead a block prefetches, if its own are narrower than a cache line.
  u32 lookahead;
};

struct Arguments {
  Problem problem;
  Tiling tiling;
};

// A value made of numbers only, kept in memory `stride` apart.
template <class T>
DEVICE T gather(const Number* at, i64 stride) {
  T value;
#pragma unroll
  for (int k = 0; k < sizeof(T) / sizeof(Number); k++)
    reinterpret_cast<Number*>(&value)[k] = at[k * stride];
  return value;
}
template <class T>
DEVICE void scatter(Number* at, i64 stride, const T& value) {
#pragma unroll
  for (int k = 0; k < sizeof(T) / sizeof(Number); k++)
    at[k * stride] = reinterpret_cast<const Number*>(&value)[k];
}

struct Record {
  Number* at;
  i64 stride;

  DEVICE Record(const Problem& p, Number* all, i64 count, i64 system, i64 index)
      : at(all + (p.interleaved ? index * p.systems + system : system * count + index)),
        stride(count * p.systems) {}

  template <class T>
  DEVICE T read(u32& findings) const {
    findings |= u32(part_of(at[(RECORD - 1) * stride], 0));
    return gather<T>(at, stride);
  }
  template <class T>
  DEVICE void write(const T& value, u32 findings) const {
    scatter(at, stride, value);
    at[(RECORD - 1) * stride] = number(findings);
  }
};

// One spare slot in 32 spreads the strides of the tree over the banks.
constexpr int SLOTS = THREADS + THREADS / 32;
static_assert(sizeof(Careful::Joint) == RECORD * sizeof(Number), "a slot holds the largest joint");
extern __shared__ Number slot_numbers[];

struct Slot {
  u32 index;

  template <class T>
  DEVICE T read(int first = 0) const {
    return gather<T>(slot_numbers + first * SLOTS + index, SLOTS);
  }
  template <class T>
  DEVICE void write(const T& value, int first = 0) const {
    scatter(slot_numbers + first * SLOTS + index, SLOTS, value);
  }
  DEVICE u32& findings() const {
    return reinterpret_cast<u32*>(slot_numbers + RECORD * SLOTS)[index];
  }
};

// The unknowns above and below the top end of a run.
struct Edge {
  Number above, below;
};

struct Tile {
  const Problem& problem;
  const Tiling& tiling;
  u32 thread, index, first_leaf;
  u64 first_system;
  int leaves;
  // The run that this thread reduces.
  int own_system, own_leaf;

  DEVICE explicit Tile(const Arguments& arguments)
      : problem(arguments.problem), tiling(arguments.tiling) {
    // Volatile, so that a second pass finds its place again and the first need not keep it.
    u32 group;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(group));
    index = 0;
    if (tiling.phase != WHOLE) {
      // The last pass starts where the first one ended, which is still in the cache.
      const u32 block = tiling.phase == FINISH ? gridDim.x - 1 - group : group;
      const u32 side = problem.interleaved ? tiling.groups : tiling.tiles;
      const u32 slow = block / side, fast = block - slow * side;
      group = problem.interleaved ? fast : slow;
      index = problem.interleaved ? slow : fast;
    }
    first_system = u64(group) << tiling.log_systems;
    first_leaf = index * tiling.leaves_per_tile;
    leaves = min(tiling.leaves - first_leaf, tiling.leaves_per_tile);
    own_system = problem.interleaved ? tree_system() : thread * tiling.inverse >> 20;
    own_leaf = problem.interleaved ? tree_place() : thread - own_system * tiling.leaves_per_tile;
  }

  DEVICE int tree_system() const { return thread & ((1 << tiling.log_systems) - 1); }
  DEVICE int tree_place() const { return thread >> tiling.log_systems; }
  DEVICE bool has_slot() const { return own_system < 1 << tiling.log_systems && own_leaf < leaves; }
  DEVICE bool has_leaf() const { return has_slot() && system() < problem.systems; }

  DEVICE u64 system() const { return first_system + own_system; }
  DEVICE Span span() const { return Span(problem.rows, first_leaf + own_leaf, tiling.leaves); }

  DEVICE Slot slot(int system, int leaf) const {
    const u32 dense = (leaf << tiling.log_systems) + system;
    return {dense + dense / 32};
  }

  // The ends of leaves `begin..end`. The tile's bottom edge follows its top edge in the first slot.
  DEVICE Ends ends(int system, int begin, int end) const {
    const Edge top = slot(system, begin).read<Edge>();
    const Edge bottom = slot(system, end < leaves ? end : 0).read<Edge>(end < leaves ? 0 : 2);
    return {top.above, top.below, bottom.above, bottom.below};
  }

  template <class Way>
  DEVICE void merge_up() const {
    for (int half = 1; half < leaves; half *= 2) {
      const int begin = 2 * half * tree_place();
      if (begin + half < leaves) {
        const Slot left = slot(tree_system(), begin), right = slot(tree_system(), begin + half);
        u32 findings = left.findings() | right.findings();
        auto run = left.read<typename Way::Reduced>();
        right.write(Way::merge(run, right.read<typename Way::Reduced>(), findings));
        left.write(run);
        left.findings() = findings;
      }
      // Thread s alone goes on with the last merge of system s, up to `split_down`.
      if (2 * half < leaves) __syncthreads();
    }
  }

  // Turns the merged run of each system into its ends, or hands it to the level above.
  template <class Way>
  DEVICE void turn() const {
    if (tree_place() != 0) return;
    const Slot root = slot(tree_system(), 0);
    u32 findings = root.findings();
    if (findings & (UNSAFE | ABSENT)) return;
    const i64 system = first_system + tree_system();
    const Segment whole = Way::segment(root.read<typename Way::Reduced>());
    const Record record(problem, tiling.tile_records, tiling.tiles, system, index);
    if (tiling.phase == REDUCE) {
      record.write(whole, findings);
    } else if (tiling.phase == FINISH) {
      root.write(record.read<Ends>(findings));
    } else {
      root.write(close(whole, findings));
      if (problem.info) problem.info[system] = findings & SINGULAR;
    }
    root.findings() = findings;
  }

  template <class Way>
  DEVICE void split_down() const {
    for (int half = leaves > 1 ? 1 << (31 - __clz(leaves - 1)) : 0; half > 0; half /= 2) {
      const int begin = 2 * half * tree_place();
      if (begin + half < leaves) {
        const Slot joint = slot(tree_system(), begin + half);
        Edge edge;
        Way::split(joint.read<typename Way::Joint>(), ends(tree_system(), begin, begin + 2 * half),
                   edge.above, edge.below);
        joint.write(edge);
      }
      if (half > 1) __syncthreads();
    }
  }

  // From the runs in the slots to the ends of each. The caller's barrier precedes it.
  template <class Way>
  DEVICE void climb() const {
    merge_up<Way>();
    turn<Way>();
    if (tiling.phase != REDUCE) split_down<Way>();
    __syncthreads();
  }
};
