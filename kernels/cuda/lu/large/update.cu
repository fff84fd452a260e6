// What a blocked factorization does around its panels, in place in the output.
//
//   COPY    a block copies one tile of the input
//   FLAT    the same for a dense batch, taken as one row: a block copies FLAT_PACKS a thread
//   BESIDE  a block swaps the rows of one strip of columns and, right of the panel, solves
//           U01 = L00^-1 A01 in it
//   BELOW   a block computes one tile of A11 - L10 U01
#include "lu/large/stage.cuh"
#include "lu/large/strip.cuh"

enum Phase { COPY, FLAT, BESIDE, BELOW };
constexpr Phase PHASE = Phase(PHASE_CODE);

DEVICE u32 tiles(u64 length) { return (length + TILE - 1) / TILE; }
DEVICE int clipped(u64 length) { return min(length, u64(TILE)); }

DEVICE void copy(const Arguments& job) {
  const u32 down = max(tiles(job.rows), 1), across = max(tiles(job.cols), 1);
  const u32 item = blockIdx.x / (down * across), place = blockIdx.x % (down * across);
  const int top = place / across * TILE, rows = job.rows;
  const u64 left = u64(place % across) * TILE;
  const int cols = clipped(job.cols - left);
  if (place == 0 && threadIdx.x == 0) job.info[item] = 0;
  Tile<16, PACK> tile;
  tile.load(input<PACK>(job.a, item, rows, left, cols).part(top, 0, TILE, TILE));
  tile.store(output<PACK>(job.packed, job.cols, item, rows, left, cols).part(top, 0, TILE, TILE));
}

DEVICE void copy_flat(const Arguments& job) {
  constexpr int FLAT_PACKS = 8;
  const u64 entries = job.count * job.rows * job.cols;
  const u64 first = u64(blockIdx.x) * (THREADS * FLAT_PACKS * PACK);
  const int count = min(entries - first, u64(THREADS * FLAT_PACKS * PACK));
  const Window<const TypeOf<A_TYPE>, PACK> from{job.a.data + first, 0, 1, 1, count};
  const Window<T, PACK> to{job.packed + first, 0, 1, 1, count};
  Pack<T, PACK> held[FLAT_PACKS];
  const auto each = [&](auto visit) {
#pragma unroll
    for (int p = 0; p < FLAT_PACKS; p++) {
      if (const int e = (p * THREADS + threadIdx.x) * PACK; e + PACK <= count) visit(held[p], e);
    }
  };
  each([&](auto& pack, int e) { pack = from.get(0, e); });
  each([&](auto& pack, int e) { to.set(0, e, pack); });
  if (const int e = count - count % PACK + threadIdx.x; e < count) to(0, e) = T(from(0, e));
  // There are more threads than matrices.
  if (const u64 item = u64(blockIdx.x) * THREADS + threadIdx.x; item < job.count)
    job.info[item] = 0;
}

DEVICE void beside(const Stage& stage) {
  const u32 before = tiles(stage.start - stage.left), all = before + tiles(stage.right - stage.end);
  const u32 item = blockIdx.x / all, place = blockIdx.x % all;
  const bool solves = place >= before;
  const u64 left = solves ? stage.end + u64(place - before) * TILE : stage.left + u64(place) * TILE;
  const int width = stage.width();
  const auto a01 = stage.columns(item, left, clipped((solves ? stage.right : stage.start) - left));
  const auto l00 = stage.columns(item, stage.start, width).part(0, 0, width, width);
  if constexpr (SWAPS) {
    const Pivots pivots{stage.pivots(item), width, int(stage.start), a01.rows};
    strip<TILE>(l00, a01).swap<false>(pivots);
  }
  if (solves) strip<TILE>(l00, a01.part(0, 0, width, TILE)).solve<L>();
}

DEVICE void below(const Stage& stage) {
  const u32 down = tiles(stage.job.rows - stage.end), across = tiles(stage.right - stage.end);
  const u32 item = blockIdx.x / (down * across), place = blockIdx.x % (down * across);
  const int width = stage.width(), top = width + place / across * TILE;
  const u64 left = stage.end + u64(place % across) * TILE;
  const auto right = stage.columns(item, left, clipped(stage.right - left));
  const auto a11 = right.part(top, 0, TILE, TILE), u01 = right.part(0, 0, width, TILE);
  const auto l10 = stage.columns(item, stage.start, width).part(top, 0, TILE, width);
  Tile<8, PACK> tile;
  tile.load(a11);
  tile.subtract(l10, u01);
  tile.store(a11);
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    dense_update(const __grid_constant__ Stage stage) {
  if constexpr (PHASE == COPY) {
    copy(stage.job);
  } else if constexpr (PHASE == FLAT) {
    copy_flat(stage.job);
  } else if constexpr (PHASE == BESIDE) {
    beside(stage);
  } else {
    below(stage);
  }
}
