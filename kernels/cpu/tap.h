#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/ops/geometry.h"
#include "kernels/runtime/step.h"

namespace convserve::cpu {

// One tap of a window along one axis. Positions in [first, last) fall inside the image, where
// position `o` reads index o * stride + offset.
struct Tap {
  Tap(const Axis& axis, int64_t tap)
      : offset(tap * axis.dilation - axis.before),
        first(std::clamp<int64_t>(DivideUp(-offset, axis.stride), 0, axis.positions)),
        last(std::clamp(DivideUp(axis.image - offset, axis.stride), first, axis.positions)) {}

  bool empty() const { return first == last; }

  int64_t offset;
  int64_t first;
  int64_t last;
};

}  // namespace convserve::cpu
