#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "convserve/error.h"

namespace convserve::client {

// The enums here and in options.h have the numbers of their namesakes in the proto file.
enum class Dtype { kFloat32 = 1, kFloat16, kBFloat16, kInt8, kUInt8, kInt32, kInt64, kBool };

// The order of an image's elements: N, C, H, W or N, H, W, C. Its shape is N, C, H, W in both.
enum class MemoryFormat { kContiguous = 1, kChannelsLast };

using Shape = std::vector<int64_t>;

// The bits of the 16-bit floats, which C++20 has no types for.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <typename T>
constexpr Dtype DtypeOf() {
  if constexpr (std::is_same_v<T, float>)
    return Dtype::kFloat32;
  else if constexpr (std::is_same_v<T, Float16>)
    return Dtype::kFloat16;
  else if constexpr (std::is_same_v<T, BFloat16>)
    return Dtype::kBFloat16;
  else if constexpr (std::is_same_v<T, int8_t>)
    return Dtype::kInt8;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return Dtype::kUInt8;
  else if constexpr (std::is_same_v<T, int64_t>)
    return Dtype::kInt64;
  else if constexpr (std::is_same_v<T, bool>)
    return Dtype::kBool;
  else {
    static_assert(std::is_same_v<T, int32_t>, "no dtype has elements of this type");
    return Dtype::kInt32;
  }
}

std::string_view Name(Dtype dtype);  // float32
size_t SizeOf(Dtype dtype);

// A dense, immutable tensor. Copies share its bytes, so they are cheap and safe across threads.
class Tensor {
 public:
  // Throws Error unless `bytes` holds exactly the shape's elements, little-endian.
  Tensor(Dtype dtype, Shape shape, std::string bytes,
         MemoryFormat format = MemoryFormat::kContiguous);

  // Copies `values`: Tensor::Of<float>({1, 2, 2}, {1, 2, 3, 4}).
  template <typename T>
  static Tensor Of(Shape shape, const std::vector<T>& values,
                   MemoryFormat format = MemoryFormat::kContiguous) {
    if constexpr (std::is_same_v<T, bool>) {
      return {Dtype::kBool, std::move(shape), {values.begin(), values.end()}, format};
    } else {
      const auto* begin = reinterpret_cast<const char*>(values.data());
      return {DtypeOf<T>(), std::move(shape), {begin, begin + values.size() * sizeof(T)}, format};
    }
  }

  Dtype dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  MemoryFormat format() const { return format_; }
  const std::string& bytes() const { return *bytes_; }

  // The elements in memory order, valid while this tensor or a copy lives. Throws Error if T is not
  // the dtype's type.
  template <typename T>
  std::span<const T> values() const {
    Expect(DtypeOf<T>());
    return {reinterpret_cast<const T*>(bytes_->data()), bytes_->size() / sizeof(T)};
  }

  // Empty, unless the tensor came from Client::Put.
  const std::string& id() const { return id_; }

 private:
  friend class Client;

  void Expect(Dtype dtype) const;

  Dtype dtype_;
  Shape shape_;
  MemoryFormat format_;
  std::shared_ptr<const std::string> bytes_;
  std::string id_;
};

std::string ToString(const Tensor& tensor);  // float32 [1, 3, 224, 224]

}  // namespace convserve::client
