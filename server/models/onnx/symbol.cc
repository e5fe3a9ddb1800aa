#include "server/models/onnx/symbol.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace convserve::onnx {
namespace {

// In the order of DType.
constexpr std::array kElements = {Element::kFloat32, Element::kFloat16, Element::kBFloat16,
                                  Element::kInt8,    Element::kUInt8,   Element::kInt32};

}  // namespace

std::optional<DType> DTypeOf(Element element) {
  const auto* found = std::ranges::find(kElements, element);
  if (found == kElements.end()) return {};
  return static_cast<DType>(found - kElements.begin());
}

Element ElementOf(DType dtype) { return kElements.at(static_cast<size_t>(dtype)); }

std::string Name(Element element) {
  constexpr std::array kNames = {"undefined",  "float32", "uint8",  "int8",   "uint16",
                                 "int16",      "int32",   "int64",  "string", "bool",
                                 "float16",    "float64", "uint32", "uint64", "complex64",
                                 "complex128", "bfloat16"};
  const auto number = static_cast<uint32_t>(element);
  return number < kNames.size() ? kNames[number] : fmt::format("ONNX's data type {}", number);
}

int64_t ToInteger(double value) {
  return std::isnan(value) ? 0 : static_cast<int64_t>(std::clamp(value, -0x1p62, 0x1p62));
}

}  // namespace convserve::onnx
