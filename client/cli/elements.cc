#include "client/cli/elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

namespace convserve::cli {
namespace {

using client::Dtype;
using client::Tensor;

float Widen(client::Float16 half) {
  const int exponent = half.bits >> 10 & 31;
  const int mantissa = half.bits & 1023;
  const float sign = half.bits >> 15 ? -1 : 1;
  if (exponent == 31) return mantissa == 0 ? sign * INFINITY : NAN;
  if (exponent == 0) return std::ldexp(sign * mantissa, -24);
  return std::ldexp(sign * (mantissa + 1024), exponent - 25);
}

float Widen(client::BFloat16 half) { return std::bit_cast<float>(uint32_t{half.bits} << 16); }

float Widen(float value) { return value; }

template <typename T>
std::vector<float> WidenAll(const Tensor& tensor) {
  const std::span<const T> values = tensor.values<T>();
  std::vector<float> floats(values.size());
  std::transform(values.begin(), values.end(), floats.begin(),
                 [](T value) { return Widen(value); });
  return floats;
}

template <typename T>
T Narrow(float value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<float>(Limits::max())) return Limits::max();
  return static_cast<T>(std::max<double>(std::nearbyint(value), Limits::min()));
}

template <>
client::Float16 Narrow(float value) {
  const float size = std::min(std::abs(value), 65536.0F);  // The bits of 65536 are infinity's.
  if (std::isnan(value)) return {0x7e00};
  const int exponent = std::max(std::ilogb(size), -14);
  // The steps include the hidden bit, so a carry moves on to the next exponent.
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return {
      static_cast<uint16_t>((std::signbit(value) ? 0x8000 : 0) + (exponent + 14) * 1024 + steps)};
}

template <>
client::BFloat16 Narrow(float value) {
  if (std::isnan(value)) return {0x7fc0};
  const auto bits = std::bit_cast<uint32_t>(value);
  return {static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

}  // namespace

std::vector<float> Floats(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case Dtype::kFloat16: return WidenAll<client::Float16>(tensor);
    case Dtype::kBFloat16: return WidenAll<client::BFloat16>(tensor);
    case Dtype::kInt8: return WidenAll<int8_t>(tensor);
    case Dtype::kUInt8: return WidenAll<uint8_t>(tensor);
    case Dtype::kInt32: return WidenAll<int32_t>(tensor);
    case Dtype::kInt64: return WidenAll<int64_t>(tensor);
    case Dtype::kBool: return WidenAll<uint8_t>({Dtype::kUInt8, tensor.shape(), tensor.bytes()});
    case Dtype::kFloat32: break;
  }
  return WidenAll<float>(tensor);
}

Tensor ToFloat32(const Tensor& tensor) {
  if (tensor.dtype() == Dtype::kFloat32) return tensor;
  return Tensor::Of(tensor.shape(), Floats(tensor), tensor.format());
}

Tensor ToContiguous(const Tensor& tensor) {
  if (tensor.format() == client::MemoryFormat::kContiguous) return tensor;
  const auto end = tensor.shape().end();
  const int64_t samples = tensor.shape().size() == 4 ? tensor.shape()[0] : 1;
  const int64_t channels = end[-3];
  const int64_t pixels = end[-2] * end[-1];
  return {tensor.dtype(), tensor.shape(),
          Gather(tensor.bytes().data(), SizeOf(tensor.dtype()), {samples, channels, pixels},
                 {channels * pixels, 1, channels})};
}

Tensor FromFloats(Dtype dtype, client::Shape shape, const std::vector<float>& values,
                  client::MemoryFormat format) {
  const auto narrowed = [&]<typename T>(T) {
    std::vector<T> elements(values.size());
    std::transform(values.begin(), values.end(), elements.begin(), Narrow<T>);
    return Tensor::Of(std::move(shape), elements, format);
  };
  switch (dtype) {
    case Dtype::kFloat16: return narrowed(client::Float16{});
    case Dtype::kBFloat16: return narrowed(client::BFloat16{});
    case Dtype::kInt8: return narrowed(int8_t{});
    case Dtype::kUInt8: return narrowed(uint8_t{});
    case Dtype::kInt32: return narrowed(int32_t{});
    case Dtype::kInt64: return narrowed(int64_t{});
    case Dtype::kBool:
      return Tensor::Of(std::move(shape), std::vector<bool>(values.begin(), values.end()), format);
    case Dtype::kFloat32: break;
  }
  return Tensor::Of(std::move(shape), values, format);
}

std::string Gather(const char* first, size_t size, const client::Shape& shape,
                   const std::vector<int64_t>& strides) {
  std::string dense(std::accumulate(shape.begin(), shape.end(), size, std::multiplies<size_t>()),
                    0);
  std::vector<int64_t> index(shape.size());
  int64_t offset = 0;
  for (size_t written = 0; written < dense.size(); written += size) {
    std::memcpy(&dense[written], first + offset * static_cast<int64_t>(size), size);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return dense;
}

}  // namespace convserve::cli
