#pragma once

#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "kernels/tensor/digest.h"
#include "kernels/tensor/dtype.h"

namespace convserve {

inline constexpr size_t kMaxRank = 8;

// The order of an image's bytes. Its shape is N, C, H, W in both.
enum class Format : uint8_t { kContiguous, kChannelsLast };

using Shape = absl::InlinedVector<int64_t, 4>;

// Everything about a dense tensor except its bytes. Only rank 4 can be channels-last.
struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;
  Format format = Format::kContiguous;

  // These cannot overflow once CheckSize has passed.
  int64_t elements() const;
  int64_t bytes() const { return elements() * SizeOf(dtype); }
  // The elements under one index of axis 0.
  int64_t row_elements() const;

  // The axes of an image.
  int64_t batch() const { return shape[0]; }
  int64_t channels() const { return shape[1]; }
  int64_t height() const { return shape[2]; }
  int64_t width() const { return shape[3]; }

  TensorType With(DType other) const { return {other, shape, format}; }
  TensorType With(Format other) const { return {dtype, shape, other}; }

  void AddTo(Hasher& hasher) const;
  bool operator==(const TensorType&) const = default;
};

// The axes from the one that varies slowest in memory to the one that varies fastest.
Shape AxesInMemory(const TensorType& type);

// How far apart neighbours along each axis lie, in elements.
Shape StridesOf(const TensorType& type);

// The elements under axes [first, end).
int64_t Product(const Shape& shape, size_t first = 0, size_t end = kMaxRank + 1);

// A tensor's memory as [outer, size, inner], where `size` is that of one axis.
struct AxisSplit {
  AxisSplit(const TensorType& type, int64_t axis);

  // `outer` for the first `rows` of axis 0. All rows are wanted if that is the axis.
  int64_t Outer(int64_t rows) const { return outer < all_rows ? outer : outer / all_rows * rows; }

  int64_t outer = 1;
  int64_t size;
  int64_t inner = 1;
  int64_t all_rows;
};

// A view of dense bytes in host memory, aligned for their dtype.
struct Tensor {
  TensorType type;
  const std::byte* data = nullptr;

  template <typename T>
  const T* as() const {
    return reinterpret_cast<const T*>(data);
  }
};

// An immutable tensor that owns its bytes and is named by them: a weight, or a stored tensor.
struct Constant {
  TensorType type;
  std::string bytes;
  Digest id;
};

// Hashes `bytes`, of which there are `type.bytes()`.
std::shared_ptr<const Constant> MakeConstant(TensorType type, std::string bytes);

// Refuses a rank past kMaxRank, a negative axis, and a size that later arithmetic could overflow
// on. Empty axes count as 1 for that. `field` names the tensor in the message.
void CheckSize(std::string_view field, const TensorType& type);

// a * b, or a refusal that names `what`.
int64_t CheckedProduct(std::string_view what, int64_t a, int64_t b);

std::string_view Name(Format format);
std::string ToString(const Shape& shape);      // [1, 3, 224, 224]
std::string ToString(const TensorType& type);  // float32 [1, 3, 224, 224]
std::string BytesToString(int64_t bytes);      // 1.5 MiB

}  // namespace convserve
