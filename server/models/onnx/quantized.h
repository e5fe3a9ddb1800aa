#pragma once

// A quantized model is read as dequantizing, computing in floats, and quantizing again. These
// functions see through that, so that it runs on integers.

#include <optional>

#include "server/models/onnx/context.h"

namespace convserve::onnx {

// A scale, and a zero point or none. They are scalars, lists along `axis`, or tensors that have an
// entry for each `block` of it.
struct Quantization {
  ValueId scale;
  std::optional<ValueId> zero_point;
  int64_t axis = 1;
  int64_t block = 0;
};

// To the scale's dtype, unless another is given.
ValueId Dequantize(Context& context, ValueId levels, const Quantization& from,
                   std::optional<DType> dtype = {});

// To the zero point's dtype, or else to `dtype`. Where `x` comes from dequantized tensors, it is
// worked out from their levels, and no float is stored on the way.
ValueId Quantize(Context& context, ValueId x, const Quantization& to, DType dtype = DType::kUInt8);

// These work on the levels of operands that were dequantized, and otherwise on the floats.
ValueId Convolved(Context& context, const Convolution& convolution, ValueId x, ValueId weight,
                  std::optional<ValueId> bias);
ValueId MatrixProduct(Context& context, ValueId a, ValueId b, bool transposed = false,
                      std::optional<ValueId> bias = {});
ValueId Pooled(Context& context, const Pool& op, ValueId x);

// As Reshaped, for a shape that keeps axis 0. The result still counts as dequantized.
ValueId ReshapedLevels(Context& context, ValueId x, const Shape& shape);

// The int32 product of two 8-bit tensors less their zero points.
ValueId IntegerProduct(GraphBuilder& builder, ValueId a, ValueId a_zero, ValueId b, ValueId b_zero,
                       bool transposed = false);

}  // namespace convserve::onnx
