#pragma once

// Conversion of one element between dtypes: the definition that every back end follows.

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/tensor/dtype.h"
#include "kernels/tensor/portable.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <limits>
#endif

namespace convserve {

// std::bit_cast is not callable from a CUDA kernel.
template <typename To, typename From>
CONVSERVE_PORTABLE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

CONVSERVE_PORTABLE float ToFloat(float value) { return value; }

CONVSERVE_PORTABLE float ToFloat(BFloat16 value) {
  return BitCast<float>(uint32_t{value.bits} << 16);
}

// On the host, both float16 conversions treat a NaN as the F16C instructions do: they quieten it
// and keep its payload. An array's tail then gets the same bits as its vectors.
CONVSERVE_PORTABLE float ToFloat(Float16 value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  const uint32_t magnitude = (value.bits & 0x7fffU) << 13;
  const uint32_t special = magnitude > 0x0f800000U ? 0x7fc00000U : 0x7f800000U;
  const float result = magnitude >= 0x0f800000U ? BitCast<float>(magnitude | special)
                                                : BitCast<float>(magnitude) * 0x1p112F;
  return (value.bits & 0x8000U) != 0 ? -result : result;
#endif
}

CONVSERVE_PORTABLE BFloat16 RoundToBFloat16(float value) {
#ifdef __CUDA_ARCH__
  return {__bfloat16_as_ushort(__float2bfloat16_rn(value))};
#else
  const auto bits = BitCast<uint32_t>(value);
  if (std::isnan(value)) return {static_cast<uint16_t>(bits >> 16 | 0x40U)};
  return {static_cast<uint16_t>((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16)};
#endif
}

CONVSERVE_PORTABLE Float16 RoundToFloat16(float value) {
#ifdef __CUDA_ARCH__
  return {__half_as_ushort(__float2half_rn(value))};
#else
  const uint32_t sign = BitCast<uint32_t>(value) >> 16 & 0x8000U;
  const float magnitude = std::fabs(value);
  const auto bits = BitCast<uint32_t>(magnitude);
  uint32_t result = 0;
  if (std::isnan(value)) {
    result = 0x7e00U | (bits >> 13 & 0x3ffU);
  } else if (magnitude >= 65520.0F) {
    result = 0x7c00U;
  } else if (magnitude < 0x1p-14F) {
    // The floats next to 0.5 are as far apart as float16's subnormals, so the sum rounds for us.
    result = BitCast<uint32_t>(magnitude + 0.5F) - BitCast<uint32_t>(0.5F);
  } else {
    result = (bits - (112U << 23) + 0xfffU + (bits >> 13 & 1U)) >> 13;
  }
  return {static_cast<uint16_t>(sign | result)};
#endif
}

// The float32 beside `value` whose last bit is odd, unless one is exact. Rounding that again, to
// 16 bits, gives what rounding `value` once would.
CONVSERVE_PORTABLE float RoundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = BitCast<uint32_t>(nearest);
  if (fabs(static_cast<double>(nearest)) > fabs(value)) return BitCast<float>((bits - 1) | 1U);
  if (fabs(static_cast<double>(nearest)) < fabs(value)) return BitCast<float>(bits | 1U);
  return nearest;
}

template <typename T>
inline constexpr auto kLowest = +std::numeric_limits<T>::min();
template <typename T>
inline constexpr auto kHighest = +std::numeric_limits<T>::max();

// Rounds to nearest, ties to even. An integer result saturates, and NaN becomes 0 in it.
template <typename To, typename From>
CONVSERVE_PORTABLE To Convert(From from) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else if constexpr (std::is_same_v<From, Bool>) {
    return Convert<To>(static_cast<uint8_t>(from.bits != 0));
  } else if constexpr (std::is_class_v<From>) {
    return Convert<To>(ToFloat(from));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {static_cast<uint8_t>(from != 0)};
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(from);
  } else if constexpr (std::is_integral_v<To>) {
    if (from <= static_cast<double>(kLowest<To>)) return static_cast<To>(kLowest<To>);
    if (from >= static_cast<double>(kHighest<To>)) return static_cast<To>(kHighest<To>);
    if constexpr (std::is_integral_v<From>) {
      return static_cast<To>(from);
    } else {
      return std::isnan(from) ? To{0} : static_cast<To>(std::rint(from));
    }
  } else if constexpr (sizeof(From) == 8 || std::is_same_v<From, int32_t>) {
    return Convert<To>(RoundToOdd(static_cast<double>(from)));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return RoundToFloat16(static_cast<float>(from));
  } else {
    return RoundToBFloat16(static_cast<float>(from));
  }
}

}  // namespace convserve
