#include "tests/support/array.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

namespace convserve::testing {
namespace {

// Where the element at `index` in N, C, H, W order is stored.
int64_t Place(const TensorType& type, int64_t index) {
  if (type.format == Format::kContiguous) return index;
  const int64_t pixels = type.height() * type.width();
  const int64_t pixel = index % pixels;
  const int64_t channel = index / pixels % type.channels();
  const int64_t sample = index / pixels / type.channels();
  return (sample * pixels + pixel) * type.channels() + channel;
}

}  // namespace

Array Filled(TensorType type, const std::vector<double>& pattern) {
  std::vector<double> values(type.elements());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = RoundTo(type.dtype, pattern[i % pattern.size()]);
  }
  return {std::move(type), std::move(values)};
}

Array Row(const std::vector<double>& values, DType dtype) {
  return Filled({dtype, {1, 1, 1, std::ssize(values)}}, values);
}

Array EveryValue(DType dtype) {
  std::vector<double> values(SizeOf(dtype) == 1 ? 256 : 65536);
  for (uint32_t bits = 0; bits < values.size(); ++bits) values[bits] = Decode(dtype, bits);
  return {{dtype, {std::ssize(values)}}, values};
}

std::string ToBytes(const Array& array) {
  const int64_t size = SizeOf(array.type.dtype);
  std::string bytes(array.type.bytes(), '\0');
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    const uint64_t bits = Encode(array.type.dtype, array.values[i]);
    std::memcpy(&bytes[Place(array.type, i) * size], &bits, size);
  }
  return bytes;
}

Array FromBytes(const TensorType& type, const std::byte* bytes) {
  const int64_t size = SizeOf(type.dtype);
  Array array{type, std::vector<double>(type.elements())};
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes + Place(type, i) * size, size);
    array.values[i] = Decode(type.dtype, bits);
  }
  return array;
}

int64_t Spacing(const Shape& shape, int64_t axis) {
  return std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies<>());
}

Shape CommonShape(std::span<const Array> arrays) {
  Shape shape;
  for (const Array& array : arrays) {
    const Shape& own = array.type.shape;
    if (shape.size() < own.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    std::transform(own.rbegin(), own.rend(), shape.rbegin(), shape.rbegin(),
                   [](int64_t size, int64_t so_far) { return size == 1 ? so_far : size; });
  }
  return shape;
}

double Repeated(const Array& array, const Shape& shape, int64_t index) {
  const Shape& own = array.type.shape;
  int64_t place = 0;
  int64_t spacing = 1;
  for (size_t back = 1; back <= own.size(); ++back) {
    const int64_t size = own[own.size() - back];
    place += index % shape[shape.size() - back] % size * spacing;
    index /= shape[shape.size() - back];
    spacing *= size;
  }
  return array.values[place];
}

std::string Describe(const TensorType& type) {
  return fmt::format("{} {}", ToString(type), Name(type.format));
}

}  // namespace convserve::testing
