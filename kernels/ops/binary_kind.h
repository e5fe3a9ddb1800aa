#pragma once

#include <cstdint>

#include "kernels/tensor/portable.h"

namespace convserve {

enum class BinaryKind : uint8_t { kAdd, kSubtract, kMultiply, kDivide, kPrelu };

CONVSERVE_PORTABLE float Combine(BinaryKind kind, float a, float b) {
  switch (kind) {
    case BinaryKind::kAdd: return a + b;
    case BinaryKind::kSubtract: return a - b;
    case BinaryKind::kMultiply: return a * b;
    case BinaryKind::kDivide: return a / b;
    case BinaryKind::kPrelu: break;
  }
  return a < 0 ? a * b : a;
}

}  // namespace convserve
