#pragma once

// Each dtype's values and bits, worked out from the widths of its fields. Nothing here uses the
// product's conversions.

#include <array>
#include <cstdint>

#include "kernels/tensor/dtype.h"

namespace convserve::testing {

inline constexpr std::array kFloatDTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};
inline constexpr std::array kEightBitDTypes = {DType::kInt8, DType::kUInt8};
inline constexpr std::array kDTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16,
                                       DType::kInt8,    DType::kUInt8,   DType::kInt32};

inline constexpr std::array kModelDTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16,
                                            DType::kInt8,    DType::kUInt8,   DType::kInt32,
                                            DType::kInt64,   DType::kBool};

// The ends of an integer dtype. For int64, those of the integers that a double holds.
double Lowest(DType dtype);
double Highest(DType dtype);

// The gap between the values of a float dtype at the magnitude of `value`.
double Ulp(DType dtype, double value);

// The nearest value of `dtype`, ties to even. An integer saturates, and takes NaN as 0.
double RoundTo(DType dtype, double value);

// These two are inverses, down to a NaN's payload. Encode takes only values of `dtype`.
double Decode(DType dtype, uint64_t bits);
uint64_t Encode(DType dtype, double value);

}  // namespace convserve::testing
