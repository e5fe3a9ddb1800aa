#pragma once

// Arithmetic on one element of any dtype, for every back end.

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/tensor/element.h"

namespace convserve {

// A new kind needs a place in this list, which goes by the number of operands, and a formula below.
enum class ElementwiseKind : uint8_t {
  kConvert,  // rounds to nearest even, and saturates
  kCast,     // as in C: cuts a float's fraction off, and wraps an integer
  kBitCast,
  kAbs,
  kSign,
  kFloor,
  kCeil,
  kSqrt,
  kLog,
  kLog1p,
  kExpm1,
  kErf,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,

  kFirst,  // The second operand gives only its shape.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,     // Integers round towards 0, and give 0 when divided by 0.
  kRemainder,  // with the sign of the dividend
  kModulo,     // with the sign of the divisor
  kPower,
  kMin,
  kMax,
  kEqual,
  kLess,
  kLessOrEqual,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,

  kSelect,      // condition, then, otherwise
  kQuantize,    // x, scale, zero point
  kDequantize,  // the same
};

// A tensor's memory, as float64 or as int64 whatever its dtype.
struct Elements {
  DType dtype;
  const std::byte* data;

  template <typename Number>
  CONVSERVE_PORTABLE Number At(int64_t index) const {
    switch (dtype) {
      case DType::kFloat32: return Convert<Number>(As<float>()[index]);
      case DType::kFloat16: return Convert<Number>(As<Float16>()[index]);
      case DType::kBFloat16: return Convert<Number>(As<BFloat16>()[index]);
      case DType::kInt8: return As<int8_t>()[index];  // NOLINT(bugprone-signed-char-misuse)
      case DType::kUInt8: return As<uint8_t>()[index];
      case DType::kInt32: return As<int32_t>()[index];
      case DType::kInt64: return static_cast<Number>(As<int64_t>()[index]);
      case DType::kBool: return As<uint8_t>()[index] != 0;
      case DType::kFloat64: break;
    }
    return Convert<Number>(As<double>()[index]);
  }

  // A float64 is rounded and saturates. An int64 wraps.
  template <typename Number>
  CONVSERVE_PORTABLE void Set(int64_t index, Number value) const {
    switch (dtype) {
      case DType::kFloat32: return Put<float>(index, value);
      case DType::kFloat16: return Put<Float16>(index, value);
      case DType::kBFloat16: return Put<BFloat16>(index, value);
      case DType::kInt8: return Put<int8_t>(index, value);
      case DType::kUInt8: return Put<uint8_t>(index, value);
      case DType::kInt32: return Put<int32_t>(index, value);
      case DType::kInt64: return Put<int64_t>(index, value);
      case DType::kBool: return Put<Bool>(index, value);
      case DType::kFloat64: return Put<double>(index, value);
    }
  }

  template <typename T>
  CONVSERVE_PORTABLE T* As() const {
    return reinterpret_cast<T*>(const_cast<std::byte*>(data));
  }

