// Copies in which every plane of the output takes the same elements of its plane of the input. A
// thread works out where the lanes of one vector come from, and reuses that for plane after plane.
#pragma once

#include <algorithm>
#include <numeric>

#include "kernels/cuda/device/index.cuh"
#include "kernels/cuda/device/vector.cuh"

namespace convserve::cuda {

struct Planes {
  int64_t count;
  int64_t input;  // elements in each
  int64_t output;

  // Bounds every index that a gather of T forms. The last vector's lanes may look past the end.
  template <typename T>
  int64_t Reach() const {
    return (count + kLanesOf<T> - 1) * std::max(input, output);
  }
};

// A stack is the fewest planes whose outputs fill whole vectors.
template <typename T, typename Source>
struct Gather {
  static constexpr int kLanes = kLanesOf<T>;
  using Index = decltype(Source::Cursor::plane);

  Source source;
  const T* from;
  T* to;
  T outside;
  Divisor<Index> vectors;  // in a stack
  Index stack_input;
  Index stacks_each;
  int64_t count;

  __device__ void operator()(Index index) const {
    const auto [turn, vector] = vectors.Divide(index);
    auto cursor = source.Seek(vector * kLanes);
    Index offsets[kLanes];
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) offsets[lane] = source.Next(cursor);

    const int64_t step = int64_t{vectors.value()} * kLanes;
    int64_t first = int64_t{turn} * stacks_each * step + vector * kLanes;
    const int64_t last = first + (stacks_each - 1) * step;
    const int64_t last_whole = last < count - kLanes ? last : count - kLanes;
    const T* stack = from + int64_t{turn} * stacks_each * stack_input;
    Vector<T> values;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) values.lanes[lane] = outside;
#pragma unroll 2
    for (; first <= last_whole; first += step, stack += stack_input) {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (offsets[lane] >= 0) values.lanes[lane] = stack[offsets[lane]];
      }
      Store(values, to + first);
    }
    if (first > last) return;
#pragma unroll
    for (int lane = 0; lane < kLanes - 1; ++lane) {
      if (first + lane < count)
        to[first + lane] = offsets[lane] < 0 ? outside : stack[offsets[lane]];
    }
  }
};

// Fills `to` as `source` says. Its `Seek(index)` divides an index of the output into a cursor, and
// its `Next(cursor)` returns where the element there lies in `from`, or -1 for `outside`, and steps
// on. A cursor's `plane` has the type of the indices.
template <typename T, typename Source>
void LaunchGather(Queue queue, const Planes& planes, const Source& source, const T* from, T outside,
                  T* to) {
  // Reuse saves instructions, but leaves fewer threads to hide the memory's latency.
  constexpr int64_t kEnoughThreads = 1 << 18;
  constexpr int64_t kMostStacksEach = 32;
  using Kernel = Gather<T, Source>;
  using Index = typename Kernel::Index;
  const int64_t stacked =
      std::min(planes.count, Kernel::kLanes / std::gcd(planes.output, Kernel::kLanes));
  const int64_t vectors = CountOf(stacked * planes.output, Kernel::kLanes);
  const int64_t stacks = CountOf(planes.count, stacked);
  const int64_t each = std::clamp<int64_t>(stacks * vectors / kEnoughThreads, 2, kMostStacksEach);
  LaunchEach(queue, CountOf(stacks, each) * vectors,
             Kernel{source, from, to, outside, Divisor<Index>(vectors),
                    static_cast<Index>(stacked * planes.input), static_cast<Index>(each),
                    planes.count * planes.output});
}

}  // namespace convserve::cuda
