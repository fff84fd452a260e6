// The scale of a matrix before it is factored, and the order and the signs of its vectors after.
#pragma once
#include "orthogonal/team.cuh"

// `poison` is 0, or NaN if the item has failed. Several threads of a team may say so at once.
DEVICE void spoil(T& poison) {
  if constexpr (ALONE) {
    poison = not_a_number<T>();
  } else {
    atomicAdd(&poison, not_a_number<T>());
  }
}

// Returns the largest magnitude that the matrix had. QR has a unit for each column in `units`
// instead.
template <class X>
DEVICE T scale(X x, T* units, T& poison) {
  share(0, N, [&](int j) {
    T largest = 0;
    each<8>(0, M, [&](int i) { largest = fmax(largest, magnitude(x(i, j))); });
    if (!is_finite(largest)) spoil(poison);
    units[j] = TASK == QR ? unit_for(largest) : largest;
  });
  sync_team();
  T largest = 0;
  if (TASK != QR) each<8>(0, N, [&](int j) { largest = fmax(largest, units[j]); });
  share(0, N, [&](int j) {
    const T scale = undoing(TASK == QR ? units[j] : unit_for(largest));
    each<8>(TASK == EIGH ? j : 0, M, [&](int i) {
      if constexpr (TASK == EIGH) {
        x(i, j) = x(j, i) = fma(x(i, j), scale, x(j, i) * scale) * T(0.5);
      } else {
        x(i, j) *= scale;
      }
    });
  });
  sync_team();
  return largest;
}

// The floor of a sweep, for a matrix that had this `largest` magnitude.
DEVICE T floor_for(int sweep, T largest) {
  return sweep < PATIENCE ? FLOOR : fmax(FLOOR, largest * undoing(unit_for(largest)) * EPSILON);
}

// Where value j goes. Those of an item that has failed have no order.
DEVICE int place_of(int j, const T* d, T poison) {
  const auto key = [&](int i) { return TASK == SVD ? -fabs(d[i]) : d[i]; };
  int place = 0;
  each<8>(0, N, [&](int i) { place += i < j ? key(i) <= key(j) : key(i) < key(j); });
  return poison == 0 ? place : j;
}

// The sign of the first entry of largest magnitude in column j.
template <class V>
DEVICE T sign_of(V v, int j) {
  T leader = 0;
  each<8>(0, N, [&](int i) { leader = fabs(v(i, j)) > fabs(leader) ? v(i, j) : leader; });
  return sign(leader);
}
