// The middle of a long solve: from the segments of a system's tiles to their ends.
//
// A thread owns one segment, and a block merges those of a few systems as solve.cu merges chunks.
// A system with more segments than that takes this kernel twice, around another level of it.
//
// Defines: those of solve.cu.
#include "tridiagonal/tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    tridiagonal_segments(const __grid_constant__ Arguments arguments) {
  const Tile tile(arguments);
  const Tiling& tiling = tile.tiling;
  const Record record = tile.record(tiling.leaf_records, tiling.leaves, tile.system(),
                                    tile.first_leaf + tile.own_leaf);
  u32 findings = tile.has_leaf() ? 0 : ABSENT;
  if (tile.has_leaf()) tile.own_slot().write(record.read<Segment>(findings));
  if (tile.has_slot()) tile.own_slot().findings() = findings;
  tile.climb<Careful>();
  if (tile.has_leaf() && tiling.phase != REDUCE) record.write(tile.own_ends(), tile.verdict());
}
