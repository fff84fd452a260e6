// Substitution with the rows of an L that is on chip, on one vector in a thread's registers.
#pragma once
#include "tile/staged.cuh"

template <class Tile>
struct Lower {
  static constexpr int N = Tile::ROWS;
  const T* l;

  // The assembler would otherwise keep all of L from one pass to the next, and spill it.
  static DEVICE void start_pass() {
    if (N > 8) __threadfence_block();
  }

  // Row i, as far as its diagonal.
  DEVICE void read_row(int i, T (&row)[N]) const {
#pragma unroll
    for (int k = 0; k <= i; k += Tile::PACK)
      read_pack<Tile::PACK>(l + i * Tile::PITCH + k, row + k);
  }

  // x = L⁻¹ x, for an x that is zero before `from`.
  DEVICE void forward(T (&x)[N], int from = 0) const {
    start_pass();
#pragma unroll
    for (int i = 0; i < N; i++) {
      if (i < from) continue;
      T row[N];
      read_row(i, row);
#pragma unroll
      for (int k = 0; k < i; k++) {
        if (k >= from) x[i] = fma(-row[k], x[k], x[i]);
      }
      x[i] = Divisor(row[i])(x[i]);
    }
  }

  // x = L⁻ᵀ x, from entry `from` on.
  DEVICE void back(T (&x)[N], int from = 0) const {
    start_pass();
#pragma unroll
    for (int i = N - 1; i >= 0; i--) {
      if (i < from) continue;
      T row[N];
      read_row(i, row);
      x[i] = Divisor(row[i])(x[i]);
#pragma unroll
      for (int k = 0; k < i; k++) {
        if (k >= from) x[k] = fma(-row[k], x[i], x[k]);
      }
    }
  }

  // x = Lᵀ x.
  DEVICE void multiply(T (&x)[N]) const {
#pragma unroll
    for (int i = 0; i < N; i++) {
      T row[N];
      read_row(i, row);
#pragma unroll
      for (int k = 0; k < i; k++) x[k] = fma(row[k], x[i], x[k]);
      x[i] *= row[i];
    }
  }
};
