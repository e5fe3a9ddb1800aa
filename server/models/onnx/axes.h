#pragma once

// Work along any axis of a tensor, done by ops that know only images, or on the spot for Numbers.

#include <cstdint>
#include <vector>

#include "kernels/ops/geometry.h"
#include "server/models/onnx/context.h"

namespace convserve::onnx {

// The tensor as an image whose height is axes [first, end), and whose width is those after.
ValueId AsImage(Context& context, ValueId input, size_t first, size_t end);

// Axis i of the result is axis order[i] of the input.
ValueId Transposed(Context& context, ValueId input, const Shape& order);

// Pads each axis by `before` and `after`. Negative amounts crop.
ValueId Padded(Context& context, ValueId input, Shape before, Shape after,
               PadMode mode = PadMode::kConstant, double value = 0);

// The strides of a dense tensor, in elements.
Shape StridesOf(const Shape& shape);

// The elements that lie `strides` apart, from `first` on.
Numbers Strided(Context& context, const Numbers& input, const Shape& shape, const Shape& strides,
                int64_t first = 0);

// As in NumPy.
Shape BroadcastShape(const Shape& a, const Shape& b);
Numbers BroadcastTo(Context& context, const Numbers& input, const Shape& shape);

}  // namespace convserve::onnx
