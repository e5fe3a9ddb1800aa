#pragma once

#include "kernels/ops/signature.h"

namespace convserve {

// Replaces each level of a uint8 picture with its entry in a table, which can stand for any work on
// one element at a time. Operands: the picture [N, C, H, W] and a float constant [C, 256]. The
// output has the table's dtype and is channels-last, with zeros in its channels past C. A graph
// pass makes it; callers cannot name it.
struct Lookup {
  static constexpr int64_t kLevels = 256;

  int64_t channels = 1;  // of the output

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

// The channels that a device's convolution wants in place of a picture's.
using PictureDepth = int64_t (*)(DType dtype, int64_t channels);

}  // namespace convserve
