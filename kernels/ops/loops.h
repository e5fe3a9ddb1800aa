#pragma once

#include <cstdint>

namespace convserve {

// The loops that walk an output in the order of its bytes, innermost first, and how far each of up
// to three operands moves on each, in elements. There is at least one loop.
struct Loops {
  static constexpr int kMost = 8;
  static constexpr int kOperands = 3;

  int count;
  int64_t sizes[kMost];
  int64_t strides[kMost][kOperands];
};

// Memory as [outer, size, inner]. A line is the `size` elements of one outer and one inner index.
struct Lines {
  int64_t outer;
  int64_t size;
  int64_t inner;
};

}  // namespace convserve
