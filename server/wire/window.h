#pragma once

// The attributes that several ops have.

#include <algorithm>
#include <string_view>

#include "convserve/v1/convserve.pb.h"
#include "kernels/ops/window.h"
#include "kernels/tensor/error.h"

namespace convserve::wire {

using Numbers = google::protobuf::RepeatedField<int64_t>;

// Our enums list the values in the order of the contract, whose unspecified one means the first.
template <typename Ours, typename Theirs>
Ours DecodeEnum(std::string_view field, Theirs value) {
  const google::protobuf::EnumDescriptor& known = *google::protobuf::GetEnumDescriptor<Theirs>();
  if (known.FindValueByNumber(value) == nullptr) {
    Refuse("{} is {}; expected a {} from 0 to {}", field, static_cast<int>(value), known.name(),
           known.value_count() - 1);
  }
  return static_cast<Ours>(std::max(static_cast<int>(value) - 1, 0));
}

inline Extent DecodeExtent(std::string_view field, const Numbers& numbers, bool required = false) {
  if (numbers.empty() && !required) return {1, 1};
  if (numbers.size() != 1 && numbers.size() != 2) {
    Refuse("{} has {} numbers; expected one, or two: height, width", field, numbers.size());
  }
  return {numbers[0], numbers[numbers.size() - 1]};
}

inline Sides DecodeSides(const Numbers& numbers) {
  switch (numbers.size()) {
    case 0: return {};
    case 1: return {numbers[0], numbers[0], numbers[0], numbers[0]};
    case 2: return {numbers[0], numbers[1], numbers[0], numbers[1]};
    case 4: return {numbers[0], numbers[1], numbers[2], numbers[3]};
    default:
      Refuse(
          "padding has {} numbers; expected one, two (height, width) or four (top, left, bottom, "
          "right)",
          numbers.size());
  }
}

template <typename Attributes>
Window DecodeWindow(const Attributes& op) {
  const auto rule = DecodeEnum<PaddingRule>("padding_rule", op.padding_rule());
  if (op.padding_rule() != v1::PADDING_RULE_UNSPECIFIED && !op.padding().empty()) {
    Refuse("padding and padding_rule are both set; give one");
  }
  return {DecodeExtent("stride", op.stride()), DecodeExtent("dilation", op.dilation()),
          DecodeSides(op.padding()), rule};
}

}  // namespace convserve::wire
