// The runs of rows that one block holds, and what happens at the root of their tree: the systems
// are solved there, or the tile joins others in a cluster's tree, or in the tree of a later kernel.
#pragma once
#include "cluster.cuh"
#include "tridiagonal/tree.cuh"

enum Phase : u32 { WHOLE, REDUCE, FINISH };

struct Tiling {
  // One record for each leaf when leaves are segments, and for each tile unless the phase is WHOLE.
  Number *leaf_records, *tile_records;
  // The number of each `Family`, and of the consecutive systems that have one matrix.
  u64 families, sharing;
  // The leaves and the tiles of each system, and the blocks that cover one tile of all systems.
  u32 leaves, tiles, groups;
  u32 leaves_per_tile, log_systems, phase;
  // 2^20 / leaves_per_tile, rounded up: it divides thread numbers exactly.
  u32 inverse, unused;
};

struct Arguments {
  Problem problem;
  Tiling tiling;
};

// A `Segment` on the way up and `Ends` on the way down, then the findings, in device memory.
struct Record {
  Number* at;
  i64 stride;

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

struct Tile {
  const Problem& problem;
  const Tiling& tiling;
  Tree tree;
  u32 index, first_leaf;
  u64 first_system;
  // The run that this thread reduces.
  int own_system, own_leaf;

  DEVICE explicit Tile(const Arguments& arguments)
      : problem(arguments.problem), tiling(arguments.tiling) {
    // Volatile, so that a second pass finds its place again and the first need not keep it.
    u32 thread, block;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(block));
    u32 group = block / CLUSTER;
    index = block % CLUSTER;
    if (CLUSTER == 1 && tiling.phase != WHOLE) {
      // The last pass starts where the first one ended, which is still in the cache.
      if (tiling.phase == FINISH) block = gridDim.x - 1 - block;
      const u32 side = INTERLEAVED ? tiling.groups : tiling.tiles;
      const u32 slow = block / side, fast = block - slow * side;
      group = INTERLEAVED ? fast : slow;
      index = INTERLEAVED ? slow : fast;
    }
    first_system = u64(group) << tiling.log_systems;
    // The blocks of a cluster share the leaves evenly, so that each has some.
    first_leaf = CLUSTER > 1 ? index * tiling.leaves / CLUSTER : index * tiling.leaves_per_tile;
    const u32 leaves = CLUSTER > 1 ? (index + 1) * tiling.leaves / CLUSTER - first_leaf
                                   : min(tiling.leaves - first_leaf, tiling.leaves_per_tile);
    tree = {0, tiling.log_systems, thread, int(leaves)};
    own_system = INTERLEAVED ? tree.system() : thread * tiling.inverse >> 20;
    own_leaf = INTERLEAVED ? tree.place() : thread - own_system * tiling.leaves_per_tile;
  }

  DEVICE u64 system() const { return first_system + own_system; }
  DEVICE Family family() const { return Family(system(), tiling.sharing); }
  DEVICE Span span() const { return Span(problem.rows, first_leaf + own_leaf, tiling.leaves); }
  DEVICE bool has_slot() const {
    return own_system < 1 << tiling.log_systems && own_leaf < tree.leaves;
  }
  DEVICE bool has_leaf() const { return has_slot() && system() < tiling.families; }
  DEVICE Slot own_slot() const { return tree.slot(own_system, own_leaf); }
  DEVICE Ends own_ends() const { return tree.ends(own_system, own_leaf, own_leaf + 1); }
  // What is known about this thread's whole system, after `climb`.
  DEVICE u32& verdict() const { return tree.slot(own_system, 0).findings(); }

  // Record `index` of the `count` that a system has in `all`.
  DEVICE Record record(Number* all, u64 count, u64 system, u64 index) const {
    return {all + (INTERLEAVED ? index * tiling.families + system : system * count + index),
            i64(count * tiling.families)};
  }

  // Turns the merged run of each system into its ends, or hands it to the level above.
  template <class Way>
  DEVICE void turn(const Tree& top) const {
    if (top.place() != 0) return;
    const Slot root = top.root();
    u32 findings = root.findings();
    if (findings & (UNSAFE | ABSENT)) return;
    const u64 system = first_system + top.system();
    const Segment whole = Way::segment(root.read<typename Way::Reduced>());
    if (CLUSTER > 1 || tiling.phase == WHOLE) {
      root.write(close(whole, findings));
      if (problem.info && index == 0) {
        const Family family(system, tiling.sharing);
        for (int k = 0; k < SIDES; k++) problem.info[family.system(k)] = findings & SINGULAR;
      }
    } else {
      const Record above = record(tiling.tile_records, tiling.tiles, system, index);
      if (tiling.phase == REDUCE) above.write(whole, findings);
      if (tiling.phase == FINISH) root.write(above.read<Ends>(findings));
    }
    root.findings() = findings;
  }

  // Every block of the cluster gets the runs of all, and solves their tree for itself.
  template <class Way>
  DEVICE void turn_in_cluster() const {
    using Run = typename Way::Reduced;
    const Tree crown{THREADS, tiling.log_systems, tree.thread, CLUSTER};
    const Slot shown = crown.slot(tree.system(), CLUSTER);
    if (tree.place() == 0) {
      shown.write(tree.root().read<Run>());
      shown.findings() = tree.root().findings();
    }
    arrive_in_cluster();
    wait_for_cluster();
    for (u32 rank = tree.place(); rank < CLUSTER; rank += blockDim.x >> tiling.log_systems) {
      const Slot copy = crown.slot(tree.system(), rank);
      copy.write(gather<Run>(in_block(shown.numbers(), rank), SLOTS));
      copy.findings() = *in_block(&shown.findings(), rank);
    }
    __syncthreads();
    arrive_in_cluster();
    crown.merge_up<Way>();
    turn<Way>(crown);
    crown.split_down<Way>();
    // No block may end, or show another run, before all have read this one.
    wait_for_cluster();
    if (tree.place() == 0) {
      tree.root().write(crown.ends(tree.system(), index, index + 1));
      tree.root().findings() = crown.root().findings();
    }
  }

  // From the runs in the slots to the ends of each.
  template <class Way>
  DEVICE void climb() const {
    __syncthreads();
    tree.merge_up<Way>();
    if constexpr (CLUSTER > 1)
      turn_in_cluster<Way>();
    else
      turn<Way>(tree);
    if (tiling.phase == REDUCE)
      __syncthreads();
    else
      tree.split_down<Way>();
  }
};
