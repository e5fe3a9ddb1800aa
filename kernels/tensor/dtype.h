#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace convserve {

enum class DType : uint8_t { kFloat32, kFloat16, kBFloat16, kInt8, kUInt8, kInt32 };

// Storage for the 16-bit floats. Arithmetic on them is done in float32.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// Calls `visit(std::type_identity<T>{})` with the C++ type that stores `dtype`.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, Visitor&& visit) {
  switch (dtype) {
    case DType::kFloat32: return visit(std::type_identity<float>{});
    case DType::kFloat16: return visit(std::type_identity<Float16>{});
    case DType::kBFloat16: return visit(std::type_identity<BFloat16>{});
    case DType::kInt8: return visit(std::type_identity<int8_t>{});
    case DType::kUInt8: return visit(std::type_identity<uint8_t>{});
    case DType::kInt32: return visit(std::type_identity<int32_t>{});
  }
  __builtin_unreachable();
}

constexpr int64_t SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kInt8:
    case DType::kUInt8: return 1;
    case DType::kFloat16:
    case DType::kBFloat16: return 2;
    case DType::kFloat32:
    case DType::kInt32: return 4;
  }
  __builtin_unreachable();
}

// As VisitDType, with the unsigned integer of the same size, for code that only moves elements.
template <typename Visitor>
constexpr decltype(auto) VisitBits(DType dtype, Visitor&& visit) {
  switch (SizeOf(dtype)) {
    case 1: return visit(std::type_identity<uint8_t>{});
    case 2: return visit(std::type_identity<uint16_t>{});
    default: return visit(std::type_identity<uint32_t>{});
  }
}

constexpr bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

constexpr std::string_view Name(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return "float32";
    case DType::kFloat16: return "float16";
    case DType::kBFloat16: return "bfloat16";
    case DType::kInt8: return "int8";
    case DType::kUInt8: return "uint8";
    case DType::kInt32: return "int32";
  }
  __builtin_unreachable();
}

}  // namespace convserve
