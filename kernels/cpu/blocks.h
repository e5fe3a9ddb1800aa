#pragma once

// Elementwise ops pass other dtypes through float32 a block at a time, inside the first-level
// cache.

#include <algorithm>
#include <array>

#include "kernels/cpu/convert.h"
#include "kernels/cpu/threads.h"
#include "kernels/runtime/step.h"

namespace convserve::cpu {

inline constexpr int64_t kBlock = 1024;
using Block = std::array<float, kBlock>;

// `count` elements from `start` as floats: where they are, or widened into `block`.
inline const float* AsFloats(DType dtype, const std::byte* data, int64_t start, int64_t count,
                             float* block) {
  if (dtype == DType::kFloat32) return reinterpret_cast<const float*>(data) + start;
  Widen(dtype, data + start * SizeOf(dtype), count, block);
  return block;
}

// A step that calls `compute(arguments, start, count, result)` for each block of an output of this
// type. That returns the block's floats, in `result` or elsewhere.
template <typename Compute>
Step BlockStep(const TensorType& type, Threads threads, Compute compute) {
  return {[=, to = type.dtype, row_elements = type.row_elements()](const StepArguments& arguments) {
    const int64_t elements = arguments.rows * row_elements;
    threads.Split(DivideUp(elements, kBlock), sizeof(Block), [&](int64_t begin, int64_t end, int) {
      alignas(64) Block block;
      for (int64_t start = begin * kBlock; start < end * kBlock; start += kBlock) {
        const int64_t count = std::min(kBlock, elements - start);
        std::byte* output = arguments.output + start * SizeOf(to);
        float* direct = to == DType::kFloat32 ? reinterpret_cast<float*>(output) : nullptr;
        const float* result = compute(arguments, start, count, direct ? direct : block.data());
        if (result != direct) Narrow(result, count, to, output);
      }
    });
  }};
}

// Calls `visit(line, first, done, count)` for each part of a block that lies in one line of
// `length`. The part begins `first` into its line and `done` into the block.
template <typename Visitor>
void ForEachPart(int64_t start, int64_t count, int64_t length, const Visitor& visit) {
  int64_t line = start / length;
  for (int64_t done = 0, first = start % length; done < count; first = 0) {
    const int64_t part = std::min(count - done, length - first);
    visit(line++, first, done, part);
    done += part;
  }
}

}  // namespace convserve::cpu
