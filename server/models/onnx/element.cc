#include "server/models/onnx/element.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/tensor/error.h"

namespace convserve::onnx {
namespace {

// In the order of DType.
constexpr std::array kElements = {Element::kFloat32, Element::kFloat16, Element::kBFloat16,
                                  Element::kInt8,    Element::kUInt8,   Element::kInt32,
                                  Element::kInt64,   Element::kBool,    Element::kFloat64};

}  // namespace

std::optional<DType> DTypeOf(Element element) {
  const auto* found = std::ranges::find(kElements, element);
  if (found == kElements.end()) return {};
  return static_cast<DType>(found - kElements.begin());
}

DType RequireDType(int64_t element) {
  const auto named = static_cast<Element>(std::clamp<int64_t>(element, 0, INT32_MAX));
  if (const std::optional<DType> dtype = DTypeOf(named)) return *dtype;
  Refuse("it gives {}, a dtype that we lack", Name(named));
}

std::string Name(Element element) {
  constexpr std::array kNames = {"undefined",  "float32", "uint8",  "int8",   "uint16",
                                 "int16",      "int32",   "int64",  "string", "bool",
                                 "float16",    "float64", "uint32", "uint64", "complex64",
                                 "complex128", "bfloat16"};
  const auto number = static_cast<uint32_t>(element);
  return number < kNames.size() ? kNames[number] : fmt::format("ONNX's data type {}", number);
}

}  // namespace convserve::onnx
