// The middle of a long solve: from the segments of a system's tiles to their ends.
//
// A thread owns one segment, and a block merges those of a few systems as solve.cu merges chunks.
// A system with more segments than that takes this kernel twice, around another level of it.
//
// Defines: those of solve.cu.
#include "tridiagonal/quick.cuh"
#include "tridiagonal/tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    tridiagonal_segments(const __grid_constant__ Arguments arguments) {
  const Tile tile(arguments);
  if constexpr (METHOD == AUTO)
    tile.climb_from_records<Quick>(tile.has_leaf());
  else
    tile.climb_from_records<Careful<METHOD>>(tile.has_leaf());
}
