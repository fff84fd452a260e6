// A number for each of the SIDES right sides that share one elimination.
#pragma once
#include "tridiagonal/number.cuh"

struct Sides {
  Number at[SIDES];
};

template <class F>
DEVICE Sides each_side(F value) {
  Sides sides;
#pragma unroll
  for (int k = 0; k < SIDES; k++) sides.at[k] = value(k);
  return sides;
}

DEVICE Sides operator*(const Sides& a, Number b) {
  return each_side([&](int k) { return a.at[k] * b; });
}

DEVICE Sides minus_product(const Sides& c, Number a, const Sides& b) {
  return each_side([&](int k) { return minus_product(c.at[k], a, b.at[k]); });
}

// The systems that one elimination solves. Of each `sharing` consecutive systems, which have one
// matrix, it takes those that are `apart` from each other, so that neighbouring threads still read
// neighbouring memory. Where they do not come out even, some take a system twice.
struct Family {
  u64 first, apart, last;

  DEVICE Family(u64 index, u64 sharing) : first(index), apart(0), last(index) {
    if (SIDES == 1) return;
    apart = (sharing + SIDES - 1) / SIDES;
    const u64 matrix = index < apart ? 0 : index / apart;
    first = index + matrix * (sharing - apart);
    last = (matrix + 1) * sharing - 1;
  }

  DEVICE bool has(int side) const { return first + side * apart <= last; }
  DEVICE u64 system(int side) const { return has(side) ? first + side * apart : first; }
};
