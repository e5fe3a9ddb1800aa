#include "kernels/ops/quantized_conv2d.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

#include "kernels/tensor/error.h"

namespace convserve {
namespace {

void CheckEightBit(std::string_view field, DType dtype) {
  if (!IsEightBit(dtype)) {
    Refuse("{} is {}; expected int8 or uint8", field, Name(dtype));
  }
}

// Returns how far a value of `dtype` can be from the zero point.
int64_t CheckZeroPoint(std::string_view field, int32_t zero_point, DType dtype) {
  const int32_t low = dtype == DType::kInt8 ? -128 : 0;
  const int32_t high = low + 255;
  if (zero_point < low || zero_point > high) {
    Refuse("{} is {}; {} holds {} to {}", field, zero_point, Name(dtype), low, high);
  }
  return std::max(zero_point - low, high - zero_point);
}

void CheckPerChannel(std::string_view field, size_t count, int64_t channels) {
  if (count != 1 && static_cast<int64_t>(count) != channels) {
    Refuse("{} has {} values; expected 1, or {}: one for each output channel", field, count,
           channels);
  }
}

void CheckScale(std::string_view field, float scale) {
  if (!std::isfinite(scale) || scale <= 0) {
    Refuse("{} is {}; it must be finite and above 0", field, scale);
  }
}

void Check(const Requantization& requantization, int64_t channels) {
  CheckEightBit("y_dtype", requantization.y_dtype);
  CheckZeroPoint("y_zero_point", requantization.y_zero_point, requantization.y_dtype);
  CheckScale("x_scale", requantization.x_scale);
  CheckScale("y_scale", requantization.y_scale);
  CheckPerChannel("w_scale", requantization.w_scale.size(), channels);
  for (int64_t channel = 0; channel < std::ssize(requantization.w_scale); ++channel) {
    CheckScale("w_scale", requantization.w_scale[channel]);
    CheckScale("x_scale * w_scale / y_scale", requantization.Multiplier(channel));
  }
}

int64_t LargestProduct(const QuantizedConv2d& op, Operands operands) {
  int64_t weight = 0;
  for (const int32_t zero_point : op.w_zero_point) {
    weight = std::max(weight, CheckZeroPoint("w_zero_point", zero_point, operands[1].dtype));
  }
  return weight * CheckZeroPoint("x_zero_point", op.x_zero_point, operands[0].dtype);
}

}  // namespace

float Requantization::Multiplier(int64_t channel) const {
  return x_scale * w_scale[w_scale.size() == 1 ? 0 : channel] / y_scale;
}

void Requantization::AddTo(Hasher& hasher) const {
  const auto& [x, w, y, zero_point, dtype, its_rounding] = *this;
  hasher.Add(x, w, y, zero_point, dtype, its_rounding);
}

int32_t QuantizedConv2d::WeightZeroPoint(int64_t channel) const {
  return w_zero_point[w_zero_point.size() == 1 ? 0 : channel];
}

void QuantizedConv2d::CheckBias(Operands operands, const Tensor& bias) const {
  const int64_t room = INT32_MAX - LargestProduct(*this, operands) * operands[1].row_elements();
  for (const int64_t value : std::span(bias.as<int32_t>(), bias.type.elements())) {
    if (requantization || std::abs(value) <= room) continue;
    Refuse(
        "bias has {}, which could overflow the int32 output; with this weight's shape and these "
        "zero points the limit is {}",
        value, room);
  }
}

Signature QuantizedConv2d::Infer(Operands operands) const {
  Signature signature = convolution.Infer(operands);
  const TensorType& weight = operands[1];
  CheckEightBit("input.dtype", operands[0].dtype);
  CheckEightBit("weight.dtype", weight.dtype);
  if (operands.size() == 3 && operands[2].dtype != DType::kInt32) {
    Refuse("bias.dtype is {}; expected int32", Name(operands[2].dtype));
  }
  CheckPerChannel("w_zero_point", w_zero_point.size(), weight.shape[0]);
  const int64_t largest_product = LargestProduct(*this, operands);
  const int64_t most_terms = std::numeric_limits<int32_t>::max() / largest_product;
  if (weight.row_elements() > most_terms) {
    Refuse(
        "weight.shape is {}: a sum of {} products could overflow int32; with these zero points "
        "the limit is {}",
        ToString(weight.shape), weight.row_elements(), most_terms);
  }
  if (requantization) Check(*requantization, weight.shape[0]);
  signature.output.dtype = requantization ? requantization->y_dtype : DType::kInt32;
  return signature;
}

void QuantizedConv2d::AddTo(Hasher& hasher) const {
  const auto& [its_convolution, x, w, its_requantization] = *this;
  hasher.Add(its_convolution, x, w, its_requantization);
}

}  // namespace convserve
