// Element types and batch offsets, for all kernels. NVRTC has no standard headers.
#pragma once

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

#define DEVICE __device__ __forceinline__

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

// A compile-time number as a value, for generic lambdas.
template <int N>
struct Int {
  static constexpr int value = N;
};

// The half types are only stored: they convert to and from float.
struct Half {
  u16 bits;
  Half() = default;
  DEVICE explicit Half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  DEVICE operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};

struct BFloat {
  u16 bits;
  BFloat() = default;
  DEVICE explicit BFloat(float x) {
    const u32 wide = __float_as_uint(x);
    bits = x != x ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;  // to nearest, ties to even
  }
  DEVICE operator float() const { return __uint_as_float(u32(bits) << 16); }
};

// The host names a type by its code: `Element`'s discriminant, or `Index::CODE`.
template <int CODE>
struct Coded;
#define CODED(code, name) \
  template <>             \
  struct Coded<code> {    \
    using Type = name;    \
  }
CODED(0, Half);
CODED(1, BFloat);
CODED(2, float);
CODED(3, double);
CODED(4, u32);
CODED(5, int);
CODED(6, i64);
#undef CODED
template <int CODE>
using TypeOf = typename Coded<CODE>::Type;

// N elements that are loaded and stored as one.
template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T at[N];
};

template <class T>
DEVICE T not_a_number() {
  return T(__int_as_float(0x7fc00000));
}

// Where each item of a batch starts. Mirrors `BatchMap` on the host.
struct BatchMap {
  static constexpr int MAX_DIMS = 8;
  u64 rank;  // at least 1
  struct {
    u64 size, stride;
  } dims[MAX_DIMS];  // innermost first

  DEVICE u64 offset(u64 item) const {
    u64 sum = 0;
    int d = 0;
#pragma unroll 1
    for (; d + 1 < int(rank); d++) {
      const u64 outer = item / dims[d].size;
      sum += (item - outer * dims[d].size) * dims[d].stride;
      item = outer;
    }
    return sum + item * dims[d].stride;
  }
};
