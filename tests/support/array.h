#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "kernels/tensor/tensor.h"
#include "tests/support/encoding.h"

namespace convserve::testing {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array kFormats = {Format::kContiguous, Format::kChannelsLast};

// A tensor as the tests see it. The values are in N, C, H, W order, whatever the type's format.
struct Array {
  TensorType type;
  std::vector<double> values;

  double at(int64_t n, int64_t c, int64_t y, int64_t x) const {
    return values[((n * type.channels() + c) * type.height() + y) * type.width() + x];
  }
};

// `pattern`, rounded to the dtype and repeated until it fills the shape.
Array Filled(TensorType type, const std::vector<double>& pattern);

// An image of one row, with N = C = 1.
Array Row(const std::vector<double>& values, DType dtype = DType::kFloat32);

// One element for each of the bit patterns of an 8-bit or 16-bit dtype.
Array EveryValue(DType dtype);

// The bytes that the product takes and gives, in the type's format.
std::string ToBytes(const Array& array);
Array FromBytes(const TensorType& type, const std::byte* bytes);

// The elements from one index of `axis` to the next.
int64_t Spacing(const Shape& shape, int64_t axis);

// The shape that arrays repeat to, and the element of one that lies under `index` of that shape.
Shape CommonShape(std::span<const Array> arrays);
double Repeated(const Array& array, const Shape& shape, int64_t index);

// With the format, which ToString leaves out.
std::string Describe(const TensorType& type);

}  // namespace convserve::testing