  template <typename T, typename Number>
  CONVSERVE_PORTABLE void Put(int64_t index, Number value) const {
    if constexpr (std::is_integral_v<T> && std::is_integral_v<Number>) {
      As<T>()[index] = static_cast<T>(value);
    } else {
      As<T>()[index] = Convert<T>(value);
    }
  }
};

// What reals and integers have in common. NaN passes through the minimum and the maximum.
template <typename Number>
CONVSERVE_PORTABLE Number Choose(ElementwiseKind kind, Number a, Number b, Number c) {
  using enum ElementwiseKind;
  switch (kind) {
    case kSign: return a > 0 ? 1 : a < 0 ? -1 : a;
    case kMin: return a <= b ? a : b <= a || a == a ? b : a;
    case kMax: return a >= b ? a : b >= a || a == a ? b : a;
    case kEqual: return a == b;
    case kLess: return a < b;
    case kLessOrEqual: return a <= b;
    case kSelect: return a != 0 ? b : c;
    default: return a;
  }
}

template <typename Number>
CONVSERVE_PORTABLE Number WithSignOf(Number divisor, Number rest) {
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

CONVSERVE_PORTABLE double Apply(ElementwiseKind kind, double a, double b, double c = 0) {
  using enum ElementwiseKind;
  switch (kind) {
    case kCast: return trunc(a);
    case kAbs: return fabs(a);
    case kFloor: return floor(a);
    case kCeil: return ceil(a);
    case kSqrt: return sqrt(a);
    case kLog: return log(a);
    case kLog1p: return log1p(a);
    case kExpm1: return expm1(a);
    case kErf: return erf(a);
    case kSin: return sin(a);
    case kCos: return cos(a);
    case kTan: return tan(a);
    case kAsin: return asin(a);
    case kAcos: return acos(a);
    case kAtan: return atan(a);
    case kSinh: return sinh(a);
    case kCosh: return cosh(a);
    case kAsinh: return asinh(a);
    case kAcosh: return acosh(a);
    case kAtanh: return atanh(a);
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kRemainder: return fmod(a, b);
    case kModulo: return WithSignOf(b, fmod(a, b));
    case kPower: return pow(a, b);
    // ONNX defines these two in float32.
    case kQuantize: return rintf(static_cast<float>(a) / static_cast<float>(b)) + c;
    case kDequantize: return static_cast<float>(a - c) * static_cast<float>(b);
    default: return Choose(kind, a, b, c);
  }
}

CONVSERVE_PORTABLE int64_t IntegerPower(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t factor = base;
  for (uint64_t rest = exponent; rest > 0; rest /= 2, factor *= factor) {
    if (rest % 2 == 1) result *= factor;
  }
  return static_cast<int64_t>(result);
}

// Overflow wraps.
CONVSERVE_PORTABLE int64_t Apply(ElementwiseKind kind, int64_t a, int64_t b, int64_t c = 0) {
  using enum ElementwiseKind;
  const auto bits = static_cast<uint64_t>(a);
  const bool shifts = b >= 0 && b < 64;
  switch (kind) {
    case kAbs: return static_cast<int64_t>(a < 0 ? 0 - bits : bits);
    case kAdd: return static_cast<int64_t>(bits + b);
    case kSubtract: return static_cast<int64_t>(bits - b);
    case kMultiply: return static_cast<int64_t>(bits * b);
    case kDivide: return b == 0 || b == -1 ? static_cast<int64_t>(bits * b) : a / b;
    case kRemainder: return b == 0 || b == -1 ? 0 : a % b;
    case kModulo: return b == 0 || b == -1 ? 0 : WithSignOf(b, a % b);
    case kPower: return IntegerPower(a, b);
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kShiftLeft: return shifts ? static_cast<int64_t>(bits << b) : 0;
    case kShiftRight: return a >> (shifts ? b : 63);
    default: return Choose(kind, a, b, c);
  }
}

// As Apply, for a sum, a product, a minimum or a maximum. A kernel that uses it stays small.
template <typename Number>
CONVSERVE_PORTABLE Number Combined(ElementwiseKind kind, Number a, Number b) {
  using Wrapping = std::conditional_t<std::is_integral_v<Number>, uint64_t, Number>;
  if (kind == ElementwiseKind::kAdd) return static_cast<Number>(static_cast<Wrapping>(a) + b);
  if (kind == ElementwiseKind::kMultiply) return static_cast<Number>(static_cast<Wrapping>(a) * b);
  return Choose(kind, a, b, b);
}

CONVSERVE_PORTABLE double LogAddExp(double a, double b) {
  const double greater = Choose(ElementwiseKind::kMax, a, b, b);
  // Two equal infinities have no difference.
  return greater + log1p(a == b ? 1 : exp(-fabs(a - b)));
}

enum class ReduceKind : uint8_t {
  kSum,
  kMean,
  kProduct,
  kLogSumExp,
  kMax,
  kMin,
  kArgMax,  // These four give an int64 index: the first among equals, or else the last.
  kArgMin,
  kLastArgMax,
  kLastArgMin,
};

// Whether `a` is greater, where NaN is greater than every number.
template <typename Number>
CONVSERVE_PORTABLE bool Exceeds(Number a, Number b) {
  return a > b || (a != a && b == b);
}

// Counts a negative index from the end.
CONVSERVE_PORTABLE int64_t Unwrapped(int64_t index, int64_t size) {
  return index < 0 ? index + size : index;
}

}  // namespace convserve
