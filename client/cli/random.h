// Tensors for when the values do not matter. The functions throw client::Error.

#pragma once

#include <string>
#include <string_view>

#include "convserve/tensor.h"

namespace convserve::cli {

inline constexpr std::string_view kRandomPrefix = "random:";

// The same on every call: floats from -1 to 1, or any 8-bit integers. int32 gets int8's range,
// and int64, which often indexes, and bool get 0 and 1.
client::Tensor RandomTensor(client::Dtype dtype, const client::Shape& shape);

// From random:SHAPE or random:SHAPE:DTYPE.
client::Tensor ParseRandom(const std::string& text);

}  // namespace convserve::cli
