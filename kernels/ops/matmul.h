#pragma once

#include "kernels/ops/jobs.h"
#include "kernels/ops/signature.h"

namespace convserve {

// [..., M, K] times [..., K, N], contiguous and of one dtype and rank, which is 3 or more. The
// leading axes are equal, or all 1 on one side. Floats add up in float32 or better and are rounded
// once.
struct MatMul {
  bool transposed = false;  // The second is [..., N, K].
  bool tf32 = false;        // as in Conv2d

  // For the first `rows` of the output.
  Products ShapeOf(Operands operands, int64_t rows) const;

  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

}  // namespace convserve
