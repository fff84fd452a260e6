// Where the systems lie in memory, and how a thread moves consecutive rows of one of them.
// The structs mirror `crates/cuda/src/tridiagonal/arguments.rs`.
#pragma once
#include "tridiagonal/number.cuh"

// The values of METHOD, for which LU is AUTO, and the ways of `Careful`.
enum { AUTO, THOMAS, LU, QR };

// Row i of a system is at `data + i * row`, plus the system's offset. The corner entry of an
// off-diagonal band is at `data + corner` instead.
struct Operand {
  Stored* data;
  i64 row, part, corner;
  // Whether the corner's own row may be read like the others.
  i64 has_corner_slot;
  BatchMap batch;

  DEVICE u64 offset(u64 system) const {
    return batch.rank == 1 ? system * batch.dims[0].stride : batch.offset(system);
  }
  DEVICE Stored* system(u64 index) const { return data + offset(index); }
};

// The buffers of `Routine`. The extra input and the further outputs have the layout of `output`.
struct Problem {
  Operand lower, diag, upper, input, output;
  const Stored* extra;
  Stored* more_outputs[3];
  u32* info;
  i64 rows, systems;
  int periodic, conjugated;
};

DEVICE Number load_number(const Stored* at, i64 part) {
  Real parts[PARTS];
#pragma unroll
  for (int k = 0; k < PARTS; k++) parts[k] = Real(at[k * part]);
  return from_parts(parts);
}

// Outputs keep the two parts of a number side by side.
DEVICE void store_number(Stored* at, Number value) {
#pragma unroll
  for (int k = 0; k < PARTS; k++) at[k] = Stored(part_of(value, k));
}

// The entry that wraps around: zero unless the system is periodic.
DEVICE Number load_corner(const Problem& p, const Operand& band, const Stored* system) {
  return p.periodic ? load_number(system + band.corner, band.part) : number(0);
}

constexpr int PACKET = 16 / sizeof(Stored);

// How many values lie between `at` and the next address where a whole packet may start.
DEVICE int values_before_packet(const Stored* at) { return -(u32)(u64)at % 16 / sizeof(Stored); }

// Reads rows `begin..end` of the N that start at `at`, and zero for the others. With `whole`, all
// N may be read, and the others then hold what the memory does.
template <int N>
DEVICE void load_rows(const Operand& from, const Stored* at, int begin, int end, bool whole,
                      Number (&rows)[N]) {
  static_assert(N * PARTS % PACKET == 0, "a chunk is a whole number of packets");
  const bool dense = !INTERLEAVED && from.row == PARTS && (PARTS == 1 || from.part == 1);
  if (whole && dense && values_before_packet(at) == 0) {
    Real parts[N * PARTS];
#pragma unroll
    for (int first = 0; first < N * PARTS; first += PACKET) {
      const auto packet = *reinterpret_cast<const Pack<Stored, PACKET>*>(at + first);
#pragma unroll
      for (int k = 0; k < PACKET; k++) parts[first + k] = Real(packet.at[k]);
    }
#pragma unroll
    for (int i = 0; i < N; i++) rows[i] = from_parts(parts + i * PARTS);
  } else if (whole && dense) {
#pragma unroll
    for (int i = 0; i < N; i++) rows[i] = load_number(at + i * PARTS, 1);
  } else if (whole) {
#pragma unroll
    for (int i = 0; i < N; i++, at += from.row) rows[i] = load_number(at, from.part);
  } else {
#pragma unroll
    for (int i = 0; i < N; i++, at += from.row)
      rows[i] = (i > 0 || begin == 0) && i < end ? load_number(at, from.part) : number(0);
  }
}

// Writes values `FIRST..` of a dense chunk in the widest packets that their addresses allow.
// Value `HEAD` starts a whole packet.
template <int HEAD, int FIRST, int N>
DEVICE void store_packets(Stored* at, const Number (&rows)[N]) {
  constexpr int LEFT = N * PARTS - FIRST;
  if constexpr (LEFT > 0) {
    constexpr int PLACE = (FIRST - HEAD + PACKET) | PACKET, ALIGNED = PLACE & -PLACE;
    constexpr int FITS = LEFT >= 8 ? 8 : LEFT >= 4 ? 4 : LEFT >= 2 ? 2 : 1;
    constexpr int COUNT = ALIGNED < FITS ? ALIGNED : FITS;
    Pack<Stored, COUNT> packet;
#pragma unroll
    for (int k = FIRST; k < FIRST + COUNT; k++)
      packet.at[k - FIRST] = Stored(part_of(rows[k / PARTS], k % PARTS));
    *reinterpret_cast<Pack<Stored, COUNT>*>(at + FIRST) = packet;
    store_packets<HEAD, FIRST + COUNT>(at, rows);
  }
}

template <int HEAD = 0, int N>
DEVICE void store_dense(Stored* at, const Number (&rows)[N]) {
  if (HEAD == PACKET - 1 || values_before_packet(at) == HEAD) {
    store_packets<HEAD, 0>(at, rows);
  } else if constexpr (HEAD < PACKET - 1) {
    store_dense<HEAD + 1>(at, rows);
  }
}

// Writes the first `count` rows, `stride` apart.
template <int N>
DEVICE void store_rows(Stored* at, i64 stride, int count, const Number (&rows)[N]) {
  if (!INTERLEAVED && stride == PARTS && count == N) {
    store_dense(at, rows);
  } else if (count == N) {
#pragma unroll
    for (int i = 0; i < N; i++, at += stride) store_number(at, rows[i]);
  } else {
#pragma unroll
    for (int i = 0; i < N; i++, at += stride)
      if (i < count) store_number(at, rows[i]);
  }
}
