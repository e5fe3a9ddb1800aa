#pragma once

// What the names in an ONNX graph stand for.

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
Element ElementOf(DType dtype);
std::string Name(Element element);

// A tensor that the importer computes with itself: a shape, say. Integers past 2^53 lose their low
// bits, which is harmless for their one use, as "up to the end".
struct Numbers {
  Element element = Element::kInt64;
  Shape shape;
  std::vector<double> values;
};

// Rounds towards zero and saturates. NaN gives 0.
int64_t ToInteger(double value);

// What cannot be read, and why. With no reason, the cause has been reported already.
struct Unusable {
  std::string reason;
};

// A tensor in the file.
using Literal = std::variant<Unusable, Numbers, std::shared_ptr<const Constant>>;

// A step on the way from erf(x / sqrt 2) to GELU: factor * [x] * ([1 +] erf(x / sqrt 2)).
struct PartOfGelu {
  ValueId x;
  bool plus_one = false;
  bool times_x = false;
  double factor = 1;
};

using Symbol = std::variant<Unusable, Numbers, ValueId, PartOfGelu>;

}  // namespace convserve::onnx
