// QR, eigendecompositions and SVDs, by the method in core's `problem.rs`. A block holds a few
// matrices, and a team of TEAM threads owns one. In reflections a thread owns columns. A sweep is a
// chain of dependent steps, so one thread a matrix runs it and records its rotations, and all those
// threads share a warp. Then each thread of a team applies them to whole rows.
#include "orthogonal/householder.cuh"
#include "orthogonal/spectrum.cuh"
#include "orthogonal/sweeps.cuh"
#include "tile/copy.cuh"

constexpr int THREADS = TEAM * SLOTS;
// The matrix, and after it a number for each column.
using X = Matrix<ROW_STEP, COL_STEP>;
constexpr int UNITS = (M - 1) * ROW_STEP + N * COL_STEP + 1;
// Threads take the rows of an SVD's `V`, so its columns are contiguous.
constexpr int V_STEP = HAS_V ? N | 1 : COL_STEP;
using V = Matrix<HAS_V ? 1 : ROW_STEP, V_STEP>;
static_assert(UNITS + N <= X_LEN && HAS_V * N * (N | 1) <= V_LEN && K <= 256);

// What a matrix has besides. After the sweeps `e` holds the signs of the vectors.
struct Record {
  T d[K], e[TASK == QR ? 1 : K];
  T unit, poison;
  unsigned char order[K];
};

// What the thread that runs a sweep and the team tell each other.
struct Board {
  Turn turns[VECTORS ? N : 1];
  int bounds[2][2];  // of this sweep's block, and the next one's
  T floor;
};

// The rotations of a sweep, on one row of `U` and of `V`.
DEVICE void rotate_row(T* __restrict__ u, T* __restrict__ v, const Turn* __restrict__ turns,
                       int start, int end) {
  T left = HAS_V ? u[start * COL_STEP] : T(0), right = v[start * V_STEP];
  each<8>(start, end, [&](int i) {
    const Turn turn = turns[i];
    T next = v[(i + 1) * V_STEP];
    rotate(right, next, turn.at);
    v[i * V_STEP] = right, right = next;
    if constexpr (HAS_V) {
      next = u[(i + 1) * COL_STEP];
      rotate(left, next, turn.at + 2);
      u[i * COL_STEP] = left, left = next;
    }
  });
  v[end * V_STEP] = right;
  if (HAS_V) u[end * COL_STEP] = left;
}

DEVICE void diagonalize(X u, V v, T largest, Record* records, int slot) {
  __shared__ Board boards[SLOTS];
  Record& record = records[slot];
  Board& board = boards[slot];
  if (lane() == 0) board.bounds[0][0] = board.bounds[0][1] = 0;
  sync_team();
  Sweeps sweeps;
  for (int count = 0;; count++) {
    const T floor = floor_for(count, largest);
    bool has_edge = false;
    share(0, N, [&](int i) {
      const bool ends = counts(record.d, record.e, i - 1, floor),
                 starts = counts(record.d, record.e, i, floor);
      if (ends != starts) atomicMax(&board.bounds[count & 1][ends], i), has_edge = true;
    });
    if (count == MOST_SWEEPS && has_edge) spoil(record.poison);
    if (lane() == 0) board.floor = floor;
    if (!__syncthreads_or(has_edge) || count == MOST_SWEEPS) return;
    if (threadIdx.x < SLOTS) {
      Board& chain = boards[threadIdx.x];
      const int start = chain.bounds[count & 1][0], end = chain.bounds[count & 1][1];
      chain.bounds[~count & 1][0] = chain.bounds[~count & 1][1] = 0;
      const auto keep = [&](int i, Turn turn) { chain.turns[VECTORS ? i : 0] = turn; };
      if (end > 0)
        sweeps.next(records[threadIdx.x].d, records[threadIdx.x].e, start, end, chain.floor, keep);
    }
    __syncthreads();
    const int start = board.bounds[count & 1][0], end = board.bounds[count & 1][1];
    share(0, VECTORS && end > 0 ? N : 0,
          [&](int row) { rotate_row(&u(row, 0), &v(row, 0), board.turns, start, end); });
  }
}

struct Block {
  const Arguments& job;
  const Record* records;
  T *xs, *vs;
  u64 first;
  int slots;

  DEVICE X x(int slot) const { return {xs + slot * X_LEN}; }
  DEVICE V v(int slot) const { return {HAS_V ? vs + slot * V_LEN : x(slot).at}; }

