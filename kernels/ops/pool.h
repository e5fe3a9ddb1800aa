#pragma once

#include "kernels/ops/signature.h"
#include "kernels/ops/window.h"

namespace convserve {

enum class PoolKind : uint8_t { kMax, kAverage };

// The greatest or the mean of each window of a float image, in the input's format. Only the taps
// inside the image take part, and a NaN among them gives NaN. The mean is summed in float32 or
// better. A window that dilation carries wholly past the image gives -infinity or 0.
//
// An 8-bit image is taken too. Its greatest keeps the dtype, and its mean is float32.
struct Pool {
  PoolKind kind = PoolKind::kMax;
  Extent kernel;
  Window window;
  // Adds a last window that sticks out of the padding, unless it would start past the image.
  bool ceil_mode = false;
  // The mean divides by the taps in the image and its padding, not in the image alone.
  bool count_padding = false;

  Geometry Slide(const TensorType& input) const;
  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

}  // namespace convserve
