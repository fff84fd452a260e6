// Products of matrices. A block owns one tile of the results in each of its slots, and a thread
// OWN_ROWS × OWN_COLS entries of one. Small matrices fill many slots, so that each block moves
// enough memory. The slots hold items or, if ACROSS, members of one item, which are then added.
//
// A step multiplies one member's factors, for a stretch of the inner size. If PARTIAL, a block
// takes only one part of the steps, and `parts.cu` finishes.
#include "product/job.cuh"
#include "tile/staged.cuh"

using Out = Staged<OUT_LAYOUT, THREADS>;
constexpr int SLOTS = Out::SLOTS;

// A factor's tile, as *lines*: the rows of `a`, or the columns of `b`. They lie along its rows if
// DEEP.
template <u64 LAYOUT, bool DEEP, int OWN>
struct Factor : Staged<LAYOUT, THREADS> {
  using Tile = Staged<LAYOUT, THREADS>;
  static constexpr int LINES = DEEP ? Tile::ROWS : Tile::COLS,
                       DEPTH = DEEP ? Tile::COLS : Tile::ROWS;
  static constexpr int SHARERS = (LINES + OWN - 1) / OWN, STEP = gcd(DEPTH, WIDEST);
  // A thread's lines come in runs, which alternate with its neighbours' to spread over the banks.
  static constexpr int RUN = DEEP ? 1 : gcd(OWN, Tile::PACK);

  static DEVICE int line(int thread, int i) { return (i / RUN * SHARERS + thread) * RUN + i % RUN; }

  static DEVICE void read(const T* tile, int slot, int thread, int k, T (&to)[STEP][OWN]) {
    tile += Tile::SLOTS == 1 ? 0 : slot * Tile::STRIDE;
#pragma unroll
    for (int i = 0; i < OWN; i += RUN) {
      const int own = LINES % OWN == 0 ? line(thread, i) : min(line(thread, i), LINES - RUN);
      T pack[STEP];
      if constexpr (DEEP) read_pack<STEP>(tile + own * Tile::PITCH + k, pack);
#pragma unroll
      for (int s = 0; s < STEP; s++) {
        if constexpr (DEEP) {
          to[s][i] = pack[s];
        } else {
          read_pack<RUN>(tile + (k + s) * Tile::PITCH + own, &to[s][i]);
        }
      }
    }
  }

  template <class E>
  static DEVICE void fill(T* tile, const View<E>& view, const u64* starts, int slots, u64 first,
                          int lines, u64 from, int depth) {
    const u64 corner =
        (DEEP ? first : from) * view.row_stride + (DEEP ? from : first) * view.col_stride;
    Tile::load(tile, view.data + corner, starts,
               {min(slots, Tile::SLOTS), DEEP ? lines : depth, DEEP ? depth : lines,
                view.row_stride, view.col_stride});
  }

  // Adds to a tile that is being filled the same part of the transposed matrices. Neighbouring
  // threads take neighbouring rows, which lie side by side there.
  template <class E>
  static DEVICE void mirror(T* tile, const View<E>& view, const u64* starts, int slots, u64 first,
                            int lines, u64 from, int depth) {
    constexpr u32 W = Tile::PACK, ROWS = Tile::ROWS, IN_SLOT = ROWS * (Tile::COLS / W);
    constexpr u32 PACKS = Tile::SLOTS * IN_SLOT, ROUNDS = (PACKS + THREADS - 1) / THREADS;
    const u64 corner =
        (DEEP ? first : from) * view.col_stride + (DEEP ? from : first) * view.row_stride;
    T others[ROUNDS][W];
#pragma unroll
    for (u32 round = 0; round < ROUNDS; round++) {
      const u32 pack = round * THREADS + threadIdx.x, slot = pack / IN_SLOT;
      const u32 row = pack % ROWS, col = pack % IN_SLOT / ROWS * W;
      const bool used = slot < min(slots, Tile::SLOTS) && row < (DEEP ? lines : depth);
      const E* own = view.data + corner + starts[used ? slot : 0] + row * view.col_stride;
#pragma unroll
      for (u32 w = 0; w < W; w++) {
        const bool reads = used && col + w < (DEEP ? depth : lines);
        others[round][w] = reads ? T(own[(col + w) * view.row_stride]) : T(0);
      }
    }
    finish_copies();
    __syncthreads();
#pragma unroll
    for (u32 round = 0; round < ROUNDS; round++) {
      const u32 pack = round * THREADS + threadIdx.x;
      if (PACKS % THREADS != 0 && pack >= PACKS) break;
      T *const place = tile + pack / IN_SLOT * Tile::STRIDE + pack % ROWS * Tile::PITCH +
                       pack % IN_SLOT / ROWS * W,
               sum[W];
      read_pack<W>(place, sum);
#pragma unroll
      for (u32 w = 0; w < W; w++) sum[w] += others[round][w];
      write_pack<W>(sum, place);
    }
  }
};

