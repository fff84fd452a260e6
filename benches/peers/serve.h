// The request loop and the clock of the C++ and CUDA peers; see benches/grid/peers.rs.
#pragma once
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#define OK(call)                                             \
  do {                                                       \
    if (const int status = int(call)) {                      \
      fprintf(stderr, "%s failed with %d\n", #call, status); \
      exit(1);                                               \
    }                                                        \
  } while (0)

inline void wait_for_device() {
#ifdef __CUDACC__
  OK(cudaDeviceSynchronize());
#endif
}

// Prints the median time of warm calls with their wait. The routines work in place, so `reset`
// restores their input, untimed.
template <class Reset, class Run>
void report(const char* label, Reset reset, Run run) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  const auto begin = Clock::now();
  while (times.size() < 6 ||
         (times.size() < 1000 && Clock::now() - begin < std::chrono::milliseconds(100))) {
    reset();
    wait_for_device();
    const auto start = Clock::now();
    run();
    wait_for_device();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::sort(times.begin() + 1, times.end());
  printf("%s=%f ", label, times[(times.size() + 1) / 2]);
}

// Calls `time(T(), op, size, batch)` for each request, with T its dtype.
template <class Time>
void serve(Time time) {
  std::string op, dtype;
  int size, batch;
  for (puts("ready"), fflush(stdout); std::cin >> op >> dtype >> size >> batch;
       puts(""), fflush(stdout)) {
    dtype == "f64" ? time(0.0, op, size, batch) : time(0.0f, op, size, batch);
  }
}

// Uniform on (-1, 1), plus `shift`.
template <class T>
std::vector<T> uniform(size_t count, unsigned seed, T shift = 0) {
  std::minstd_rand generator(seed);
  std::uniform_real_distribution<T> draw(-1, 1);
  std::vector<T> values(count);
  for (T& value : values) value = draw(generator) + shift;
  return values;
}

#ifdef __CUDACC__
template <class T>
struct DeviceArray {
  T* data;
  size_t count;
  explicit DeviceArray(size_t count) : count(count) {
    OK(cudaMalloc(&data, std::max<size_t>(count, 1) * sizeof(T)));
  }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data); }
};

template <class T>
__global__ void fill_uniform(T* values, size_t count, unsigned seed, T shift, T scale) {
  const size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
  unsigned long long z = (i + 1) * 0x9E3779B97F4A7C15ull + seed * 0xD1B54A32D192ED03ull;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull;
  z = (z ^ z >> 27) * 0x94D049BB133111EBull;
  if (i < count) values[i] = T(((z ^ z >> 31) >> 11) * 0x1p-52 - 1.0) * scale + shift;
}

// Uniform on (-scale, scale), plus `shift`.
template <class T>
void randomize(const DeviceArray<T>& array, unsigned seed, T shift = 0, T scale = 1) {
  fill_uniform<<<(array.count + 255) / 256, 256>>>(array.data, array.count, seed, shift, scale);
}
#endif
