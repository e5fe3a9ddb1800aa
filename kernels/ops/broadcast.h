#pragma once

#include <span>

#include "kernels/ops/loops.h"
#include "kernels/ops/signature.h"

namespace convserve {

// The shape that `operands` repeat to, as in NumPy. Refuses shapes that do not.
Shape BroadcastShape(Operands operands);

// An operand's strides along the axes of an output of `rank`: 0 where it is repeated.
Shape BroadcastStrides(const TensorType& operand, size_t rank);

// `strides` has each operand's, along the output's axes. Axes are merged where they can be.
Loops LoopsOver(const TensorType& output, std::span<const Shape> strides);

Loops BroadcastLoops(Operands operands, const TensorType& output);

// Those of the first `rows` of axis 0.
inline Lines LinesOf(const AxisSplit& split, int64_t rows) {
  return {split.Outer(rows), split.size, split.inner};
}

}  // namespace convserve
