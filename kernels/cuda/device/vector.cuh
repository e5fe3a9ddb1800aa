#pragma once

// Kernels that move 16 bytes at a time. They treat a batch as one flat array, so that samples need
// not start on a vector and only the batch's end has a tail.

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>

#include "kernels/cuda/device/launch.cuh"
#include "kernels/tensor/element.h"

namespace convserve::cuda {

template <typename T>
inline constexpr int kLanesOf = kVectorBytes / sizeof(T);

// Stays in registers as long as every loop over it is unrolled.
template <typename T, int kLanes = kLanesOf<T>>
struct Vector {
  T lanes[kLanes];
};

template <typename To, typename From, int kLanes>
__device__ Vector<To, kLanes> Converted(const Vector<From, kLanes>& from) {
  Vector<To, kLanes> to;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) to.lanes[lane] = Convert<To>(from.lanes[lane]);
  return to;
}

// Unless kLanes is 1, `from` is aligned to kVectorBytes.
template <int kLanes, typename T>
__device__ Vector<T, kLanes> Load(const T* from) {
  Vector<T, kLanes> vector;
  if constexpr (kLanes == 1) {
    vector.lanes[0] = *from;
  } else {
#pragma unroll
    for (int lane = 0; lane < kLanes; lane += kLanesOf<T>) {
      const uint4 bits = *reinterpret_cast<const uint4*>(from + lane);
      memcpy(&vector.lanes[lane], &bits, sizeof(bits));
    }
  }
  return vector;
}

template <int kLanes, typename T>
__device__ void Store(const Vector<T, kLanes>& vector, T* to) {
  if constexpr (kLanes == 1) {
    *to = vector.lanes[0];
  } else {
#pragma unroll
    for (int lane = 0; lane < kLanes; lane += kLanesOf<T>) {
      uint4 bits;
      memcpy(&bits, &vector.lanes[lane], sizeof(bits));
      // An ordinary store, but one whose width is not left to the optimizer.
      __stwb(reinterpret_cast<uint4*>(to + lane), bits);
    }
  }
}

// Calls `launch(lanes)`, whose `value` is a vector's worth of T if each of `runs` fills whole
// vectors, and else 1.
template <typename T, typename Launcher>
void WithLanes(std::initializer_list<int64_t> runs, const Launcher& launch) {
  for (const int64_t run : runs) {
    if (run % kLanesOf<T> != 0) return launch(std::integral_constant<int, 1>{});
  }
  launch(std::integral_constant<int, kLanesOf<T>>{});
}

// The elements of a flat array that fall to one thread: kLanes of them, or fewer at the end.
template <int kLanes>
struct Slice {
  int64_t first;
  int count;

  template <typename T>
  __device__ Vector<T, kLanes> Read(const T* array) const {
    if (count == kLanes) return Load<kLanes>(array + first);
    Vector<T, kLanes> vector{};
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane < count) vector.lanes[lane] = array[first + lane];
    }
    return vector;
  }

  template <typename T>
  __device__ void Write(const Vector<T, kLanes>& vector, T* array) const {
    if (count == kLanes) return Store(vector, array + first);
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane < count) array[first + lane] = vector.lanes[lane];
    }
  }
};

template <typename Kernel>
struct Sliced {
  Kernel kernel;
  int64_t count;

  __device__ void operator()(int64_t index) const {
    constexpr int kLanes = Kernel::kLanes;
    const int64_t left = count - index * kLanes;
    kernel(Slice<kLanes>{index * kLanes, left < kLanes ? static_cast<int>(left) : kLanes});
  }
};

// Calls `kernel(slice)` for each Slice<Kernel::kLanes> of `count` elements.
template <typename Kernel>
void LaunchSlices(Queue queue, int64_t count, const Kernel& kernel) {
  LaunchEach(queue, CountOf(count, Kernel::kLanes), Sliced<Kernel>{kernel, count});
}

}  // namespace convserve::cuda
