// The runs of rows that one block holds, and what happens at the root of their tree: the systems
// are solved there, or the tile joins others in a cluster's tree, or in the tree of a later kernel.
#pragma once
#include "cluster.cuh"
#include "tridiagonal/tree.cuh"

enum Phase : u32 { WHOLE, REDUCE, FINISH };

// What the first round leaves to later.cu. It starts as zeros, but for `round`.
struct Backlog {
  u32 tickets, finished;
  // Whether any system needs this `Round`.
  u32 needed[6];

  // The last round that each system is known to need. These follow the struct.
  DEVICE volatile u32& round(u64 system) volatile { return ((volatile u32*)(this + 1))[system]; }
};

struct Tiling {
  // One record for each leaf when leaves are segments, and for each tile unless the phase is WHOLE.
  Number *leaf_records, *tile_records;
  // Null unless this is a first round whose later ones take a launch of their own.
  Backlog* backlog;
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
  u32 phase;
  Tree tree;
  u32 index, first_leaf;
  u64 first_system;
  // The run that this thread reduces.
  int own_system, own_leaf;

  // Volatile, so that a second pass finds its place again and the first need not keep it.
  DEVICE static u32 own_block(const Tiling& tiling) {
    u32 block;
    asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(block));
    // The last pass starts where the first one ended, which is still in the cache.
    return CLUSTER == 1 && tiling.phase == FINISH ? gridDim.x - 1 - block : block;
  }

  DEVICE explicit Tile(const Arguments& a)
      : Tile(a.problem, a.tiling, a.tiling.phase, own_block(a.tiling)) {}

  DEVICE Tile(const Problem& problem, const Tiling& tiling, u32 phase, u32 block)
      : problem(problem), tiling(tiling), phase(phase) {
    u32 thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    u32 group = block / CLUSTER;
    index = block % CLUSTER;
    if (CLUSTER == 1 && phase != WHOLE) {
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
    // THOMAS does an unsafe run again at once. AUTO lets the finding reach the whole system.
    if (findings & ABSENT || (METHOD == THOMAS && findings & UNSAFE)) return;
    const u64 system = first_system + top.system();
    const Segment whole = Way::segment(root.read<typename Way::Reduced>());
    if (CLUSTER > 1 || phase == WHOLE) {
      root.write(Way::close(whole, findings));
      const Family family(system, tiling.sharing);
      const bool doubted = findings & UNSAFE;
      for (int k = 0; k < SIDES && index == 0; k++) {
        if (problem.info) problem.info[family.system(k)] = findings & SINGULAR;
        if (tiling.backlog) tiling.backlog->round(family.system(k)) = doubted;
      }
      if (tiling.backlog && doubted) tiling.backlog->needed[1] = true;
    } else {
      const Record above = record(tiling.tile_records, tiling.tiles, system, index);
      if (phase == REDUCE) above.write(whole, findings);
      if (phase == FINISH) root.write(above.read<Ends>(findings));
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
    if (phase == REDUCE)
      __syncthreads();
    else
      tree.split_down<Way>();
  }

  // The same where the leaves are the segments of a level below, for the systems that are
  // `pending`.
  template <class Way>
  DEVICE void climb_from_records(bool pending) const {
    const Record own = record(tiling.leaf_records, tiling.leaves, system(), first_leaf + own_leaf);
    u32 findings = pending ? 0 : ABSENT;
    if (pending) own_slot().write(Way::reduced(own.read<Segment>(findings)));
    if (has_slot()) own_slot().findings() = findings;
    climb<Way>();
    if (pending && phase != REDUCE) own.write(own_ends(), verdict());
  }

  // Whether `vote` holds for any leaf of this thread's system. It overwrites the verdicts, and a
  // barrier must follow before they are written again.
  DEVICE bool anywhere_in_system(bool vote) const {
    if (!__syncthreads_or(vote) && CLUSTER == 1) return false;
    if (has_slot() && own_leaf == 0) verdict() = 0;
    __syncthreads();
    if (vote) atomicOr(&verdict(), 1);
    if (CLUSTER == 1) __syncthreads();
    arrive_in_cluster();
    wait_for_cluster();
    bool found = false;
    for (u32 rank = 0; rank < CLUSTER && has_slot(); rank++) found |= *in_block(&verdict(), rank);
    arrive_in_cluster();
    wait_for_cluster();
    return found;
  }
};