using A = Factor<A_LAYOUT, A_DEEP, OWN_ROWS>;
using B = Factor<B_LAYOUT, B_DEEP, OWN_COLS>;
constexpr int TEAM = A::SHARERS * B::SHARERS, DEPTH = A::DEPTH, STEP = A::STEP;
static_assert(SLOTS * TEAM <= THREADS && B::DEPTH == DEPTH);

struct Shared {
  alignas(16) T tiles[A::LEN + B::LEN > Out::LEN ? A::LEN + B::LEN : Out::LEN];
  u64 starts[2][SLOTS];
};

struct Block {
  const Arguments& job;
  Shared& shared;
  u64 part, first, top, left;  // `first` is the item of the first slot
  int rows, cols, slot, down, across;
  T sums[OWN_ROWS][OWN_COLS];

  DEVICE int items() const { return ACROSS ? 1 : min(u64(SLOTS), job.count - first); }

  // If CAREFUL, it leaves out the terms in which the factor that is a gradient is zero.
  template <bool CAREFUL>
  DEVICE void multiply() {
    constexpr int UNROLLED = CAREFUL ? 1 : OWN_ROWS * OWN_COLS > 16 ? 4 : 8;
#pragma unroll UNROLLED
    for (int k = 0; k < DEPTH; k += STEP) {
      T a[STEP][OWN_ROWS], b[STEP][OWN_COLS];
      A::read(shared.tiles, slot, down, k, a);
      B::read(shared.tiles + A::LEN, slot, across, k, b);
#pragma unroll
      for (int s = 0; s < STEP; s++) {
#pragma unroll
        for (int i = 0; i < OWN_ROWS; i++) {
#pragma unroll
          for (int j = 0; j < OWN_COLS; j++) {
            if (CAREFUL && (GRADIENT == 0 ? a[s][i] : b[s][j]) == 0) continue;
            sums[i][j] = fma(a[s][i], b[s][j], sums[i][j]);
          }
        }
      }
    }
  }

  // Returns whether a sum of any thread is NaN, if that matters.
  template <bool CAREFUL>
  DEVICE bool sum() {
    for (auto& row : sums) {
      for (T& sum : row) sum = 0;
    }
    const u64 stretches = STRETCHED ? (job.depth + DEPTH - 1) / DEPTH : 1;
    const u64 rounds = !SUMMED ? 1 : ACROSS ? (job.members + SLOTS - 1) / SLOTS : job.members;
#pragma unroll 1
    for (u64 step = part; step < rounds * stretches; step += PARTIAL ? job.parts : 1) {
      const u64 round = SUMMED ? step / stretches : 0, from = (step - round * stretches) * DEPTH;
      const u64 member = ACROSS ? round * SLOTS : round;
      const int slots = ACROSS ? min(u64(SLOTS), job.members - member) : items();
      const int own = threadIdx.x, depth = min(u64(DEPTH), job.depth - from);
      if (own < slots && (SUMMED || step == part)) {
        const u64 item = ACROSS ? first : first + own, term = ACROSS ? member + own : member;
        shared.starts[0][own] =
            job.a.batch.offset(item) + (SUMMED ? job.a_members.offset(term) : 0);
        shared.starts[1][own] =
            job.b.batch.offset(item) + (SUMMED ? job.b_members.offset(term) : 0);
      }
      __syncthreads();
      A::fill(shared.tiles, job.a, shared.starts[0], slots, top, rows, from, depth);
      B::fill(shared.tiles + A::LEN, job.b, shared.starts[1], slots, left, cols, from, depth);
      if constexpr (MIRRORED && GRADIENT == 0) {
        A::mirror(shared.tiles, job.a, shared.starts[0], slots, top, rows, from, depth);
      } else if constexpr (MIRRORED) {
        B::mirror(shared.tiles + A::LEN, job.b, shared.starts[1], slots, left, cols, from, depth);
      }
      finish_copies();
      __syncthreads();
      if (slot < slots) multiply<CAREFUL>();
    }
    T all = 0;
    for (auto& row : sums) {
      for (T sum : row) all += sum;
    }
    if (GRADIENT < 2 && !CAREFUL) return __syncthreads_or(all != all);
    __syncthreads();
    return false;
  }

