// Reflections. A thread applies one to whole columns, so it needs few sums over the team.
#pragma once
#include "orthogonal/team.cuh"

// The reflection that takes column k of a matrix, from row `top`, to `beta` there. The column stays
// as it is.
template <int V_STEP>
struct Reflection {
  const T* v;
  int top;
  T head, gain;

  template <int ACROSS>
  DEVICE Reflection(Matrix<V_STEP, ACROSS> x, int k, int top, T beta)
      : v(&x(0, k)), top(top), head(x(top, k) - beta), gain(gain_for(beta, head)) {}

  // `g vᵀ x`.
  template <int STEP>
  DEVICE T weight(const T* x) const {
    T sums[2] = {head * x[top * STEP], 0};
    each<8>(top + 1, M, [&](int i) {
      const T sum = fma(v[i * V_STEP], x[i * STEP], sums[1]);
      sums[1] = sums[0], sums[0] = sum;
    });
    return gain * (sums[0] + sums[1]);
  }

  // `x -= own v`, and `x -= theirs q` if there is a `q`.
  template <int STEP, bool HAS_Q>
  DEVICE void subtract(T* __restrict__ x, const T* __restrict__ v, T own, const T* __restrict__ q,
                       T theirs) const {
    const auto step = [&](int i, T entry) {
      x[i * STEP] = fma(-own, entry, HAS_Q ? fma(-theirs, q[i], x[i * STEP]) : x[i * STEP]);
    };
    step(top, head);
    each<8>(top + 1, M, [&](int i) { step(i, v[i * V_STEP]); });
  }

  // Reflects the columns of `to` from `start` to before `end`.
  template <int STEP, int ACROSS>
  DEVICE void apply(Matrix<STEP, ACROSS> to, int start, int end) const {
    if (!ALONE && gain == 0) return;
    share(start, end,
          [&](int j) { subtract<STEP, false>(&to(0, j), v, weight<STEP>(&to(0, j)), nullptr, 0); });
  }

  // Reflects both sides of a symmetric matrix. With `p = g X v`, that subtracts `v qᵀ + q vᵀ` for
  // `q = p - g (vᵀ p) v / 2`.
  template <int ACROSS>
  DEVICE void apply_twice(Matrix<V_STEP, ACROSS> x, T* p) const {
    const auto entry = [&](int i) { return i == top ? head : v[i * V_STEP]; };
    share(top, N, [&](int j) { p[j] = ALONE || gain != 0 ? weight<V_STEP>(&x(0, j)) : T(0); });
    sync_team();
    const T twice = gain * total(top, N, [&](int i) { return entry(i) * p[i]; });
    if (!ALONE && gain == 0) return;
    share(top, N, [&](int j) {
      subtract<V_STEP, true>(&x(0, j), v, fma(-twice, entry(j), p[j]), p, entry(j));
    });
  }
};

// Finds that reflection, and records its `beta`.
template <int DOWN, int ACROSS>
DEVICE Reflection<DOWN> reflector(Matrix<DOWN, ACROSS> x, int k, int top, T* betas) {
  const T beta = reflected(x(top, k), total(top + 1, M, [&](int i) { return x(i, k) * x(i, k); }));
  if (lane() == 0) betas[k] = beta;
  return {x, k, top, beta};
}

// To `R`, or to a tridiagonal or a bidiagonal matrix. An SVD's `V` is made on the way, by rows, as
// it is rotated later. `room` holds N numbers.
template <class X, class V>
DEVICE void reduce(X x, V v, T* d, T* e, T* room) {
  share(0, HAS_V ? N : 0, [&](int i) { each<4>(0, N, [&](int j) { v(i, j) = i == j; }); });
  each(0, K, [&](int k) {
    if constexpr (TASK != EIGH) {
      reflector(x, k, k, d).apply(x, k + 1, N);
      sync_team();
    } else if (lane() == 0) {
      d[k] = x(k, k);
    }
    if (TASK == QR || k + 1 == N) return;
    if constexpr (TASK == SVD) {
      const auto right = reflector(x.transposed(), k, k + 1, e);
      right.apply(x.transposed(), k + 1, N);
      if (HAS_V) right.apply(v.transposed(), 0, N);
    } else {
      reflector(x, k, k + 1, e).apply_twice(x, room);
    }
    sync_team();
  });
  sync_team();
}

// Multiplies out the reflections in the columns of `x`, which start SHIFT rows below its diagonal.
// Each column of the product takes the place of the next reflection.
template <int SHIFT, int DOWN, int ACROSS>
DEVICE void expand(Matrix<DOWN, ACROSS> x, const T* betas) {
  constexpr int COUNT = K - SHIFT;
  each(0, COUNT, [&](int step) {
    const int k = COUNT - 1 - step;
    share(0, M, [&](int i) { x(i, k + 1) = i == k + SHIFT; });
    sync_team();
    Reflection<DOWN>(x, k, k + SHIFT, betas[k]).apply(x, k + 1, COUNT + 1);
    sync_team();
  });
  if (SHIFT == 1) share(0, M, [&](int i) { x(i, 0) = i == 0; });
  sync_team();
}
