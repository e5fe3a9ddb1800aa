// A tensor's elements, read as numbers or put in another order.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "convserve/tensor.h"

namespace convserve::cli {

// In memory order. Only int32 and int64 can round.
std::vector<float> Floats(const client::Tensor& tensor);

client::Tensor ToFloat32(const client::Tensor& tensor);

client::Tensor ToContiguous(const client::Tensor& tensor);

// Rounds to nearest, ties to even. An integer dtype saturates, and NaN becomes 0 in it.
client::Tensor FromFloats(client::Dtype dtype, client::Shape shape,
                          const std::vector<float>& values,
                          client::MemoryFormat format = client::MemoryFormat::kContiguous);

// The dense copy, last axis fastest, of a view of elements of `size` bytes. The view starts at
// `first` and must lie within its buffer. `strides` count elements, and may be negative.
std::string Gather(const char* first, size_t size, const client::Shape& shape,
                   const std::vector<int64_t>& strides);

}  // namespace convserve::cli
