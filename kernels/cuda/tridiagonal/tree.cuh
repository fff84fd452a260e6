// The tree that a block builds in shared memory over consecutive runs of rows of a few systems.
//
// Each run has a slot. Going up, neighbours merge in pairs: the merged run takes the left slot, and
// the right slot keeps the equations of the joint between them. Going down, each joint's slot
// receives the two unknowns on its sides. Merges are packed into the lowest threads, so that the
// upper levels occupy few warps.
#pragma once
#include "tridiagonal/careful.cuh"

// The numbers in a slot.
constexpr int RECORD = sizeof(Careful<LU>::Joint) / sizeof(Number);
static_assert(sizeof(Ends) < sizeof(Careful<LU>::Joint),
              "a slot holds the largest of its contents");
extern __shared__ Number slot_numbers[];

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

struct Slot {
  u32 index;

  DEVICE Number* numbers() const { return slot_numbers + index; }
  DEVICE u32& findings() const {
    return reinterpret_cast<u32*>(slot_numbers + RECORD * SLOTS)[index];
  }
  template <class T>
  DEVICE T read(int first = 0) const {
    return gather<T>(numbers() + first * SLOTS, SLOTS);
  }
  template <class T>
  DEVICE void write(const T& value) const {
    scatter(numbers(), SLOTS, value);
  }
};

// The unknowns above and below the top end of a run.
struct Edge {
  Sides above, below;
};

struct Tree {
  u32 first_slot, log_systems, thread;
  int leaves;

  // The system that this thread works on, and which of a level's merges it does.
  DEVICE int system() const { return thread & ((1 << log_systems) - 1); }
  DEVICE int place() const { return thread >> log_systems; }

  // One spare slot in 32 spreads the strides of the tree over the banks.
  DEVICE Slot slot(int system, int leaf) const {
    const u32 dense = first_slot + (leaf << log_systems) + system;
    return {dense + dense / 32};
  }
  DEVICE Slot root() const { return slot(system(), 0); }

  // The ends of leaves `begin..end`. The tree's bottom edge follows its top edge in the first slot.
  DEVICE Ends ends(int system, int begin, int end) const {
    const Edge top = slot(system, begin).read<Edge>();
    const Edge bottom =
        slot(system, end < leaves ? end : 0).read<Edge>(end < leaves ? 0 : 2 * SIDES);
    return {top.above, top.below, bottom.above, bottom.below};
  }

  // A barrier precedes it. Afterwards only the threads in place 0 may use the root.
  template <class Way>
  DEVICE void merge_up() const {
    for (int half = 1; half < leaves; half *= 2) {
      const int begin = 2 * half * place();
      if (begin + half < leaves) {
        const Slot left = slot(system(), begin), right = slot(system(), begin + half);
        u32 findings = left.findings() | right.findings();
        auto run = left.read<typename Way::Reduced>();
        right.write(Way::merge(run, right.read<typename Way::Reduced>(), findings));
        left.write(run);
        left.findings() = findings;
      }
      if (2 * half < leaves) __syncthreads();
    }
  }

  // The threads in place 0 have put the tree's ends in its root. It ends with a barrier.
  template <class Way>
  DEVICE void split_down() const {
    for (int half = leaves > 1 ? 1 << (31 - __clz(leaves - 1)) : 0; half > 0; half /= 2) {
      const int begin = 2 * half * place();
      if (begin + half < leaves) {
        const Slot joint = slot(system(), begin + half);
        Edge edge;
        Way::split(joint.read<typename Way::Joint>(), ends(system(), begin, begin + 2 * half),
                   edge.above, edge.below);
        joint.write(edge);
      }
      if (half > 1) __syncthreads();
    }
    __syncthreads();
  }
};
