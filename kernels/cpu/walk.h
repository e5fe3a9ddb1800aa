#pragma once

#include <algorithm>

#include "kernels/ops/jobs.h"

namespace convserve::cpu {

// Where each operand is at the start of one pass of the innermost loop.
inline void FindLine(const Loops& loops, int64_t line, Offsets& offsets) {
  std::fill_n(offsets, Loops::kOperands, 0);
  for (int loop = 1; loop < loops.count && line > 0; ++loop) {
    const bool last = loop + 1 == loops.count;
    const int64_t index = last ? line : line % loops.sizes[loop];
    line = last ? 0 : line / loops.sizes[loop];
    for (int k = 0; k < Loops::kOperands; ++k) offsets[k] += index * loops.strides[loop][k];
  }
}

}  // namespace convserve::cpu
