// One step of a substitution whose strips are too few to fill the device.
//
// A block owns one tile of right sides that is not yet solved, and subtracts what the tile solved
// in the step before contributes to it. The block with the next tile then solves it. Each entry
// takes its terms in the order of strip.cuh, and so gets the same bits. PASS counts the solve's
// triangles.
#include "lu/large/strip.cuh"

struct Wave {
  Arguments job;
  u64 step;  // the tiles that are solved
};

template <class Factors, class Sides>
struct Stepper {
  Factors factors;
  Sides x;
  int step, place;
  int turn = 0;

  template <class P>
  DEVICE void solve() {
    if (turn++ != PASS) return;
    if constexpr (P::FLIPPED) {
      advance<P>(factors.transposed());
    } else {
      advance<P>(factors);
    }
  }

  template <class P, class Triangle>
  DEVICE void advance(Triangle t) const {
    const int top = nth_top<P, TILE>(step + place, t.rows);
    const int known = nth_top<P, TILE>(max(step - 1, 0), t.rows), terms = step > 0 ? TILE : 0;
    const Sides own = x.part(top, 0, TILE, TILE);
    Tile<4, Sides::W> tile;
    tile.load(own);
    tile.template subtract<!P::LOWER>(t.part(top, known, TILE, terms),
                                      x.part(known, 0, terms, TILE));
    if (place == 0) tile.template solve<P>(t.part(top, top, TILE, TILE), x.cols);
    tile.store(own);
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    dense_wave(const __grid_constant__ Wave wave) {
  constexpr bool FLIPPED =
      TASK == DET_GRAD || (TASK == SOLVE && TRANSPOSED) || (TASK == SOLVE_GRAD && !TRANSPOSED);
  const Arguments& job = wave.job;
  // The blocks that solve take longest, so they come first.
  const u32 strips = (job.sides + TILE - 1) / TILE, all = job.count * strips;
  const u32 item = blockIdx.x % all / strips;
  const int n = job.rows, left = blockIdx.x % strips * TILE;
  const auto a = input<A_PACK>(job.a, item, n, 0, n);
  const auto x =
      output<X_PACK>(job.result, job.sides, item, n, 0, job.sides).part(0, left, n, TILE);
  Stepper<decltype(a), decltype(x)> stepper{a, x, int(wave.step), int(blockIdx.x / all)};
  solve_triangles<FLIPPED>(stepper);
}
