#pragma once

// What callers may ask for beyond the ops themselves, rewritten here as extra nodes so that no back
// end has to know of it.

#include <vector>

#include "kernels/graph/graph.h"

namespace convserve {

// `value` in `format`: itself, or a Clone of it.
ValueId InFormat(GraphBuilder& builder, ValueId value, Format format);

// A Conv2d whose input may be a uint8 picture and whose border may be of any mode.
ValueId AddConv2d(GraphBuilder& builder, Conv2d op, PadMode mode, std::vector<ValueId> operands);

// In the format of the first operand that is an image. A uint8 picture, and else a constant, is
// converted to the dtype of the other operand.
ValueId AddBinary(GraphBuilder& builder, BinaryKind kind, ValueId a, ValueId b);

// The same bytes under another shape and format. The size of axis 0 follows from the rest.
ValueId Reinterpret(GraphBuilder& builder, ValueId value, const Shape& shape,
                    Format format = Format::kContiguous);

// The elements, in N, C, H, W order whatever the format, under `shape`. One axis may be -1.
ValueId AddReshape(GraphBuilder& builder, ValueId input, Shape shape);

// input [..., K] times the transpose of the constant weight [M, K], plus an optional constant bias
// [M]. It runs as a 1 x 1 convolution.
ValueId AddLinear(GraphBuilder& builder, std::vector<ValueId> operands, bool tf32 = false);

// Operands: input [N, C, ...], and the constants mean, variance, weight and bias, each [C].
ValueId AddBatchNorm(GraphBuilder& builder, const std::vector<ValueId>& operands, double epsilon);

// Over the whole height and width, giving [N, C, 1, 1].
ValueId AddGlobalPool(GraphBuilder& builder, PoolKind kind, ValueId input);

// In the format of the first operand. A negative axis counts from the end, as in AddSoftmax.
ValueId AddConcat(GraphBuilder& builder, std::vector<ValueId> operands, int64_t axis);

ValueId AddSoftmax(GraphBuilder& builder, ValueId input, int64_t axis);

}  // namespace convserve
