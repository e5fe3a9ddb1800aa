#include "convserve/tensor.h"

#include <fmt/format.h>

#include <bit>

namespace convserve::client {

static_assert(std::endian::native == std::endian::little, "tensors travel as they lie in memory");

std::string_view Name(Dtype dtype) {
  switch (dtype) {
    case Dtype::kFloat32: return "float32";
    case Dtype::kFloat16: return "float16";
    case Dtype::kBFloat16: return "bfloat16";
    case Dtype::kInt8: return "int8";
    case Dtype::kUInt8: return "uint8";
    case Dtype::kInt32: return "int32";
    case Dtype::kInt64: return "int64";
    case Dtype::kBool: return "bool";
  }
  throw Error(fmt::format("dtype {} is unknown to this client", static_cast<int>(dtype)));
}

size_t SizeOf(Dtype dtype) {
  if (dtype == Dtype::kInt8 || dtype == Dtype::kUInt8 || dtype == Dtype::kBool) return 1;
  if (dtype == Dtype::kInt64) return 8;
  return dtype == Dtype::kFloat16 || dtype == Dtype::kBFloat16 ? 2 : 4;
}

Tensor::Tensor(Dtype dtype, Shape shape, std::string bytes, MemoryFormat format)
    : dtype_(dtype),
      shape_(std::move(shape)),
      format_(format),
      bytes_(std::make_shared<const std::string>(std::move(bytes))) {
  size_t expected = SizeOf(dtype);
  for (const int64_t axis : shape_) {
    if (axis < 0 || __builtin_mul_overflow(expected, axis, &expected)) {
      throw Error(fmt::format("{} has a negative axis, or too many elements", ToString(*this)));
    }
  }
  if (bytes_->size() != expected) {
    throw Error(fmt::format("{} needs {} bytes, but {} were given", ToString(*this), expected,
                            bytes_->size()));
  }
}

void Tensor::Expect(Dtype dtype) const {
  if (dtype != dtype_) {
    throw Error(fmt::format("{} cannot be read as {}", ToString(*this), Name(dtype)));
  }
}

std::string ToString(const Tensor& tensor) {
  return fmt::format("{} [{}]", Name(tensor.dtype()), fmt::join(tensor.shape(), ", "));
}

}  // namespace convserve::client
