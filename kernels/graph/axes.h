#pragma once

// What each op does with the axes of its operands.

#include <algorithm>
#include <cstdint>

#include "kernels/ops/op.h"

namespace convserve {

// The axis that an op works along, or null if it has no such attribute.
inline int64_t* AxisOf(Op& op) {
  return std::visit(
      [](auto& attributes) -> int64_t* {
        if constexpr (requires { attributes.axis; }) return &attributes.axis;
        return nullptr;
      },
      op);
}

// Whether it takes axis 0 for samples, and works on all the others together.
inline bool IsForSamples(const Op& op) {
  return IsAnyOf<Affine, Conv2d, Fold, Lookup, Pad, Pool, QuantizedConv2d, ResidualConv2d, Resize,
                 Unfold>(op);
}

inline constexpr int64_t kMixed = -1;

// The axis of the output to which one of a varying operand goes whole and in order, or else kMixed.
// Not for a Reshape.
inline int64_t Destination(Op op, size_t operand, int64_t axis, int64_t operand_rank,
                           int64_t rank) {
  if (IsForSamples(op)) return axis == 0 ? 0 : kMixed;
  if (const auto* strided = std::get_if<Strided>(&op)) {
    const auto found = std::ranges::find(strided->runs, Strided::Run{axis});
    return found == strided->runs.end() ? kMixed : found - strided->runs.begin();
  }
  if (const auto* product = std::get_if<MatMul>(&op); product != nullptr && axis >= rank - 2) {
    const int64_t kept = operand == 0 || product->transposed ? rank - 2 : rank - 1;
    return axis == kept ? rank - 2 + static_cast<int64_t>(operand) : kMixed;
  }
  const bool takes = std::holds_alternative<Take>(op) && operand == 1;
  if (const int64_t* along = AxisOf(op); along != nullptr && *along == axis && !takes)
    return kMixed;
  return axis + rank - operand_rank;
}

}  // namespace convserve
