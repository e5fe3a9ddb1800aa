#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace convserve {

// float64 is for arithmetic inside a model, as exporters write it for sizes. No call carries it.
enum class DType : uint8_t {
  kFloat32,
  kFloat16,
  kBFloat16,
  kInt8,
  kUInt8,
  kInt32,
  kInt64,
  kBool,
  kFloat64
};

// Storage for the 16-bit floats. Arithmetic on them is done in float32.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// Any byte but 0 is true.
struct Bool {
  uint8_t bits;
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
    case DType::kInt64: return visit(std::type_identity<int64_t>{});
    case DType::kBool: return visit(std::type_identity<Bool>{});
    case DType::kFloat64: return visit(std::type_identity<double>{});
  }
  __builtin_unreachable();
}

constexpr int64_t SizeOf(DType dtype) {
  return VisitDType(dtype, []<typename T>(std::type_identity<T>) { return int64_t{sizeof(T)}; });
}

// As VisitDType, with the unsigned integer of the same size, for code that only moves elements.
// It is for the ops on images, which refuse the dtypes of 8 bytes.
template <typename Visitor>
constexpr decltype(auto) VisitBits(DType dtype, Visitor&& visit) {
  switch (SizeOf(dtype)) {
    case 1: return visit(std::type_identity<uint8_t>{});
    case 2: return visit(std::type_identity<uint16_t>{});
    case 4: return visit(std::type_identity<uint32_t>{});
    default: __builtin_trap();
  }
}

// One of the three that networks compute in.
constexpr bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

constexpr bool IsReal(DType dtype) { return IsFloat(dtype) || dtype == DType::kFloat64; }

constexpr bool IsEightBit(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

// Whether the kernels for images convert it.
constexpr bool IsForImages(DType dtype) { return dtype <= DType::kInt32; }

constexpr std::string_view Name(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return "float32";
    case DType::kFloat16: return "float16";
    case DType::kBFloat16: return "bfloat16";
    case DType::kInt8: return "int8";
    case DType::kUInt8: return "uint8";
    case DType::kInt32: return "int32";
    case DType::kInt64: return "int64";
    case DType::kBool: return "bool";
    case DType::kFloat64: return "float64";
  }
  __builtin_unreachable();
}

}  // namespace convserve
