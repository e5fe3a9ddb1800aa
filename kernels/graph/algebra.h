#pragma once

// Operations on contiguous tensors of any rank and dtype, as NumPy has them, in terms of the
// general ops. The builder needs a folder. An empty result is a constant.

#include <vector>

#include "kernels/graph/graph.h"

namespace convserve {

// 0, 1, ... up to `rank`.
Shape AllAxes(size_t rank);

ValueId AddNumbers(GraphBuilder& builder, const TensorType& type,
                   const std::vector<double>& numbers);
// A scalar of the dtype of `like`.
ValueId AddScalar(GraphBuilder& builder, ValueId like, double number);
ValueId AddFilled(GraphBuilder& builder, const TensorType& type, double number);
// The int64 numbers from 0 up to `count`.
ValueId AddIota(GraphBuilder& builder, int64_t count);

// Unlike AddReshape, it takes no -1, and adds no node for the same shape.
ValueId Reshaped(GraphBuilder& builder, ValueId x, const Shape& shape);
// With axes of 1 in front, up to `rank`.
ValueId WithRank(GraphBuilder& builder, ValueId x, size_t rank);
// Axis i of the result is axis order[i] of `x`.
ValueId Transposed(GraphBuilder& builder, ValueId x, const Shape& order);
// `size` elements of one axis, from `start` on.
ValueId Sliced(GraphBuilder& builder, ValueId x, int64_t axis, int64_t start, int64_t size,
               int64_t step = 1);
ValueId Expanded(GraphBuilder& builder, ValueId x, const Shape& shape);
// Empty parts are left out.
ValueId Joined(GraphBuilder& builder, std::vector<ValueId> parts, int64_t axis);
// The axes of `indices` take the place of `axis`.
ValueId Gathered(GraphBuilder& builder, ValueId x, ValueId indices, int64_t axis);

// Pads each axis by `before` and `after`. Negative amounts crop first. `value` is a scalar, which
// only the constant mode reads.
ValueId Padded(GraphBuilder& builder, ValueId x, Shape before, Shape after, ValueId value,
               PadMode mode = PadMode::kConstant);

// As ElementwiseKind::kCast.
ValueId Cast(GraphBuilder& builder, ValueId x, DType dtype);
// A 16-bit float as float32, so that several steps round once. Anything else as it is.
ValueId Widened(GraphBuilder& builder, ValueId x);
// By the quickest op that has it. A comparison gives bool, and the rest the last operand's dtype.
ValueId Applied(GraphBuilder& builder, ElementwiseKind kind, std::vector<ValueId> operands);

// Over `axes`, which stay with a size of 1.
ValueId Reduced(GraphBuilder& builder, ReduceKind kind, ValueId x, Shape axes);
// As NumPy's matmul. With `transposed`, the last two axes of `b` are swapped first.
ValueId Multiplied(GraphBuilder& builder, ValueId a, ValueId b, bool transposed = false);

}  // namespace convserve
