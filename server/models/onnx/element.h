#pragma once

// The dtypes and tensors of an ONNX file.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/graph/graph.h"

namespace convserve::onnx {

// Numbered as in the file format, whose other values may turn up too.
enum class Element : int32_t {
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kBFloat16 = 16,
};

std::optional<DType> DTypeOf(Element element);
// For an attribute that names one. Refuses one that we lack.
DType RequireDType(int64_t element);
std::string Name(Element element);

// What cannot be read, and why. With no reason, the cause has been reported already.
struct Unusable {
  std::string reason;
};

// A tensor in the file.
using Literal = std::variant<Unusable, std::shared_ptr<const Constant>>;

}  // namespace convserve::onnx