  // Calls `visit` with each slot and entry of its matrices, neighbours in neighbouring threads.
  template <int ROWS, int COLS, class Visit>
  DEVICE void for_entries(Visit visit) const {
#pragma unroll 4
    for (u32 at = threadIdx.x; at < SLOTS * ROWS * COLS; at += THREADS) {
      visit(at, at / (ROWS * COLS), at / COLS % ROWS, at % COLS);
    }
  }

  DEVICE void load(const u64* starts) const {
    for_entries<M, N>([&](u32, int slot, int i, int j) {
      const auto* from =
          job.a.data + starts[slot] + u32(i) * job.a.row_stride + u32(j) * job.a.col_stride;
      if constexpr (X_ON_CHIP) {
        start_copy<1>(&x(slot)(i, j), from);
      } else {
        x(slot)(i, j) = T(*from);
      }
    });
    finish_copies();
  }

  template <int ROWS, int COLS, class Entry>
  DEVICE void store(T* output, Entry entry) const {
    for_entries<ROWS, COLS>([&](u32 at, int slot, int i, int j) {
      if (slot < slots)
        output[first * (ROWS * COLS) + at] =
            entry(slot, records[slot], i, j) + records[slot].poison;
    });
  }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    orthogonal_teams(const __grid_constant__ Arguments job) {
  extern __shared__ __align__(16) unsigned char memory[];
  __shared__ u64 starts[SLOTS];
  __shared__ Record records[SLOTS];
  static_assert(sizeof(starts) + sizeof(records) + SLOTS * sizeof(Board) * (TASK != QR) <=
                STATIC_BYTES);
  // What is not on chip lies in the workspace.
  const u64 first = u64(blockIdx.x) * SLOTS;
  T *const near = reinterpret_cast<T*>(memory), *const far = job.workspace +
                                                             first * (!X_ON_CHIP * X_LEN + V_LEN);
  T *const xs = X_ON_CHIP ? near : far + SLOTS * V_LEN, *const vs =
                                                            V_ON_CHIP ? near + SLOTS * X_LEN : far;
  const Block block{job, records, xs, vs, first, int(min(u64(SLOTS), job.count - first))};
  const int slot = threadIdx.x / TEAM;
  Record& record = records[slot];
  // Spare slots repeat the last item.
  if (lane() == 0)
    starts[slot] = job.a.batch.offset(min(first + slot, job.count - 1)), record.poison = 0;
  __syncthreads();
  block.load(starts);
  __syncthreads();

  const X x = block.x(slot);
  const T largest = scale(x, x.at + UNITS, record.poison);
  reduce(x, block.v(slot), record.d, record.e, x.at + UNITS);
  if constexpr (TASK == QR) {
    __syncthreads();
    block.store<K, N>(job.right, [&](int slot, const Record& record, int i, int j) {
      const X x = block.x(slot);
      return j < i ? T(0) : (j == i ? record.d[i] : x(i, j)) * sign(record.d[i]) * x.at[UNITS + j];
    });
    __syncthreads();
    expand<0>(x, record.d);
    __syncthreads();
    block.store<M, K>(job.left, [&](int slot, const Record& record, int i, int j) {
      return block.x(slot)(i, j + 1) * sign(record.d[j]);
    });
  } else {
    if (VECTORS) expand<1 - SKIP>(x, TASK == SVD ? record.d : record.e);
    diagonalize({&x(0, SKIP)}, block.v(slot), largest, records, slot);
    share(0, N, [&](int j) {
      record.order[place_of(j, record.d, record.poison)] = j;
      if (VECTORS) record.e[j] = sign_of(block.v(slot), j);
    });
    if (lane() == 0) record.unit = unit_for(largest);
    __syncthreads();
    block.store<1, N>(job.values, [](int, const Record& record, int, int place) {
      const T value = record.d[record.order[place]];
      return (TASK == SVD ? fabs(value) : value) * record.unit;
    });
    if (!VECTORS) return;
    block.store<N, N>(job.left, [&](int slot, const Record& record, int i, int place) {
      const int j = record.order[place];
      return block.x(slot)(i, j + SKIP) * record.e[j] * (TASK == SVD ? sign(record.d[j]) : T(1));
    });
    if (!HAS_V) return;
    block.store<N, N>(job.right, [&](int slot, const Record& record, int place, int i) {
      const int j = record.order[place];
      return block.v(slot)(i, j) * record.e[j];
    });
  }
}
