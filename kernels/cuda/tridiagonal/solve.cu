// Tridiagonal solves of every length and layout.
//
// A thread owns a chunk of ROWS consecutive rows of one system, in registers, and reduces it to two
// equations. A block owns a tile: the same consecutive chunks of a few systems, which it merges in
// a tree. A warp lies across the systems when they are interleaved and along one otherwise, so that
// it reads neighbouring memory either way.
//
// A system that fits one tile, or those of one cluster, is read once and written once. A longer one
// takes this kernel twice, to REDUCE each tile to a segment and to FINISH it from its ends. Between
// them segments.cu treats the segments alike. Repeating the elimination costs less than storing it.
//
// With GRADIENT the problem is the adjoint one, and the extra input is the forward solution.
//
// Defines: STORED, REAL, COMPLEX, INTERLEAVED, METHOD, GRADIENT, ROWS, SIDES, CLUSTER, THREADS (the
// most in a block), SLOTS (in its shared memory) and BLOCKS (the fewest that must fit a
// multiprocessor).
#include "tridiagonal/quick.cuh"
#include "tridiagonal/tile.cuh"

// Each band's gradient is minus the adjoint solution times the conjugate of what it multiplies.
DEVICE void store_band_gradients(const Problem& p, i64 system, Span span, bool driven,
                                 const Number (&adjoint)[ROWS]) {
  const i64 stride = p.output.row, offset = system + span.start * stride;
  const i64 end = span.start + span.count;
  const bool opens = span.opens, closes = span.closes;
  const Stored* solution = p.extra + system;
  Number x[ROWS], products[ROWS];
  load_rows(p.output, p.extra + offset, 0, span.count, span.count == ROWS, x);
  const Number before = load_number(solution + ((opens ? p.rows : span.start) - 1) * stride, 1);
  const Number after = load_number(solution + (closes ? 0 : end) * stride, 1);
  const auto store = [&](Stored* band, int unused_row, auto factor) {
    if (!band) return;
#pragma unroll
    for (int i = 0; i < ROWS; i++)
      products[i] = driven && i != unused_row ? -(adjoint[i] * conjugate(factor(i))) : number(0);
    store_rows(band + offset, stride, span.count, products);
  };
  store(p.more_outputs[0], opens && !p.periodic ? 0 : -1,
        [&](int i) { return i ? x[i - 1] : before; });
  store(p.more_outputs[1], -1, [&](int i) { return x[i]; });
  store(p.more_outputs[2], closes && !p.periodic ? span.count - 1 : -1,
        [&](int i) { return i + 1 < ROWS && i + 1 < span.count ? x[i + 1] : after; });
}

template <class Way>
DEVICE void finish_chunk(const Tile& tile, const typename Way::Solved (&solved)[ROWS - 2],
                         const Ends& ends, u32 findings) {
  const Problem& p = tile.problem;
  const Span span = tile.span();
  Sides x[ROWS], next = ends.last, after_next = ends.after;
  x[0] = ends.first;
  x[ROWS - 1] = next;
#pragma unroll
  for (int i = ROWS - 2; i > 0; i--) {
    if (i + 1 < span.count) {
      const Sides value = Way::substitute(solved[i - 1], ends, next, after_next);
      after_next = next;
      next = value;
    }
    x[i] = next;
  }

  // A system that no gradient reaches gets zeros, even if it is singular.
  const bool driven = !GRADIENT || findings & DRIVEN;
  const Family family = tile.family();
#pragma unroll
  for (int k = 0; k < SIDES; k++) {
    if (!family.has(k)) return;
    const u64 system = p.output.offset(family.system(k));
    Number rows[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; i++) rows[i] = driven ? x[i].at[k] : number(0);
    if (GRADIENT) store_band_gradients(p, system, span, driven, rows);
    store_rows(p.output.data + system + span.start * p.output.row, p.output.row, span.count, rows);
  }
}

// Whether every system of the tile has a chunk that is `hopeless`.
DEVICE bool all_hopeless(const Tile& tile, bool hopeless) {
  if (tile.has_slot() && tile.own_leaf == 0) tile.verdict() = 0;
  if (!__syncthreads_or(hopeless)) return false;
  if (hopeless) atomicOr(&tile.verdict(), UNSAFE);
  __syncthreads();
  return __syncthreads_and(!tile.has_leaf() || tile.verdict());
}

// Solves the tile's systems that are `pending` in one way. With MAY_FAIL, those found unsafe stay
// pending, and the result tells whether the block has any. All blocks of a cluster agree on that.
template <class Way, bool MAY_FAIL>
DEVICE bool solve_tile(const Tile& tile, const Chunk& chunk, u32 findings, bool& pending) {
  typename Way::Solved solved[ROWS - 2];
  if (pending) {
    findings |= chunk.findings();
    // The first pivot of the sequential algorithm, which the tree would reach last, and changed.
    if (METHOD == THOMAS && tile.span().opens && tile.problem.rows > 2 && is_zero(chunk.diag[0]))
      findings |= SINGULAR;
    tile.own_slot().write(Way::reduce(chunk, solved, findings));
  }
  if (tile.has_slot()) tile.own_slot().findings() = pending ? findings : ABSENT;

  tile.climb<Way>();

  Ends ends;
  if (pending) {
    findings = tile.verdict();
    ends = tile.own_ends();
  }
  const bool solved_here = pending && !(findings & UNSAFE);
  pending = pending && !solved_here;
  const bool any_pending = MAY_FAIL && __syncthreads_or(pending);
  if (solved_here && tile.tiling.phase != REDUCE) finish_chunk<Way>(tile, solved, ends, findings);
  return any_pending;
}

extern "C" __global__ void CLUSTERED __launch_bounds__(THREADS, BLOCKS)
    tridiagonal_solve(const __grid_constant__ Arguments arguments) {
  const Tile tile(arguments);
  bool pending = tile.has_leaf();
  Chunk chunk;
  if (pending) chunk.load(tile.problem, tile.family(), tile.span(), true);
  const bool hopeless = METHOD == AUTO && pending && Quick::is_hopeless(chunk);
  // The barrier keeps the compiler from moving loads down among the arithmetic, where they wait in
  // turn.
  if (METHOD != AUTO) __syncthreads();
  if (METHOD == THOMAS || (METHOD == AUTO && !any_block(all_hopeless(tile, hopeless)))) {
    if (!solve_tile<Quick, true>(tile, chunk, hopeless ? UNSAFE : 0, pending)) return;
    const Tile again(arguments);
    chunk = {};
    if (pending) chunk.load(again.problem, again.family(), again.span(), false);
  }
  solve_tile<Careful, false>(Tile(arguments), chunk, 0, pending);
}