  // Puts the entries into shared memory, in place of the factors.
  DEVICE void stage() {
    const bool adds = ADDS && !PARTIAL && slot < items();
    const u64 start = adds ? job.c.batch.offset(first + slot) : 0;
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) {
#pragma unroll
      for (int j = 0; j < OWN_COLS && !PARTIAL; j++) {
        const int row = min(A::line(down, i), rows - 1), col = min(B::line(across, j), cols - 1);
        sums[i][j] = job.finished(sums[i][j], start, top + row, left + col);
      }
    }
#pragma unroll
    for (int i = 0; i < OWN_ROWS; i++) {
#pragma unroll
      for (int j = 0; j < OWN_COLS; j += B::RUN) {
        const int row = A::line(down, i), col = B::line(across, j);
        if (slot < SLOTS && row < Out::ROWS && col < Out::COLS) {
          write_pack<B::RUN>(&sums[i][j],
                             shared.tiles + slot * Out::STRIDE + row * Out::PITCH + col);
        }
      }
    }
    __syncthreads();
  }

  DEVICE void store() {
    if constexpr (!PARTIAL) {
      Result* to = job.result + first * job.item_stride + top * job.row_stride + left;
      return Out::store(shared.tiles, to, job.item_stride,
                        {items(), rows, cols, job.row_stride, 1});
    }
    T* to = job.sums + ((part * job.count + first) * job.rows + top) * job.cols + left;
    if constexpr (!ACROSS) {
      return Out::store(shared.tiles, to, job.rows * job.cols, {items(), rows, cols, job.cols, 1});
    }
    for (int entry = threadIdx.x; entry < rows * cols; entry += THREADS) {
      const int row = entry / cols, col = entry % cols;
      T sum = 0;
      for (int s = 0; s < SLOTS; s++) sum += shared.tiles[s * Out::STRIDE + row * Out::PITCH + col];
      to[row * job.cols + col] = sum;
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    product_tiles(const __grid_constant__ Arguments job) {
  __shared__ Shared shared;
  u32 rest = blockIdx.x;
  const auto next = [&](bool varies, u32 count) {
    const u32 own = varies ? rest % count : 0;
    rest = varies ? rest / count : rest;
    return u64(own);
  };
  Block block{job, shared};
  block.left = next(TILED, (job.cols + Out::COLS - 1) / Out::COLS) * Out::COLS;
  block.top = next(TILED, (job.rows + Out::ROWS - 1) / Out::ROWS) * Out::ROWS;
  if (LOWER && block.left > block.top) return;
  block.part = next(PARTIAL, job.parts);
  block.first = u64(rest) * (ACROSS ? 1 : SLOTS);
  block.rows = min(u64(Out::ROWS), job.rows - block.top);
  block.cols = min(u64(Out::COLS), job.cols - block.left);
  block.slot = threadIdx.x / TEAM;
  block.down = threadIdx.x % TEAM / B::SHARERS;
  block.across = threadIdx.x % B::SHARERS;

  if (block.sum<false>()) block.sum<true>();
  block.stage();
  block.store();
}
