#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/ops/convolution.h"
#include "kernels/ops/requantize.h"

namespace convserve {

// How int32 sums become 8-bit results.
struct Requantization {
  float x_scale = 1;
  std::vector<float> w_scale = {1};  // one, or one for each output channel
  float y_scale = 1;
  int32_t y_zero_point = 0;
  DType y_dtype = DType::kUInt8;
  Rounding rounding = Rounding::kHalfEven;

  // x_scale * w_scale / y_scale, each step rounded to float32.
  float Multiplier(int64_t channel) const;
  void AddTo(Hasher& hasher) const;
};

// The sum of (x - x_zero_point) * (w - w_zero_point), plus an int32 bias. Input and weight are each
// int8 or uint8, and the border holds x_zero_point. Infer refuses a sum of products that could
// overflow. Adding the bias is exact, if an int32 output has passed CheckBias.
struct QuantizedConv2d {
  Convolution convolution;
  int32_t x_zero_point = 0;
  std::vector<int32_t> w_zero_point = {0};       // one, or one for each output channel
  std::optional<Requantization> requantization;  // Without it, the output is int32.

  int32_t WeightZeroPoint(int64_t channel) const;
  // Refuses a bias that could carry an int32 output past its range. `operands` have passed Infer.
  void CheckBias(Operands operands, const Tensor& bias) const;
  Signature Infer(Operands operands) const;
  void AddTo(Hasher& hasher) const;
};

}  // namespace convserve
