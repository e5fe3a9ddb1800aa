#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/tensor/element.h"
#include "kernels/tensor/portable.h"

namespace convserve {

// Where a value halfway between two integers goes. kHalfUp is toward positive infinity.
enum class Rounding : uint8_t { kHalfEven, kHalfUp, kHalfAway };

// Turns a quantized convolution's sum and bias into int8 or uint8. `multiplier` is finite.
template <typename Output>
CONVSERVE_PORTABLE Output Requantize(int32_t sum, int32_t bias, float multiplier, Rounding rounding,
                                     int32_t zero_point) {
  // Clamping first keeps the cast defined, and stops the product from being fused into the
  // subtraction below, which would skip its rounding. Plain comparisons let a CPU loop vectorise.
  float scaled = static_cast<float>(static_cast<double>(sum) + bias) * multiplier;
  scaled = scaled < -512.0F ? -512.0F : scaled;
  scaled = scaled > 512.0F ? 512.0F : scaled;
  float rounded = rintf(scaled);
  if (rounding != Rounding::kHalfEven && fabsf(scaled - rounded) == 0.5F) {
    rounded = scaled + (rounding == Rounding::kHalfUp || scaled > 0 ? 0.5F : -0.5F);
  }
  int32_t result = static_cast<int32_t>(rounded) + zero_point;
  result = result < kLowest<Output> ? kLowest<Output> : result;
  return static_cast<Output>(result > kHighest<Output> ? kHighest<Output> : result);
}

}  // namespace convserve
